//! The store's log, as openraft wants it.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use tercet_framing::MAX_MESSAGE_BYTES;
use tercet_store::{Holder, Log};
use tokio::sync::oneshot;

use super::{
    Attachment, Entry, LogId, Types, Vote, decode_entry, encode_entry, leader_id, raft_id,
    stored_id,
};
use crate::replica::Mender;

/// Entries are replicated in requests of about this weight.
const REQUEST_WEIGHT: u64 = 1 << 20;
/// A request may end with one such. One that no follower can take would block the log for good.
pub(crate) const MAX_PROPOSAL_BYTES: usize = MAX_MESSAGE_BYTES - 2 * REQUEST_WEIGHT as usize;
/// A leader can commit through its followers while its own disk lags. Beyond this it waits.
const MAX_QUEUED_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub(crate) struct RaftLog(pub Mender);

impl RaftLog {
    fn log(&self) -> &Log {
        self.0.store.log()
    }

    async fn sync(&self) -> io::Result<()> {
        let (sender, receiver) = oneshot::channel();
        self.log().when_synced(|result| _ = sender.send(result));
        receiver.await.map_err(io::Error::other)?
    }
}

impl RaftLogReader<Types> for RaftLog {
    /// Serves applying and start-up, which need no payloads, and have no bound on their range.
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        };
        let outlines = self.log().outlines(start..end, u64::MAX).into_iter();
        outlines
            .map(|outline| {
                let attachment =
                    outline.payload_len.map_or(Attachment::None, |_| Attachment::LeftInLog);
                decode_entry(raft_id(outline.id), outline.body, attachment)
            })
            .collect()
    }

    /// Serves replication.
    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let outlines = self.log().outlines(start..end, REQUEST_WEIGHT);
        let with_payload = outlines.iter().filter(|outline| outline.payload_len.is_some());
        let indexes = with_payload.map(|outline| outline.id.index).collect();
        let mut payloads = self.0.payloads(Holder::Log, indexes).await?.into_iter();
        // A payload is gone only if a new leader has truncated the log, and then openraft discards
        // whatever this read returns.
        let entries = outlines.into_iter().map_while(|outline| {
            let payload =
                if outline.payload_len.is_some() { Some(payloads.next()??) } else { None };
            Some(decode_entry(raft_id(outline.id), outline.body, payload.into()))
        });
        entries.collect()
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.log().vote().map(|vote| Vote {
            leader_id: leader_id(vote.term, vote.leader),
            committed: vote.committed,
        }))
    }
}

impl RaftLogStorage<Types> for RaftLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let log = self.log();
        Ok(LogState {
            last_purged_log_id: log.purged().map(raft_id),
            last_log_id: log.last().map(raft_id),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let Vote { leader_id, committed } = *vote;
        let (term, leader) = (leader_id.term, leader_id.node_id.0);
        self.log().save_vote(tercet_store::Vote { term, leader, committed });
        self.sync().await?;
        // Recovery may drop a damaged last write, and no peer could give a vote back.
        self.log().repeat_mark();
        self.sync().await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry, IntoIter: Send> + Send,
    {
        if self.log().queued_bytes() > MAX_QUEUED_BYTES {
            self.sync().await?;
        }
        let entries = entries.into_iter().map(|entry| {
            let id = stored_id(entry.log_id);
            let (body, payload) = encode_entry(entry);
            tercet_store::Entry { id, body, payload }
        });
        self.log().append(entries, |result| callback.io_completed(result));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.log().truncate(last.next_index());
        Ok(())
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.log().purge(stored_id(last));
        Ok(())
    }
}
