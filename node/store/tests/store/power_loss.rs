//! The power fails at a random call to the disk, which drops unsynced writes and tears the last.

use std::io;

use rand::rngs::SmallRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use tercet_store::{Entry, Vote};

use crate::rig::{Rig, entry, live_after};

#[derive(Clone, Default, PartialEq)]
struct ModelLog {
    /// From index 0, purged or not.
    entries: Vec<Entry>,
    purged: usize,
    vote: Option<Vote>,
}

struct Run {
    rig: Rig,
    rng: SmallRng,
    term: u64,
    /// The log at the last confirmed sync, and after each change since.
    history: Vec<ModelLog>,
    applied: usize,
    checkpointed: usize,
}

impl Run {
    fn new(seed: u64) -> Self {
        let (rig, rng) = (Rig::new(), SmallRng::seed_from_u64(seed));
        Self { rig, rng, term: 1, history: vec![ModelLog::default()], applied: 0, checkpointed: 0 }
    }

    fn model(&self) -> &ModelLog {
        self.history.last().unwrap()
    }

    fn record(&mut self, change: impl FnOnce(&mut ModelLog)) {
        let mut next = self.model().clone();
        change(&mut next);
        self.history.push(next);
    }

    fn step(&mut self) -> io::Result<()> {
        let store = self.rig.store().clone();
        let len = self.model().entries.len();
        match self.rng.random_range(0..20) {
            0..9 => {
                let live = live_after(&self.model().entries);
                let count = if live.len() > 12 { self.rng.random_range(0..4) } else { 0 };
                let releases = live.into_keys().sample(&mut self.rng, count);
                let entry =
                    entry(self.term, len as u64, self.rng.random_range(0..12_000), &releases);
                store.log().append([entry.clone()], drop);
                self.record(|log| log.entries.push(entry));
            }
            9 => {
                self.term += 1;
                let vote = Vote { term: self.term, leader: 1, committed: true };
                store.log().save_vote(vote);
                self.record(|log| log.vote = Some(vote));
                let from = self.rng.random_range(self.applied..=len);
                store.log().truncate(from as u64);
                self.record(|log| log.entries.truncate(from));
            }
            // Applying may run ahead of the local sync.
            10..13 => {
                let end = self.rng.random_range(self.applied..=len);
                self.model().entries[self.applied..end].iter().for_each(|it| self.rig.apply(it));
                self.applied = end;
            }
            13..16 => {
                store.log().sync()?;
                self.history.drain(..self.history.len() - 1);
            }
            16 => {
                self.checkpointed = store.checkpoint()?.next_index() as usize;
                let purged = self.rng.random_range(self.model().purged..=self.checkpointed);
                if purged > 0 {
                    store.log().purge(self.model().entries[purged - 1].id);
                    self.record(|log| log.purged = purged);
                }
            }
            _ => _ = self.rig.maintain_after(4)?,
        }
        Ok(())
    }

    fn crash_and_check(&mut self) -> Result<(), String> {
        self.rig.disk.fail_after(self.rng.random_range(0..150));
        while self.step().is_ok() {}
        self.rig.lose_power(&mut self.rng);
        if self.rng.random_bool(0.3) {
            self.rig.disk.fail_after(self.rng.random_range(0..20));
            _ = self.rig.open();
            self.rig.lose_power(&mut self.rng);
        }
        self.rig.open().map_err(|error| format!("cannot recover: {error}"))?;

        let (store, entries) = (self.rig.store(), self.rig.entries().map_err(|e| e.to_string())?);
        let purged = store.log().purged().map_or(0, |id| id.index as usize + 1);
        let is_recovered = |log: &&ModelLog| {
            log.purged == purged
                && log.vote == store.log().vote()
                && log.entries[purged..] == entries
        };
        let log =
            self.history.iter().find(is_recovered).ok_or("the log lost synced changes")?.clone();

        let applied = store.applied().next_index() as usize;
        if !(self.checkpointed..=self.applied.min(log.entries.len())).contains(&applied) {
            return Err(format!(
                "the state is at {applied}: behind its checkpoint or ahead of the log"
            ));
        }
        if self.rig.live().map_err(|error| error.to_string())?
            != live_after(&log.entries[..applied])
        {
            return Err(format!("the state is not that after {applied} entries"));
        }
        // A leader that lost entries must not make others with the same ids.
        self.term += 1;
        (self.history, self.applied) = (vec![log], applied);
        Ok(())
    }
}

#[test]
fn whatever_was_synced_survives_and_the_state_matches_the_log() {
    let (mut cleaned, mut recycled) = (false, false);
    for seed in 0..16 {
        let mut run = Run::new(seed);
        for crash in 0..12 {
            assert_eq!(run.crash_and_check(), Ok(()), "seed {seed}, crash {crash}");
            let names = run.rig.disk.names();
            cleaned |= names.iter().any(|name| name.ends_with(".kept"));
            recycled |= !names.contains(&"000000000001.log".to_owned());
        }
    }
    assert!(cleaned && recycled, "the runs never reached the cleaner");
}

#[test]
fn the_check_catches_a_disk_that_skips_syncs() {
    let mut run = Run::new(0);
    run.rig.disk.ignore_syncs();
    assert!((0..12).any(|_| run.crash_and_check().is_err()));
}

#[test]
fn after_one_failed_sync_nothing_is_confirmed_again() {
    let rig = Rig::new();
    rig.disk.fail_after(1);
    rig.store().log().append([entry(1, 0, 10, &[])], drop);
    assert!(rig.store().log().sync().is_err());

    rig.disk.fail_after(u32::MAX);
    rig.store().log().append([entry(1, 1, 10, &[])], drop);
    assert!(rig.store().log().sync().is_err());
}
