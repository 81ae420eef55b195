//! The Raft log.
//!
//! Changes take effect in memory at once, without blocking, and reach the disk in the same order.
//! [`Log::when_synced`] says when. A crash loses some suffix of the changes not yet synced.

mod entries;
mod flusher;
mod record;
mod recovery;

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::{Arc, mpsc};

use bytes::Bytes;
use parking_lot::Mutex;
use tercet_threads::{Need, Worker};

use self::entries::Entries;
pub use self::entries::Outline;
use self::flusher::{Flusher, Job};
use self::record::Mark;
pub use self::record::{LogId, Vote};
pub(crate) use self::record::{Record, Witness};
pub(crate) use self::recovery::Evidence;
use crate::segment::{Folder, Location, Payload, SegmentId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub id: LogId,
    /// Small, and held in memory until the entry is purged.
    pub body: Bytes,
    /// May outlive the entry; see [`Transaction::keep_payload`](crate::Transaction::keep_payload).
    pub payload: Option<Payload>,
}

pub struct Log {
    shared: Arc<Shared>,
    flusher: Worker,
}

struct Shared {
    inner: Mutex<Inner>,
}

struct Inner {
    entries: Entries,
    mark: Mark,
    /// The mark that recovery would find.
    synced_mark: Mark,
    /// The segment of the last synced frame.
    last_segment: u64,
    jobs: VecDeque<Job>,
    /// The size of the records in `jobs`.
    queued_bytes: usize,
    closing: bool,
}

impl Log {
    pub(crate) fn open(
        folder: Arc<Folder>,
        evidence: &Evidence,
        cache_bytes: u64,
    ) -> io::Result<Self> {
        let (entries, mark, writer) = recovery::recover(&folder, evidence)?;
        let inner = Inner {
            entries,
            mark,
            synced_mark: mark,
            last_segment: writer.current().expect("recovery wrote a frame").number,
            jobs: VecDeque::new(),
            queued_bytes: 0,
            closing: false,
        };
        let shared = Arc::new(Shared { inner: Mutex::new(inner) });
        let mut flusher = Flusher::new(Arc::clone(&shared), writer, mark, cache_bytes);
        let flusher = Worker::spawn("log", Need::Disk, move || flusher.step())?;
        Ok(Self { shared, flusher })
    }

    /// Tells this log from any other that its node has had for the same shard.
    pub fn incarnation(&self) -> u32 {
        self.shared.inner.lock().mark.incarnation
    }

    pub fn vote(&self) -> Option<Vote> {
        self.shared.inner.lock().mark.vote
    }

    /// The last entry that was purged.
    pub fn purged(&self) -> Option<LogId> {
        self.shared.inner.lock().mark.purged
    }

    /// The last entry, purged or not.
    pub fn last(&self) -> Option<LogId> {
        let inner = self.shared.inner.lock();
        inner.entries.last().map(|slot| slot.outline.id).or(inner.mark.purged)
    }

    /// Those of `indexes` that the log holds, stopping once they weigh `max_weight`.
    pub fn outlines(&self, indexes: Range<u64>, max_weight: u64) -> Vec<Outline> {
        let inner = self.shared.inner.lock();
        let mut weight = 0;
        let outlines = inner.entries.range(indexes).map(|slot| &slot.outline);
        let has_room = |outline: &&Outline| {
            let before = weight;
            weight += outline.weight();
            before < max_weight
        };
        outlines.take_while(has_room).cloned().collect()
    }

    /// The weight of the entries from `index` on.
    pub fn weight_from(&self, index: u64) -> u64 {
        self.shared.inner.lock().entries.weight_from(index)
    }

    /// The index up to which the log must be purged to weigh at most `budget`.
    pub fn last_over(&self, budget: u64) -> Option<u64> {
        self.shared.inner.lock().entries.last_over(budget)
    }

    /// How much is waiting for the disk.
    pub fn queued_bytes(&self) -> usize {
        self.shared.inner.lock().queued_bytes
    }

    /// Adds entries, which must follow the last one, and calls `synced` once they are durable.
    pub fn append(
        &self,
        entries: impl IntoIterator<Item = Entry>,
        synced: impl FnOnce(io::Result<()>) + Send + 'static,
    ) {
        self.change(|inner| {
            for Entry { id, body, payload } in entries {
                let payload_len = payload.as_ref().map(|payload| payload.bytes().len());
                inner
                    .entries
                    .push(Outline { id, body: body.clone(), payload_len }, payload.clone());
                inner.write(Record::Entry { id, body }, payload, id.index + 1);
            }
            inner.enqueue(Job::Notify(Box::new(synced)));
        });
    }

