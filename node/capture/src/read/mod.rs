//! Reading capture files back.
//!
//! Names need not sort as events do, so each file is opened twice: first to learn whose events it
//! holds and where they start, and then, in its turn, to read them.

mod merge;

use std::collections::BTreeMap;
use std::path::PathBuf;

use async_stream::try_stream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tercet_model::{Error, Offset, PartitionId, Result, Timestamp};
use tercet_proto::batch;
use tercet_proto::v1::Event;

use self::merge::{Merge, Surveyed};
use crate::format::{self, Events, Origin};
use crate::location::{Base, Location};
use crate::store::{Bucket, Entry, list_folder};
use crate::{Cause, blocking, pattern};

/// A chunk ends with the event that takes it past this much memory.
const CHUNK_BYTES: usize = 1 << 20;

const CONCURRENT_SURVEYS: usize = 8;

/// An event from a capture file.
#[derive(Clone, Debug, PartialEq)]
pub struct CapturedEvent {
    /// Unknown if another program wrote the file and its path is not in Azure's default pattern.
    pub partition: Option<PartitionId>,
    /// The event's place in its partition: Azure's sequence number.
    pub offset: Offset,
    /// When the event was stored.
    pub enqueued: Timestamp,
    /// The event as it was sent.
    pub event: Event,
}

/// Reads a capture file, or every `.avro` and `.parquet` file under a folder or prefix, in chunks
/// that are not empty. Ends after an error.
///
/// Events come hub by hub, in the order of enqueued time, partition and offset. Where more than 64
/// files overlap in time, that order holds only within each partition. Files of an unknown partition
/// come first, in the order of their names. For an `s3://` or `az://` URL, the endpoint and the
/// credentials come from the `AWS_*` or `AZURE_*` variables.
pub fn read(location: &str) -> impl Stream<Item = Result<Vec<CapturedEvent>>> + Send + use<> {
    let location = location.to_owned();
    stream::once(async move { list(&location).await.map(read_entries) }).try_flatten()
}

async fn list(text: &str) -> Result<Vec<Entry>> {
    let in_folder = |path: PathBuf| blocking(move || list_folder(&path));
    let entries = if text.contains("://") {
        let location =
            Location::parse(text).map_err(|flaw| Error::invalid(format!("the location {flaw}")))?;
        match &location.base {
            Base::Bucket(service, name) => {
                let bucket =
                    Bucket::new(*service, name, &BTreeMap::new()).map_err(Error::invalid)?;
                bucket.list(&location).await
            }
            Base::FileSystem => in_folder(location.path()).await,
            Base::Relative => in_folder(text.into()).await,
        }
    } else {
        in_folder(text.into()).await
    };
    match entries.map_err(|cause| unreadable(text, cause))? {
        none if none.is_empty() => Err(Error::invalid(format!(
            "there are no capture files (.avro or .parquet) at {text}; check the place, or wait until the first window has closed"
        ))),
        entries => Ok(entries),
    }
}

pub(crate) fn read_entries(
    entries: Vec<Entry>,
) -> impl Stream<Item = Result<Vec<CapturedEvent>>> + Send {
    try_stream! {
        let surveys = stream::iter(entries).map(survey).buffered(CONCURRENT_SURVEYS);
        let files: Vec<_> = surveys.try_collect().await?;
        let mut merge = Merge::new(files.into_iter().flatten().collect());
        loop {
            let chunk;
            let step = blocking(move || Ok((next_chunk(&mut merge), merge))).await;
            (chunk, merge) = step.map_err(|cause| unreadable("the capture files", cause))?;
            let chunk = chunk?;
            if chunk.is_empty() {
                break;
            }
            yield chunk;
        }
    }
}

/// `None` for a file without events.
async fn survey(entry: Entry) -> Result<Option<Surveyed>> {
    let name = entry.name.clone();
    let surveyed = blocking(move || {
        let (origin, mut events) = open(&entry)?;
        Ok(events.next().transpose()?.map(|first| Surveyed::new(entry, origin, &first)))
    });
    surveyed.await.map_err(|cause| unreadable(&name, cause))
}

fn open(entry: &Entry) -> Result<(Option<Origin>, Events), Cause> {
    let (origin, events) = format::decode(entry.format, entry.open()?)?;
    let origin = origin.or_else(|| {
        let (namespace, hub, partition) = pattern::default_origin(&entry.name)?;
        Some(Origin { namespace: namespace.to_owned(), hub: hub.to_owned(), partition })
    });
    let partition = origin.as_ref().map(|origin| origin.partition);
    let events = events.map(move |event| {
        event.map(|event| CapturedEvent { partition: event.partition.or(partition), ..event })
    });
    Ok((origin, Box::new(events)))
}

fn next_chunk(merge: &mut Merge) -> Result<Vec<CapturedEvent>> {
    let (mut chunk, mut bytes) = (Vec::new(), 0);
    while bytes < CHUNK_BYTES
        && let Some(captured) = merge.next_event()?
    {
        bytes += size_of::<CapturedEvent>() + batch::encoded_len(&captured.event);
        chunk.push(captured);
    }
    Ok(chunk)
}

fn unreadable(name: &str, cause: Cause) -> Error {
    Error::invalid(format!("cannot read {name}: {cause}"))
}
