//! The one owner of everything that changes RocksDB or gives up segments.

mod reclaim;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use itertools::Itertools;

use crate::cleaner::Cleaner;
use crate::codec::damaged;
use crate::log::{Record, Witness};
use crate::pins::{Pin, Pins};
use crate::segment::{self, Kind, Location, Note, Patch, Payload, SegmentId, SegmentWriter};
use crate::state::locations::Ledger;
use crate::state::{Applied, db};
use crate::store::Parts;

pub(crate) struct Keeper {
    parts: Arc<Parts>,
    ledger: Ledger,
    witness: Note<Witness>,
    kept: SegmentWriter,
    cleaner: Cleaner,
    pins: Pins,
    /// What RocksDB holds, flushed or not.
    handed_over: Applied,
    /// Set by any failure, after which memory and disk may disagree.
    failure: Option<String>,
}

impl Keeper {
    pub(crate) fn new(parts: Arc<Parts>, witness: Note<Witness>) -> io::Result<Self> {
        let ledger = Ledger::load(Arc::clone(&parts.state.db))?;
        for missing in ledger.live_segments().filter(|&id| !parts.folder.contains(id)) {
            parts.folder.open_or_replace(missing)?;
        }
        // Checking the others would take time in proportion to what is stored.
        let short =
            ledger.live_segments().filter(|&id| parts.folder.len(id) < ledger.live_bytes(id) / 2);
        parts.health.findings.lock().suspects.extend(short);
        Ok(Self {
            ledger,
            witness,
            kept: SegmentWriter::new(Arc::clone(&parts.folder), Kind::Kept),
            cleaner: Cleaner::default(),
            pins: Pins::default(),
            handed_over: parts.state.applied(),
            failure: None,
            parts,
        })
    }

    pub(crate) fn checkpoint(&mut self) -> io::Result<Applied> {
        self.guarded(|keeper| {
            keeper.hand_over()?;
            keeper.flush()?;
            Ok(keeper.handed_over.clone())
        })
    }

    /// Brings RocksDB up to date, and keeps the segments that it then points into.
    pub(crate) fn pin(&mut self) -> io::Result<Pin> {
        self.guarded(Self::hand_over).map(|()| self.pins.add(&self.ledger))
    }

    pub(crate) fn maintain(&mut self, now: Instant) -> io::Result<bool> {
        self.guarded(|keeper| {
            keeper.hand_over()?;
            keeper.reclaim(now)?;
            keeper.parts.folder.remove_idle_spares(now)?;
            Ok(keeper.has_garbage())
        })
    }

    /// Stores payloads that a snapshot brought. Those that the state has passed are left out: it
    /// has them, or has released them.
    pub(crate) fn receive(&mut self, mut payloads: Vec<(u64, Payload)>) -> io::Result<()> {
        self.guarded(|keeper| {
            // The last location stands for all before it when a transfer resumes, so those that
            // were applied here must reach RocksDB first.
            keeper.hand_over()?;
            payloads.retain(|(index, _)| *index >= keeper.handed_over.next_index());
            keeper.keep(payloads)
        })
    }

    /// Switches to a staged snapshot, durably. `dead` finds the payloads that it has released.
    pub(crate) fn install(
        &mut self,
        applied: Applied,
        dead: impl FnMut() -> io::Result<Option<Vec<u64>>>,
    ) -> io::Result<()> {
        self.guarded(|keeper| {
            keeper.hand_over()?;
            // A truncation that the snapshot forced must not be lost while the snapshot stays.
            keeper.parts.log.sync()?;
            keeper.forget(dead)?;
            keeper.parts.applied_here_from.store(applied.next_index(), Ordering::Release);
            keeper.parts.state.adopt_staged(applied.clone(), keeper.parts.log.witness())?;
            keeper.handed_over = applied;
            keeper.flush()
        })
    }

    /// Lets go of the payloads that `dead` finds ahead of an installation, so that their space comes back.
    pub(crate) fn release(
        &mut self,
        dead: impl FnMut() -> io::Result<Option<Vec<u64>>>,
    ) -> io::Result<()> {
        self.guarded(|keeper| {
            keeper.hand_over()?;
            keeper.forget(dead)?;
            keeper.flush()
        })
    }

    /// Writes over damage, in those of the segments that have not been given up.
    pub(crate) fn restore(
        &mut self,
        patches: impl FnOnce(&Parts) -> io::Result<Vec<(SegmentId, Patch)>>,
    ) -> io::Result<()> {
        self.guarded(|Self { parts, .. }| {
            let patches = patches(parts)?.into_iter().filter(|&(id, _)| parts.folder.contains(id));
            for (id, patches) in &patches.chunk_by(|&(id, _)| id) {
                let patches = patches.map(|(_, patch)| patch).collect_vec();
                let restored = segment::restore(&parts.folder, id, &patches);
                let restored = restored.map_err(|error| parts.folder.blame(id, error))?;
                parts.health.findings.lock().mended += restored;
            }
            Ok(())
        })
    }

    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> io::Result<T>) -> io::Result<T> {
        if let Some(failure) = &self.failure {
            return Err(io::Error::other(failure.clone()));
        }
        let outcome = work(self).map_err(|error| self.parts.health.vital(error));
        outcome.inspect_err(|error| self.failure = Some(error.to_string()))
    }

    /// Moves the changes applied so far into RocksDB, with the places of their payloads.
    fn hand_over(&mut self) -> io::Result<()> {
        let Parts { log, state, .. } = &*self.parts;
        let Some((changes, applied)) = state.begin_hand_over() else {
            return self.witness.set(log.witness());
        };
        // Entries are appended before they are applied, so this covers all of them.
        log.sync()?;
        let locate = |index| {
            log.location(index).ok_or_else(|| damaged(format!("entry {index} has no payload")))
        };
        let payloads = changes
            .payloads
            .iter()
            .map(|(&index, &is_live)| Ok((index, is_live.then(|| locate(index)).transpose()?)));
        let batch = self.ledger.relocate(payloads.collect::<io::Result<Vec<_>>>()?)?;
        state.finish_hand_over(&changes, applied.clone(), log.witness(), batch)?;
        self.handed_over = applied;
        self.witness.set(log.witness())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.parts.state.db.flush().map_err(db::fault)?;
        self.ledger.flushed();
        Ok(())
    }

    /// Writes payloads to a kept segment and, once they are synced, points to them there.
    fn keep(&mut self, payloads: Vec<(u64, Payload)>) -> io::Result<()> {
        if payloads.is_empty() {
            return Ok(());
        }
        let (indexes, records): (Vec<_>, Vec<_>) = payloads
            .into_iter()
            .map(|(index, payload)| (index, (Record::Kept(index), Some(payload))))
            .unzip();
        let locations = self.kept.append(&records)?;
        self.relocate(indexes.into_iter().zip(locations))
    }

    /// Their release is committed, so a crash halfway leaves nothing that must be undone.
    fn forget(&mut self, mut dead: impl FnMut() -> io::Result<Option<Vec<u64>>>) -> io::Result<()> {
        while let Some(indexes) = dead()? {
            self.relocate(indexes.into_iter().map(|index| (index, None)))?;
        }
        Ok(())
    }

    fn relocate(
        &mut self,
        changes: impl Iterator<Item = (u64, Option<Location>)>,
    ) -> io::Result<()> {
        db::write(&self.parts.state.db, self.ledger.relocate(changes)?)
    }
}