    /// Removes the entries from `index` on.
    pub fn truncate(&self, index: u64) {
        self.change(|inner| {
            inner.entries.remove_from(index);
            inner.write(Record::Truncate(index), None, index);
        });
    }

    /// Removes the entries up to and including `id`. Payloads that the state keeps stay readable.
    pub fn purge(&self, id: LogId) {
        self.change(|inner| {
            inner.entries.remove_before(id.index + 1);
            let first_segment = inner.entries.first().and_then(|slot| slot.segment);
            inner.mark.first_segment = first_segment.unwrap_or(inner.last_segment);
            inner.mark.purged = Some(id);
            inner.enqueue(Job::Mark(inner.mark));
        });
    }

    pub fn save_vote(&self, vote: Vote) {
        self.change(|inner| {
            inner.mark.vote = Some(vote);
            inner.enqueue(Job::Mark(inner.mark));
        });
    }

    /// Writes a frame that says again what the last one said. Once that is synced, the loss of the
    /// last flush cannot take back a vote.
    pub fn repeat_mark(&self) {
        self.change(|inner| inner.enqueue(Job::Mark(inner.mark)));
    }

    /// The last entry that recovery may have dropped, or [`LogId::UNKNOWN`]. Most likely a crash tore
    /// it, but it may have been confirmed and have rotted. Stays until [`Self::end_doubt`].
    pub fn doubt(&self) -> Option<LogId> {
        self.shared.inner.lock().mark.doubt
    }

    pub fn end_doubt(&self) {
        self.shared.inner.lock().mark.doubt = None;
        self.repeat_mark();
    }

    /// Calls `synced`, on the log's thread, once all earlier changes are durable. After one
    /// failure, everything fails.
    pub fn when_synced(&self, synced: impl FnOnce(io::Result<()>) + Send + 'static) {
        self.append([], synced);
    }

    /// Blocks until all earlier changes are durable.
    pub fn sync(&self) -> io::Result<()> {
        let (sender, receiver) = mpsc::channel();
        self.when_synced(move |result| _ = sender.send(result));
        self.flusher.make_way();
        receiver.recv().map_err(io::Error::other)?
    }

    /// The first segment that recovery would read.
    pub(crate) fn first_needed_segment(&self) -> u64 {
        self.shared.inner.lock().synced_mark.first_segment
    }

    pub(crate) fn witness(&self) -> Witness {
        self.shared.inner.lock().synced_mark.witness()
    }

    /// The payloads in `segment` whose entries have not been purged.
    pub(crate) fn locations_in(&self, segment: SegmentId) -> Vec<(u64, Location)> {
        let inner = self.shared.inner.lock();
        let slots = inner.entries.range(0..u64::MAX);
        let placed = slots.filter_map(|slot| Some((slot.outline.id.index, slot.location?)));
        placed.filter(|(_, location)| location.segment == segment).collect()
    }

    pub(crate) fn cached(&self, index: u64) -> Option<Payload> {
        self.shared.inner.lock().entries.get(index)?.cached.clone()
    }

    /// Where the payload of a synced entry lies, until the entry is purged.
    pub(crate) fn location(&self, index: u64) -> Option<Location> {
        self.shared.inner.lock().entries.get(index)?.location
    }

    fn change(&self, change: impl FnOnce(&mut Inner)) {
        change(&mut self.shared.inner.lock());
        self.flusher.wake();
    }
}

impl Inner {
    /// A frame may end after any record, so each is followed by a mark that counts it.
    fn write(&mut self, record: Record, payload: Option<Payload>, next_index: u64) {
        let tally = self.mark.tally.get_or_insert_default();
        (tally.records, tally.next_index) = (tally.records + 1, next_index);
        self.enqueue(Job::Write(record, payload));
        self.enqueue(Job::Mark(self.mark));
    }

    fn enqueue(&mut self, job: Job) {
        self.queued_bytes += job.size();
        self.jobs.push_back(job);
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.change(|inner| inner.closing = true);
    }
}
