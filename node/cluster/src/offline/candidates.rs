//! Chooses among the replicas that are left of one shard.
//!
//! A replica's log may end in entries that were acknowledged, though it never heard that they were
//! committed. So its whole log is applied, to a scratch copy of its rows.

use std::cmp::Reverse;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::stream;
use itertools::Itertools;
use openraft::RaftLogReader;
use openraft::storage::RaftStateMachine;
use tercet_model::ShardId;
use tercet_store::{LogId, Options, Scratch, Stock, Store};

use crate::raft::{Machine, RaftLog, blocking};

/// The replica that has the most of a shard, and can be read.
pub(super) struct Chosen {
    pub store: Arc<Store>,
    pub stock: Stock,
    /// What it is known to lack, a sentence each.
    pub findings: Vec<String>,
}

struct Candidate {
    path: PathBuf,
    store: Arc<Store>,
    has_lost_end: bool,
}

/// Notes in `unusable` why any of the replicas in `paths` were passed over.
pub(super) async fn choose(
    shard: ShardId,
    paths: Vec<PathBuf>,
    scratch: &Path,
    options: &Options,
    unusable: &mut Vec<String>,
) -> Option<Chosen> {
    let mut pass_over =
        |path: &Path, error| unusable.push(format!("cannot use {}: {error}", path.display()));
    let mut candidates = Vec::new();
    for (number, path) in paths.into_iter().enumerate() {
        let copy = scratch.join(format!("{shard}-{number}"));
        match Candidate::open(path.clone(), copy, options.clone()).await {
            Ok(candidate) => candidates.push(candidate),
            Err(error) => pass_over(&path, error),
        }
    }
    // As in an election, the replica whose log ends in the latest term has the most that counts.
    candidates.sort_by_key(|it| (Reverse(it.last()), it.has_lost_end));
    let furthest = candidates.first()?.last()?;
    for candidate in candidates.iter().filter(|it| it.last().is_some()) {
        let others = candidates.iter().filter(|other| other.path != candidate.path);
        let (store, others) =
            (Arc::clone(&candidate.store), others.map(|it| Arc::clone(&it.store)).collect_vec());
        match blocking(move || store.take_stock(&others)).await {
            Ok(stock) => {
                let findings = candidate.lacks(shard, furthest);
                return Some(Chosen { store: Arc::clone(&candidate.store), stock, findings });
            }
            Err(error) => pass_over(&candidate.path, error),
        }
    }
    None
}

impl Candidate {
    async fn open(path: PathBuf, copy: PathBuf, options: Options) -> io::Result<Self> {
        let original = path.clone();
        let Scratch { store, has_lost_end } =
            blocking(move || Scratch::open(&original, &copy, &options)).await?;
        let store = Arc::new(store);
        let tail = store.applied().next_index()..;
        let entries = RaftLog(Arc::clone(&store).into()).try_get_log_entries(tail).await?;
        let entries = stream::iter(entries.into_iter().map(|entry| Ok((entry, None))));
        Machine::new(Arc::clone(&store), Arc::default()).apply(entries).await?;
        Ok(Self { path, store, has_lost_end })
    }

    fn last(&self) -> Option<LogId> {
        self.store.applied().last
    }

    fn lacks(&self, shard: ShardId, furthest: LogId) -> Vec<String> {
        let (last, doubt) = (self.last(), self.store.log().doubt());
        let lacks = [
            (last < Some(furthest), "is behind one that cannot be used"),
            (self.has_lost_end, "has lost the end of its log, which it had synced"),
            (
                doubt > last && !self.has_lost_end,
                "has dropped a last write that was torn or damaged, and may have been acknowledged",
            ),
        ];
        let path = self.path.display();
        let describe = |lack| format!("the best replica of shard {shard}, {path}, {lack}");
        lacks.into_iter().filter(|&(applies, _)| applies).map(|(_, lack)| describe(lack)).collect()
    }
}
