//! Tests through the crate's API, on temporary folders, buckets in memory and servers on loopback.

mod faults;
mod names;
mod reading;
mod round_trip;
mod writing;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;
use tercet_model::CaptureFormat::{self, Avro, Parquet};
use tercet_model::{Capture, Offset, PartitionId, Result, Timestamp};
use tercet_proto::batch;
use tercet_proto::v1::Event;
use walkdir::WalkDir;

use crate::location::Location;
use crate::read::read_entries;
use crate::store::{Bucket, STAGING, Store};
use crate::{Batch, CapturedEvent, File, FileSpec, RootConfig, Roots, read};

const FORMATS: [CaptureFormat; 2] = [Avro, Parquet];

/// 2024-03-05T14:07:09.123Z
const TIME: Timestamp = Timestamp(1_709_647_629_123);

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn root(location: &str, options: &[(&str, &str)]) -> RootConfig {
    let options = options.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    RootConfig { location: location.into(), options }
}

fn spec(partition: PartitionId, second: u64, id: u8) -> FileSpec {
    let time = Timestamp(TIME.0 + 1000 * second);
    FileSpec { hub: "orders".parse().unwrap(), partition, time, id: [id; 16] }
}

fn batch_of(first_offset: Offset, enqueued: Timestamp, events: &[Event]) -> Batch {
    let mut encoded = Vec::new();
    events.iter().for_each(|event| batch::push(&mut encoded, event));
    Batch { first_offset, enqueued, events: encoded.into() }
}

/// Events whose bodies do not compress.
fn noise(first_offset: Offset, events: usize, body_bytes: usize) -> Batch {
    let mut state = first_offset;
    let mut word = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        state.to_le_bytes()
    };
    let mut event = || {
        let body: Vec<_> = (0..body_bytes / 8).map(|_| word()).collect();
        Event { body: body.into_flattened().into(), ..Event::default() }
    };
    batch_of(first_offset, TIME, &(0..events).map(|_| event()).collect::<Vec<_>>())
}

/// Enough for several row groups, and for an upload in three parts.
fn large() -> Vec<Batch> {
    (0..11).map(|index| noise(index * 10, 10, 100_000)).collect()
}

/// What reading `batches` back should give.
fn captured(partition: PartitionId, batches: &[Batch]) -> Vec<CapturedEvent> {
    let mut all = Vec::new();
    for Batch { first_offset: mut offset, enqueued, mut events } in batches.iter().cloned() {
        while !events.is_empty() {
            let event = batch::pop(&mut events).unwrap();
            all.push(CapturedEvent { partition: Some(partition), offset, enqueued, event });
            offset += 1;
        }
    }
    all
}

async fn write(file: &File, batches: &[Batch]) -> Result<()> {
    let mut writer = file.create().await?;
    writer.append(batches.to_vec()).await?;
    writer.finish().await
}

async fn read_all(path: &Path) -> Result<Vec<CapturedEvent>> {
    read(path.to_str().unwrap()).try_concat().await
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let found = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    found.filter(|it| it.file_type().is_file()).map(|it| it.into_path()).collect()
}

/// A folder with the target `out` in it.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// As seen by a node that has just started.
    fn roots(&self) -> Roots {
        Roots::new("demo", &[root(self.0.path().to_str().unwrap(), &[])]).unwrap()
    }

    fn file(&self, format: CaptureFormat, spec: FileSpec) -> File {
        self.roots().resolve(&Capture { format, ..Capture::new("out") }).unwrap().file(spec)
    }

    fn target(&self) -> PathBuf {
        self.0.path().join("out")
    }

    fn staging(&self) -> PathBuf {
        self.0.path().join(STAGING)
    }
}

/// A target in either kind of store, for the promises that both make.
enum Place {
    Folder(Folder),
    Bucket(Arc<InMemory>),
}

impl Place {
    const BUCKET: &str = "s3://bucket";

    /// An empty place of each kind for each format.
    fn all() -> impl Iterator<Item = (Self, CaptureFormat)> {
        FORMATS.into_iter().flat_map(|format| {
            [(Self::Folder(Folder::new()), format), (Self::Bucket(Arc::default()), format)]
        })
    }

    fn file(&self, format: CaptureFormat, spec: FileSpec) -> File {
        match self {
            Self::Folder(folder) => folder.file(format, spec),
            Self::Bucket(memory) => {
                let store = Store::Bucket(Bucket::with_client(memory.clone()).into());
                let roots = Roots::new("demo", &[root(Self::BUCKET, &[])]).unwrap();
                let capture = Capture { format, ..Capture::new("out") };
                roots.backed_by(&store).resolve(&capture).unwrap().file(spec)
            }
        }
    }

    /// Gives the name of `file` to `bytes`.
    async fn plant(&self, file: &File, bytes: &'static [u8]) {
        let name = file.to_string();
        match self {
            Self::Folder(_) => {
                std::fs::create_dir_all(Path::new(&name).parent().unwrap()).unwrap();
                std::fs::write(name, bytes).unwrap();
            }
            Self::Bucket(memory) => {
                memory.put(&name[Self::BUCKET.len()..].into(), bytes.into()).await.unwrap();
            }
        }
    }

    /// Of everything that a reader of the target can see.
    async fn contents(&self) -> Vec<Bytes> {
        match self {
            Self::Folder(folder) => {
                let files = files_under(&folder.target()).into_iter();
                files.map(|path| std::fs::read(path).unwrap().into()).collect()
            }
            Self::Bucket(memory) => {
                let get = async |key| memory.get(&key).await?.bytes().await;
                memory.list(None).and_then(|it| get(it.location)).try_collect().await.unwrap()
            }
        }
    }

    async fn read(&self) -> Vec<CapturedEvent> {
        match self {
            Self::Folder(folder) => read_all(&folder.target()).await.unwrap(),
            Self::Bucket(memory) => {
                let target = Location::parse(&format!("{}/out", Self::BUCKET)).unwrap();
                let entries = Bucket::with_client(memory.clone()).list(&target).await.unwrap();
                read_entries(entries).try_concat().await.unwrap()
            }
        }
    }
}

#[track_caller]
fn assert_holds(message: impl ToString, expected: &str) {
    let message = message.to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}
