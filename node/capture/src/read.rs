//! Reading capture files back.
//!
//! Names need not sort as offsets do, so each file is opened twice: first to learn whose events it
//! holds and where they start, and then, in its turn, to read them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_stream::try_stream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tercet_model::{Error, Offset, PartitionId, Result, Timestamp};
use tercet_proto::batch;
use tercet_proto::v1::Event;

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
/// Events come in the order of namespace, hub, partition and offset. Files of an unknown partition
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
        none if none.is_empty() => {
            Err(Error::invalid(format!("there are no capture files (.avro or .parquet) at {text}")))
        }
        entries => Ok(entries),
    }
}

pub(crate) fn read_entries(
    entries: Vec<Entry>,
) -> impl Stream<Item = Result<Vec<CapturedEvent>>> + Send {
    try_stream! {
        let surveys = stream::iter(entries).map(survey).buffered(CONCURRENT_SURVEYS);
        let mut files: Vec<_> = surveys.try_collect().await?;
        files.sort_by(|a, b| (&a.start, &a.entry.name).cmp(&(&b.start, &b.entry.name)));
        for Surveyed { entry, .. } in files {
            let (_, mut events) = on_entry(&entry, open).await?;
            loop {
                let chunk;
                (chunk, events) = on_entry(&entry, |_| next_chunk(events)).await?;
                if chunk.is_empty() {
                    break;
                }
                yield chunk;
            }
        }
    }
}

struct Surveyed {
    entry: Arc<Entry>,
    /// Unknown without an origin, and of no interest without events.
    start: Option<(Origin, Offset)>,
}

async fn survey(entry: Entry) -> Result<Surveyed> {
    let entry = Arc::new(entry);
    let start = on_entry(&entry, |entry| {
        let (origin, mut events) = open(entry)?;
        Ok(origin.zip(events.next().transpose()?.map(|first| first.offset)))
    });
    Ok(Surveyed { start: start.await?, entry })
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

fn next_chunk(mut events: Events) -> Result<(Vec<CapturedEvent>, Events), Cause> {
    let (mut chunk, mut bytes) = (Vec::new(), 0);
    while bytes < CHUNK_BYTES
        && let Some(captured) = events.next().transpose()?
    {
        bytes += size_of::<CapturedEvent>() + batch::encoded_len(&captured.event);
        chunk.push(captured);
    }
    Ok((chunk, events))
}

/// Runs `work` on a thread that may block, and names the file if it fails.
async fn on_entry<T: Send + 'static>(
    entry: &Arc<Entry>,
    work: impl FnOnce(&Entry) -> Result<T, Cause> + Send + 'static,
) -> Result<T> {
    let shared = entry.clone();
    blocking(move || work(&shared)).await.map_err(|cause| unreadable(&entry.name, cause))
}

fn unreadable(name: &str, cause: Cause) -> Error {
    Error::invalid(format!("cannot read {name}: {cause}"))
}
