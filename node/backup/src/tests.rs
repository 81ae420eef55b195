//! A backup gives back what was written, or says that it cannot.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tercet_model::{Error, Result, ShardId};
use tercet_store::{Chunk, Payload};

use crate::write::{Writer, Written};
use crate::*;

/// Three shards, each with one payload and one row for each of these.
struct Sample(Contents, Vec<Vec<u8>>);

struct Unwatched;

impl Progress for Unwatched {
    fn expect(&self, _: u64) {}
    fn advance(&self, _: u64) {}
    fn resume(&self, _: &Error) {}
}

impl Sample {
    fn new(items: Vec<Vec<u8>>) -> Self {
        let shards = vec![ShardContents::default(); 3];
        Self(
            Contents { cluster: "Zoë's \"one\"\n".into(), time: 7, first_shards: 1, shards },
            items,
        )
    }
}

impl Source for Sample {
    fn contents(&self) -> &Contents {
        &self.0
    }

    fn chunks(&self, shard: ShardId) -> impl Stream<Item = Result<(Chunk, u64)>> {
        stream::iter((u64::from(shard.0)..).zip(&self.1)).map(|(index, item)| {
            let (payload, rows) =
                (Payload::new(item.clone().into()), vec![(item.clone(), vec![1])]);
            Ok((Chunk { live: vec![index], payloads: vec![(index, payload)], rows }, 0))
        })
    }
}

fn place(folder: &Path) -> Place {
    Place::parse(folder.to_str().unwrap()).unwrap()
}

async fn everything(source: &impl Source) -> Result<Vec<Chunk>> {
    let chunks = stream::iter(source.contents().ids()).flat_map(|id| source.chunks(id));
    chunks.map_ok(|(chunk, _)| chunk).try_collect().await
}

async fn read(folder: &Path) -> Result<Vec<Chunk>> {
    everything(&Backup::open(place(folder)).await?).await
}

fn encoded(chunks: Vec<Chunk>) -> Vec<bytes::Bytes> {
    chunks.iter().map(Chunk::to_bytes).collect()
}

#[tokio::main(flavor = "current_thread")]
async fn assert_damage_is_found(sample: Sample, file: &str, damage: impl Fn(&mut Vec<u8>)) {
    let folder = tempfile::tempdir().unwrap();
    copy(&sample, &place(folder.path()), &Unwatched).await.unwrap();
    assert_eq!(read(folder.path()).await.map(encoded), everything(&sample).await.map(encoded));

    let mut content = fs::read(folder.path().join(file)).unwrap();
    damage(&mut content);
    fs::write(folder.path().join(file), content).unwrap();
    let error = read(folder.path()).await.unwrap_err();
    assert!(error.message().contains("damaged"), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_flipped_bit_and_any_lost_end_is_found(
        items in vec(vec(any::<u8>(), 0..20), 1..4),
        file in prop::sample::select(&["manifest", "shards/0/000000", "shards/2/000000"]),
        at: Index,
        bit in proptest::option::of(0..8u32),
    ) {
        assert_damage_is_found(Sample::new(items), file, |content| {
            let at = at.index(content.len());
            match bit {
                Some(bit) => content[at] ^= 1u8 << bit,
                None => content.truncate(at),
            }
        });
    }
}

#[tokio::test]
async fn of_a_reading_that_broke_off_only_the_payloads_count() {
    let chunk = |live: &[u64], payloads: &[u64], row: u8| Chunk {
        live: live.into(),
        payloads: payloads.iter().map(|&index| (index, Payload::new("x".into()))).collect(),
        rows: vec![(vec![row], Vec::new())],
    };
    let written_as = async |readings: [Chunk; 2]| {
        let folder = tempfile::tempdir().unwrap();
        let (place, mut written) = (place(folder.path()), vec![Written::default(); 3]);
        let writer = Writer::begin(&place).await.unwrap();
        for reading in readings {
            let chunks = stream::iter([Ok(reading.to_bytes())]);
            writer.write_snapshot(ShardId(1), &mut written[1], chunks, &Unwatched).await.unwrap();
        }
        writer.finish(Sample::new(Vec::new()).0, written).await.unwrap();
        read(folder.path()).await
    };

    let found = written_as([chunk(&[1, 2], &[1, 2], 1), chunk(&[2, 3], &[3], 2)]).await;
    let earlier = Chunk { payloads: chunk(&[], &[1, 2], 0).payloads, ..Chunk::default() };
    assert_eq!(found.map(encoded), Ok(encoded(vec![earlier, chunk(&[2, 3], &[3], 2)])));

    let error = written_as([chunk(&[1], &[1], 1), chunk(&[2, 3], &[3], 2)]).await.unwrap_err();
    assert!(error.message().ends_with("lacks a payload"), "{error}");
}

#[tokio::test]
async fn of_two_backups_that_begin_in_one_place_one_fails() {
    let folder = tempfile::tempdir().unwrap();
    let place = place(folder.path());
    let (first, second) = tokio::join!(Writer::begin(&place), Writer::begin(&place));
    assert!(first.is_ok() != second.is_ok());
}

#[tokio::test]
async fn a_backup_is_for_its_owner_alone_even_in_a_folder_that_is_not() {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    copy(&Sample::new(vec![vec![1]]), &place(folder.path()), &Unwatched).await.unwrap();
    let mode = |name| fs::metadata(folder.path().join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["manifest", "shards/1/000000", "shards"].map(mode), [0o600, 0o600, 0o700]);
}
