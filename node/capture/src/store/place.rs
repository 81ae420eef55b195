//! A folder or a prefix that a user has named, for small files of any format. In a folder, they
//! are for their owner alone.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;
use std::{fmt, path};

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use tercet_model::{CaptureFormat, Error, Result};

use super::fault::explain;
use super::folder::{Folder, create_all};
use super::{Store, bucket};
use crate::format::Seal;
use crate::location::{Base, Location};
use crate::{Cause, Presence, blocking};

/// Files are held in memory.
const MAX_FILE_BYTES: u64 = 64 << 20;
const TOO_LARGE: &str = "it is far larger than it should be";

#[derive(Clone, Debug)]
pub struct Place {
    location: Location,
    store: Store,
}

impl Place {
    /// Does no I/O. For an `s3://` or `az://` URL, the endpoint and the credentials come from the
    /// `AWS_*` or `AZURE_*` variables.
    pub fn parse(text: &str) -> Result<Self> {
        let place = || {
            let location =
                if text.contains("://") { Location::parse(text)? } else { folder(text)? };
            let store = match location.base {
                Base::FileSystem => Store::Folder(Folder::private(location.path()).into()),
                _ => Store::new(&location, &BTreeMap::new())?,
            };
            Ok(Self { store, location })
        };
        place().map_err(|flaw: String| Error::invalid(format!("the location {flaw}")))
    }

    /// Whether it holds nothing. A missing folder is made, for its owner alone.
    pub async fn prepare(&self) -> Result<bool> {
        let is_empty = async {
            let Store::Bucket(bucket) = &self.store else {
                let path = self.location.path();
                return blocking(move || Ok(prepare_folder(&path)?)).await;
            };
            let prefix = bucket.object(&self.location).await?;
            let mut objects = prefix.client.list(Some(&prefix.key));
            bucket::spawn(async move { Ok(objects.try_next().await.map_err(explain)?.is_none()) })
                .await
        };
        is_empty.await.map_err(|cause| Error::unavailable(format!("cannot use {self}: {cause}")))
    }

    /// Makes a file of `pieces` that end with `id`, whole and durably. A file that is there stays,
    /// and counts as this one only if it ends likewise.
    pub async fn create(&self, name: &str, pieces: &[Bytes], id: [u8; 16]) -> Result<()> {
        let file = self.file(name);
        let create = || async {
            let mut draft = self.store.draft(&file).await?;
            for piece in pieces {
                draft = draft.write(piece.clone()).await?;
            }
            // An Avro file simply ends with its id.
            draft.publish(Seal { format: CaptureFormat::Avro, id }).await
        };
        let cause = match create.retry(self.retries()).await {
            Ok(Presence::Ours) => return Ok(()),
            Ok(_) => "another file has that name".into(),
            Err(cause) => cause,
        };
        Err(Error::unavailable(format!("cannot write {file}: {cause}")))
    }

    /// A whole file, if it is there.
    pub async fn read(&self, name: &str) -> Result<Option<Bytes>> {
        let file = self.file(name);
        let read = || async {
            let Store::Bucket(bucket) = &self.store else {
                let path = file.path();
                return blocking(move || read_file(&path)).await;
            };
            bucket::spawn(read_object(bucket.object(&file).await?)).await
        };
        let read = read.retry(self.retries()).await;
        read.map_err(|cause| Error::unavailable(format!("cannot read {file}: {cause}")))
    }

    fn file(&self, name: &str) -> Location {
        self.location.join(name.split('/').map(str::to_owned))
    }

    /// An object store gets about six seconds to recover.
    fn retries(&self) -> ExponentialBuilder {
        let times = if matches!(self.store, Store::Bucket(_)) { 5 } else { 0 };
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(times)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

/// A path of the user's own machine is taken as it is.
fn folder(text: &str) -> Result<Location, String> {
    let path = path::absolute(text).map_err(|error| format!("is no folder: {error}"))?;
    let path = path.to_str().ok_or("lies in a folder whose name is not UTF-8")?;
    let segments = path.split('/').filter(|segment| !segment.is_empty()).map(str::to_owned);
    Ok(Location { base: Base::FileSystem, segments: segments.collect() })
}

fn prepare_folder(path: &Path) -> io::Result<bool> {
    create_all(path, 0o700)?;
    // Those that cannot be opened are not new.
    let mut above = path.ancestors().skip(1).map_while(|folder| fs::File::open(folder).ok());
    above.try_for_each(|folder| folder.sync_all().or_else(tolerate_read_only))?;
    // The root of a disk has that.
    Ok(fs::read_dir(path)?.all(|entry| entry.is_ok_and(|it| it.file_name() == "lost+found")))
}

fn tolerate_read_only(error: io::Error) -> io::Result<()> {
    match error.kind() {
        ErrorKind::ReadOnlyFilesystem | ErrorKind::InvalidInput => Ok(()),
        _ => Err(error),
    }
}

fn read_file(path: &Path) -> Result<Option<Bytes>, Cause> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Ok(file) if file.len() > MAX_FILE_BYTES => Err(TOO_LARGE.into()),
        _ => Ok(Some(fs::read(path)?.into())),
    }
}

async fn read_object(object: bucket::Object) -> Result<Option<Bytes>, Cause> {
    match object.client.get(&object.key).await {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Ok(found) if found.meta.size > MAX_FILE_BYTES => Err(TOO_LARGE.into()),
        found => Ok(Some(found.map_err(explain)?.bytes().await.map_err(explain)?)),
    }
}
