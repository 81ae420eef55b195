//! One capture file: its name, whether it exists, and writing it.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use jiff::civil::DateTime;
use tercet_model::limits::MAX_NAME_LEN;
use tercet_model::{
    CaptureFormat, Error, ErrorKind, HubName, Offset, PartitionId, Result, Timestamp,
};

use crate::format::{self, Backlog, Encoder, Origin, Seal};
use crate::location::Location;
use crate::pattern::{Pattern, Values};
use crate::store::{Draft, Store};
use crate::{Cause, blocking};

/// The longest key in S3 and in Azure. Folders are held to it too.
const MAX_PATH_BYTES: usize = 1024;

/// Where and how one hub's files are written.
#[derive(Clone, Debug)]
pub struct Target {
    namespace: Arc<str>,
    store: Store,
    location: Location,
    pattern: Pattern,
    format: CaptureFormat,
}

/// What tells one file from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileSpec {
    /// The hub whose events the file holds.
    pub hub: HubName,
    /// Their partition.
    pub partition: PartitionId,
    /// The time in the file's name, in UTC. Only whole seconds count.
    pub time: Timestamp,
    /// Stands for the file's events: files with the same name and id are taken to be the same.
    /// It should look random, because Avro's readers search for it to find the start of a block.
    pub id: [u8; 16],
}

impl Target {
    pub(crate) fn new(
        namespace: Arc<str>,
        store: Store,
        location: Location,
        pattern: Pattern,
        format: CaptureFormat,
    ) -> Result<Self> {
        let hub = &"x".repeat(MAX_NAME_LEN);
        let widest =
            Values { namespace: &namespace, hub, partition: PartitionId::MAX, time: DateTime::MAX };
        if location.join(pattern.render(&widest)).key().len() > MAX_PATH_BYTES {
            return Err(Error::invalid(format!(
                "the capture target and pattern could make a path longer than {MAX_PATH_BYTES} \
                 bytes, as a hub's name may have {MAX_NAME_LEN}; shorten them"
            )));
        }
        Ok(Self { namespace, store, location, pattern, format })
    }

    /// Names a file, without I/O.
    pub fn file(&self, FileSpec { hub, partition, time, id }: FileSpec) -> File {
        let (namespace, hub) = (&*self.namespace, hub.as_str());
        let values = Values { namespace, hub, partition, time: format::utc(time) };
        File {
            store: self.store.clone(),
            location: self.location.join(self.pattern.render(&values)),
            origin: Origin { namespace: namespace.to_owned(), hub: hub.to_owned(), partition },
            seal: Seal { format: self.format, id },
        }
    }
}

/// A file that may or may not exist. Displays as its path or URL.
#[derive(Clone, Debug)]
pub struct File {
    store: Store,
    location: Location,
    origin: Origin,
    seal: Seal,
}

/// What lies under a file's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// Nothing.
    Absent,
    /// The file, whole and durable.
    Ours,
    /// Something that does not carry the file's id.
    Foreign,
}

impl File {
    /// Finds out whether the file has been written, by reading at most its last kilobyte.
    pub async fn probe(&self) -> Result<Presence> {
        self.store.probe(&self.location, self.seal).await.map_err(|cause| self.fault(cause))
    }

    /// Starts to write the file. Nothing appears under its name before [`Writer::finish`].
    pub async fn create(&self) -> Result<Writer> {
        let start = async {
            let (encoder, header) = format::encoder(&self.origin, self.seal)?;
            let mut draft = self.store.draft(&self.location).await?;
            draft = draft.write(header).await?;
            Ok(Progress { encoder, draft })
        };
        let progress = start.await.map_err(|cause| self.fault(cause))?;
        Ok(Writer { file: self.clone(), progress: Some(progress) })
    }

    fn fault(&self, cause: Cause) -> Error {
        Error::unavailable(format!("cannot write {self}: {cause}"))
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

/// Events at consecutive offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// The offset of the first event.
    pub first_offset: Offset,
    /// When the events were stored.
    pub enqueued: Timestamp,
    /// An encoded `tercet.v1.EventBatch`.
    pub events: Bytes,
}

/// A file being written. Dropping it discards what was written.
pub struct Writer {
    file: File,
    /// Lost when a call fails or is cancelled, so that a file with a gap cannot be finished.
    progress: Option<Progress>,
}

impl Writer {
    /// Adds events to the end of the file. After a failure the file must be created anew.
    pub async fn append(&mut self, batches: Vec<Batch>) -> Result<()> {
        let append = async { self.progress.take().ok_or(BROKEN)?.append(batches.into()).await };
        self.progress = Some(append.await.map_err(|cause| self.file.fault(cause))?);
        Ok(())
    }

    /// Makes the file durable and visible, all at once, unless it already is.
    ///
    /// Fails with [`ErrorKind::AlreadyExists`] if something [foreign](Presence::Foreign) has the
    /// name. After any other failure the file may or may not exist.
    pub async fn finish(self) -> Result<()> {
        let Self { file, progress } = self;
        let finish = async { progress.ok_or(BROKEN)?.finish(file.seal).await };
        match finish.await.map_err(|cause| file.fault(cause))? {
            Presence::Ours => Ok(()),
            Presence::Absent => Err(file.fault("another writer got in the way".into())),
            Presence::Foreign => Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("cannot write {file}: another file has that name; move it away"),
            )),
        }
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("file", &self.file).finish_non_exhaustive()
    }
}

const BROKEN: &str = "an earlier write to it failed or was cancelled";

struct Progress {
    encoder: Box<dyn Encoder>,
    draft: Draft,
}

impl Progress {
    async fn append(self, mut backlog: Backlog) -> Result<Self, Cause> {
        let Self { mut encoder, mut draft } = self;
        while !backlog.is_empty() {
            let piece;
            (piece, encoder, backlog) =
                blocking(move || Ok((encoder.encode(&mut backlog)?, encoder, backlog))).await?;
            draft = draft.write(piece).await?;
        }
        Ok(Self { encoder, draft })
    }

    async fn finish(self, seal: Seal) -> Result<Presence, Cause> {
        let Self { encoder, draft } = self;
        let end = blocking(move || encoder.finish()).await?;
        draft.write(end).await?.publish(seal).await
    }
}
