//! Places that hold files, and show a file only when it is whole.

mod appender;
mod bucket;
mod fault;
mod folder;
mod place;
mod source;
mod threads;
mod upload;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use self::bucket::Bucket;
use self::folder::{Folder, Staged};
pub(crate) use self::folder::{STAGING, list as list_folder};
pub use self::place::Place;
pub(crate) use self::source::{Cursor, Entry, Source};
use self::upload::Upload;
use crate::format::Seal;
use crate::location::{Base, Location};
use crate::{Cause, Presence};

/// What lies behind a root.
#[derive(Clone, Debug)]
pub(crate) enum Store {
    Folder(Arc<Folder>),
    Bucket(Arc<Bucket>),
}

impl Store {
    /// Does no I/O. A flaw reads on from the root's name.
    pub(crate) fn new(root: &Location, options: &BTreeMap<String, String>) -> Result<Self, String> {
        match &root.base {
            Base::Relative => Err("is relative; give an absolute folder or a URL".into()),
            Base::FileSystem if !options.is_empty() => {
                Err("is a folder and takes no options".into())
            }
            Base::FileSystem => Ok(Self::Folder(Folder::new(root.path()).into())),
            Base::Bucket(service, name) => {
                Ok(Self::Bucket(Bucket::new(*service, name, options)?.into()))
            }
        }
    }

    pub(crate) async fn probe(&self, file: &Location, seal: Seal) -> Result<Presence, Cause> {
        match self {
            Self::Folder(folder) => {
                let (shared, path) = (folder.clone(), file.path());
                folder.threads.start(move |_place| Ok(shared.probe(&path, seal)?)).await
            }
            Self::Bucket(bucket) => {
                let object = bucket.object(file).await?;
                bucket::spawn(async move { object.probe(seal).await }).await
            }
        }
    }

    pub(crate) async fn draft(&self, file: &Location) -> Result<Draft, Cause> {
        match self {
            Self::Folder(folder) => {
                let (shared, path) = (folder.clone(), file.path());
                folder.threads.start(|place| shared.stage(path, place)).await.map(Draft::Staged)
            }
            Self::Bucket(bucket) => Ok(Draft::Upload(Upload::new(bucket.object(file).await?))),
        }
    }
}

/// A file that readers cannot see yet. Dropping it discards it.
pub(crate) enum Draft {
    Staged(Staged),
    Upload(Upload),
}

impl Draft {
    pub(crate) async fn write(self, bytes: Bytes) -> Result<Self, Cause> {
        match self {
            _ if bytes.is_empty() => Ok(self),
            Self::Staged(staged) => {
                staged.step(move |staged| staged.write(&bytes)).await.map(Self::Staged)
            }
            Self::Upload(upload) => bucket::spawn(upload.write(bytes)).await.map(Self::Upload),
        }
    }

    /// Gives the file its name if that is free, and tells what has the name then.
    pub(crate) async fn publish(self, seal: Seal) -> Result<Presence, Cause> {
        match self {
            Self::Staged(staged) => staged.step(move |staged| staged.publish(seal)).await,
            Self::Upload(upload) => bucket::spawn(upload.publish(seal)).await,
        }
    }
}
