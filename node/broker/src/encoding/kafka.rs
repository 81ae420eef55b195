//! Kafka's record batches: what other protocols see of them, and what Kafka's clients see of theirs.
//!
//! Each record bears its position in the batch as it was produced. So a payload may hold more records
//! than its row has kept, and is read through the row.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use tercet_engine::Encoding;
use tercet_engine::hubs::{BatchRow, KafkaBatch};
use tercet_kafka_records::{Batch, Builder, Header, Record, placed};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Error, Message, Offset, Result, Timestamp, Value};
use tercet_proto::batch::{self, EventView, ValueView};
use tercet_proto::v1::Event;
use tokio::sync::Semaphore;

use super::{EventRun, LoadedBatch};
use crate::computed;

/// The property that holds a key which is not text. Azure has that name for every key.
const BINARY_KEY: &str = "x-opt-kafka-key";
const MAX_HOLE: u64 = i32::MAX as u64;

/// Each may take 16 MiB and more.
static DECOMPRESSIONS: Semaphore = Semaphore::const_new(4);

/// Does `work`, away from the threads that serve requests if it `decompresses`.
pub(super) async fn opening<T: Send + 'static>(
    decompresses: bool,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if !decompresses {
        return work();
    }
    let turn = DECOMPRESSIONS.acquire().await;
    computed(move || work().inspect(|_| drop(turn))).await
}

/// Like [`super::validate`].
pub(crate) async fn validate(
    bytes: &Bytes,
    mut on_key: impl FnMut(&str),
) -> Result<(u32, KafkaBatch)> {
    let bytes = bytes.clone();
    let batch =
        opening(Header::read(&bytes)?.is_compressed(), move || Batch::receive(&bytes)).await?;
    let summary = batch
        .validate(|record| record.key.into_iter().flat_map(str::from_utf8).for_each(&mut on_key))?;
    let latest_stamp = Timestamp(summary.latest_timestamp.try_into().unwrap_or(0));
    Ok((summary.record_count, KafkaBatch { expanded_len: summary.expanded_len, latest_stamp }))
}

/// The headers of the first so many records, if the batch `is_of_interest` once it is decompressed.
pub(crate) fn heads(
    bytes: &Bytes,
    count: usize,
    is_of_interest: impl Fn(&[u8]) -> bool,
) -> Vec<Message> {
    let Some(batch) = Batch::open(bytes).ok().filter(|batch| is_of_interest(batch.body())) else {
        return Vec::new();
    };
    let head = |record| Message {
        properties: properties(&batch, &record).collect(),
        ..Message::default()
    };
    batch.records().take(count).flatten().map(head).collect()
}

/// The error for asking of a record batch what only the other encodings, which are lists of events, can do.
pub(super) fn out_of_place() -> Error {
    Error::invalid("Kafka's batches are only for producing to a hub and fetching from it")
}

/// A stored batch whose records can be read.
pub(super) struct Opened<'a> {
    row: &'a BatchRow,
    batch: Batch,
}

impl<'a> Opened<'a> {
    pub(super) fn new(LoadedBatch { row, bytes }: &'a LoadedBatch) -> Result<Self> {
        Ok(Self { row, batch: Batch::open(bytes)? })
    }

    /// The offset of each record in turn, unless compaction has removed it.
    fn locator(&self) -> impl FnMut(&Record<'_>) -> Option<Offset> {
        let mut runs = self.row.runs().peekable();
        move |record| {
            let offset = self.row.first_offset + u64::from(record.position);
            while runs.next_if(|run| run.end <= offset).is_some() {}
            runs.peek().is_some_and(|run| run.contains(&offset)).then_some(offset)
        }
    }

    pub(super) fn records(&self) -> impl Iterator<Item = Result<(Offset, Record<'_>)>> {
        let mut locate = self.locator();
        self.batch
            .records()
            .filter_map(move |record| record.map(|it| Some((locate(&it)?, it))).transpose())
    }

    /// The `wanted` records as native events, in runs that are no larger than a batch unless one event is.
    pub(super) fn native_runs(&self, wanted: &Range<Offset>) -> Result<Vec<EventRun>> {
        let mut runs = Vec::<(Range<Offset>, Vec<u8>)>::new();
        for record in self.records() {
            let (offset, record) = record?;
            if offset >= wanted.end {
                break;
            } else if offset >= wanted.start {
                let event = self.event(&record);
                let room = MAX_BATCH_BYTES.saturating_sub(batch::encoded_len(&event));
                let open =
                    runs.pop_if(|(offsets, bytes)| offsets.end == offset && bytes.len() <= room);
                let (offsets, mut bytes) = open.unwrap_or((offset..offset, Vec::new()));
                batch::push(&mut bytes, &event);
                runs.push((offsets.start..offset + 1, bytes));
            }
        }
        let (enqueued, encoding) = (self.row.enqueued, Encoding::Native);
        Ok(runs
            .into_iter()
            .map(|(offsets, bytes)| EventRun { offsets, enqueued, encoding, bytes: bytes.into() })
            .collect())
    }

