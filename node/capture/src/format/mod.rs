//! Events as the bytes of a file, and back. Calls block.

mod avro;
mod parquet;

use std::collections::VecDeque;
use std::error::Error;
use std::ops::Range;
use std::{fmt, io, iter};

use bytes::{Buf, Bytes};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use tercet_model::{CaptureFormat, Offset, PartitionId, Timestamp};
use tercet_proto::batch::EventView;

use crate::store::Source;
use crate::{Batch, CapturedEvent, Cause};

/// Raised when a reader of the previous version would get other events out of a file.
const VERSION: &str = "1";

/// The format that a file's extension stands for.
pub(crate) fn of_file(name: &str) -> Option<CaptureFormat> {
    name.rsplit_once('.')?.1.parse().ok()
}

/// Whose events a file holds, as its metadata says.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub(crate) namespace: String,
    pub(crate) hub: String,
    pub(crate) partition: PartitionId,
}

impl Origin {
    fn to_metadata(&self) -> [(&'static str, String); 4] {
        [
            ("tercet.version", VERSION.to_owned()),
            ("tercet.namespace", self.namespace.clone()),
            ("tercet.hub", self.hub.clone()),
            ("tercet.partition", self.partition.to_string()),
        ]
    }

    /// `None` for a file that another program wrote.
    fn from_metadata<'a>(get: impl Fn(&str) -> Option<&'a str>) -> Result<Option<Self>, Cause> {
        let origin = || {
            Some(Self {
                namespace: get("tercet.namespace")?.to_owned(),
                hub: get("tercet.hub")?.to_owned(),
                partition: get("tercet.partition")?.parse().ok()?,
            })
        };
        match get("tercet.version") {
            None => Ok(None),
            Some(VERSION) => {
                origin().map(Some).ok_or_else(|| damaged("its metadata is incomplete"))
            }
            Some(other) => {
                Err(format!("it has version {other:?} of the format; use a newer Tercet").into())
            }
        }
    }
}

/// The id with which a file ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seal {
    pub(crate) format: CaptureFormat,
    pub(crate) id: [u8; 16],
}

impl Seal {
    /// Where to look in a file of `len` bytes.
    pub(crate) fn range(len: u64) -> Range<u64> {
        len.saturating_sub(1024)..len
    }

    /// Whether `tail`, the bytes in that range, is the end of a file with this id.
    pub(crate) fn ends(self, tail: &[u8]) -> bool {
        match self.format {
            CaptureFormat::Avro => tail.ends_with(&self.id),
            CaptureFormat::Parquet => parquet::ends_with_id(tail, self.id),
        }
    }
}

/// Makes a file piece by piece. Neither a piece nor the encoder takes more than a few megabytes.
pub(crate) trait Encoder: Send {
    /// Takes at least one event, if there is one, and returns the next piece, which may be empty.
    fn encode(&mut self, backlog: &mut Backlog) -> Result<Bytes, Cause>;

    /// The last piece.
    fn finish(self: Box<Self>) -> Result<Bytes, Cause>;
}

/// An encoder and the first piece of its file.
pub(crate) fn encoder(origin: &Origin, seal: Seal) -> Result<(Box<dyn Encoder>, Bytes), Cause> {
    Ok(match seal.format {
        CaptureFormat::Avro => {
            (Box::new(avro::Encoder::new(seal.id)), avro::header(origin, seal.id))
        }
        CaptureFormat::Parquet => (Box::new(parquet::Encoder::new(origin, seal.id)?), Bytes::new()),
    })
}

/// Events that wait to be encoded.
pub(crate) struct Backlog(VecDeque<Batch>);

/// An event in a [`Backlog`].
struct Record<'a> {
    offset: Offset,
    enqueued: Timestamp,
    event: &'a EventView<'a>,
    /// What `event` borrows from.
    batch: &'a Bytes,
}

impl Backlog {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|batch| batch.events.len()).sum()
    }

    /// Hands events to `take` until they run out or it returns that it is full.
    fn drain(&mut self, mut take: impl FnMut(Record<'_>) -> bool) -> Result<(), Cause> {
        let mut is_full = false;
        while !is_full && let Some(Batch { first_offset, enqueued, events }) = self.0.front_mut() {
            let (mut event, mut rest) = (EventView::default(), &events[..]);
            while !is_full && !rest.is_empty() {
                event.pop_from(&mut rest)?;
                let (offset, enqueued) = (*first_offset, *enqueued);
                is_full = take(Record { offset, enqueued, event: &event, batch: events });
                *first_offset += 1;
            }
            events.advance(events.len() - rest.len());
            self.0.pop_front_if(|batch| batch.events.is_empty());
        }
        Ok(())
    }
}

impl From<Vec<Batch>> for Backlog {
    fn from(batches: Vec<Batch>) -> Self {
        Self(batches.into())
    }
}

/// The events of a file. Not to be advanced after an error.
pub(crate) type Events = Box<dyn Iterator<Item = Result<CapturedEvent, Cause>> + Send>;

/// Checks a file's schema and that it ends as it should. The events come without their partition.
pub(crate) fn decode(
    format: CaptureFormat,
    source: Source,
) -> Result<(Option<Origin>, Events), Cause> {
    match format {
        CaptureFormat::Avro => avro::decode(&source),
        CaptureFormat::Parquet => parquet::decode(source),
    }
}

fn damaged(flaw: impl fmt::Display) -> Cause {
    format!("it is damaged or cut short ({flaw})").into()
}

/// Blames the file for a decoder's error, unless the disk or the store caused it.
fn undecodable(error: impl Error + 'static) -> Cause {
    let mut chain = iter::successors(Some::<&dyn Error>(&error), |&error| error.source());
    match chain.find_map(<dyn Error>::downcast_ref::<io::Error>) {
        Some(fault) if fault.raw_os_error().is_some() || fault.kind() == io::ErrorKind::Other => {
            fault.to_string().into()
        }
        _ => damaged(&error),
    }
}

/// Stops at the end of the year 9999.
pub(crate) fn utc(time: Timestamp) -> DateTime {
    let time = i64::try_from(time.0).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    TimeZone::UTC.to_datetime(time.unwrap_or(jiff::Timestamp::MAX))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