    fn event(&self, record: &Record<'_>) -> Event {
        let key = record.key.map(|key| str::from_utf8(key).map_err(|_| key));
        let binary_key = key
            .and_then(Result::err)
            .map(|key| (BINARY_KEY.to_owned(), self.batch.share(key).into()));
        let properties = properties(&self.batch, record).chain(binary_key);
        Event {
            body: record.value.map(|value| self.batch.share(value)).unwrap_or_default(),
            key: key.and_then(Result::ok).map(str::to_owned),
            properties: properties.map(|(name, value)| (name, value.into())).collect(),
            tombstone: record.value.is_none(),
        }
    }

    fn select(&self, keep: impl Fn(Offset) -> bool) -> Result<Builder> {
        let mut locate = self.locator();
        self.batch.select(|record| locate(record).is_some_and(&keep))
    }

    /// A payload with the records to `keep`, and no larger than the `present` one.
    pub(super) fn thin(&self, present: &Bytes, keep: impl Fn(Offset) -> bool) -> Result<Bytes> {
        let selection = self.select(keep)?;
        let thinned = if self.batch.header.is_compressed() {
            selection.finish_compressed()
        } else {
            selection.finish()
        };
        Ok(if thinned.len() < present.len() { thinned } else { present.clone() })
    }
}

/// As in Azure, a header is binary whatever it holds.
fn properties(batch: &Batch, record: &Record<'_>) -> impl Iterator<Item = (String, Value)> {
    record.headers().map(|(name, value)| {
        (name.to_owned(), value.map_or(Value::Null, |it| batch.share(it).into()))
    })
}

/// The first event whose timestamp is at least `time`, or else the first of all, with its timestamp.
pub(crate) async fn first_since(stored: LoadedBatch, time: Timestamp) -> Result<(Offset, i64)> {
    let first = (
        stored.row.runs().next().map_or(stored.row.first_offset, |run| run.start),
        stored.row.enqueued.0.cast_signed(),
    );
    if stored.row.encoding != Encoding::Kafka {
        return Ok(first);
    }
    opening(stored.row.expanded_len.is_some(), move || {
        let opened = Opened::new(&stored)?;
        let stamps =
            || opened.records().flatten().map(|(offset, record)| (offset, record.timestamp));
        Ok(stamps()
            .find(|&(_, stamp)| stamp >= time.0.cast_signed())
            .or_else(|| stamps().next())
            .unwrap_or(first))
    })
    .await
}

/// Record batches, in pieces, that take a reader through the `wanted` offsets.
pub(crate) async fn record_batches(
    batches: Vec<LoadedBatch>,
    wanted: Range<Offset>,
) -> Result<Vec<Bytes>> {
    let mut pieces = Vec::new();
    for stored in batches {
        let first_offset = stored.row.first_offset;
        let batch = match stored.row.encoding {
            Encoding::Kafka
                if u64::from(Header::read(&stored.bytes)?.record_count)
                    == stored.row.event_count() =>
            {
                stored.bytes
            }
            Encoding::Kafka => {
                opening(true, move || {
                    Ok(Opened::new(&stored)?.select(|_| true)?.finish_compressed())
                })
                .await?
            }
            _ => convert(stored, &wanted)?,
        };
        pieces.extend(placed(&batch, first_offset));
    }
    if pieces.is_empty() && !wanted.is_empty() {
        // Only a batch can lead a client over a hole.
        let hole = Builder::new(
            Timestamp::default(),
            (wanted.end - wanted.start - 1).min(MAX_HOLE) as u32,
        );
        pieces.extend(placed(&hole.finish(), wanted.start));
    }
    Ok(pieces)
}

/// The `wanted` events of another protocol's batch.
fn convert(stored: LoadedBatch, wanted: &Range<Offset>) -> Result<Bytes> {
    let BatchRow { first_offset, span, enqueued, .. } = stored.row;
    let (mut builder, mut runs) = (Builder::new(enqueued, span - 1), Vec::new());
    stored.split_into(wanted, &mut runs)?;
    for run in runs {
        let EventRun { offsets, bytes, .. } = run.into_encoding(Encoding::Native)?;
        let (mut event, mut rest) = (EventView::default(), &bytes[..]);
        for offset in offsets {
            event.pop_from(&mut rest)?;
            let mut key = event.key.map(str::as_bytes);
            event.properties.retain(|&property| match property {
                (BINARY_KEY, ValueView::Bytes(binary)) if key.is_none() => {
                    key = Some(binary);
                    false
                }
                _ => true,
            });
            let headers = event.properties.iter().map(|&(name, value)| (name, header_value(value)));
            builder.push((offset - first_offset) as u32, key, event.body, headers);
        }
    }
    Ok(builder.finish())
}

fn header_value(value: ValueView<'_>) -> Option<Cow<'_, [u8]>> {
    let text = match value {
        ValueView::Null => return None,
        ValueView::Bytes(bytes) => return Some(bytes.into()),
        ValueView::String(text) => return Some(text.as_bytes().into()),
        ValueView::Int(number) | ValueView::Timestamp(number) => number.to_string(),
        ValueView::Uint(number) => number.to_string(),
        ValueView::Double(number) => format!("{number:?}"),
        ValueView::Bool(flag) => flag.to_string(),
    };
    Some(text.into_bytes().into())
}
