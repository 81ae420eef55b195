//! Damage to what is not payload: survived where a copy is left or nothing needs it, and otherwise
//! reported. It is never mistaken for the end of the log.

use std::fs;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tercet_store::{BLOCK, Entry, LogId, Vote, is_damage};

use crate::rig::{Rig, entry, live_after};

const FIRST: &str = "000000000001.log";
const VOTE: Vote = Vote { term: 1, leader: 1, committed: true };

fn entries(count: u64) -> Vec<Entry> {
    (0..count).map(|index| entry(1, index, 3000, &[])).collect()
}

/// A closed store with a vote and `count` entries, each in a frame of one block.
fn stored(count: u64) -> (Rig, Vec<Entry>) {
    let (mut rig, entries) = (Rig::new(), entries(count));
    rig.store().log().save_vote(VOTE);
    rig.write(&entries);
    rig.maintain_after(0).unwrap();
    rig.close();
    (rig, entries)
}

/// Overwrites `count` blocks, from the one that holds the payload of `entry` on.
fn wipe(rig: &Rig, entry: &Entry, count: usize) {
    let (name, at) = rig.find(entry);
    rig.disk.tamper(name, |file| file[at - at % BLOCK..][..count * BLOCK].fill(0));
}

#[track_caller]
fn assert_ruined(rig: &mut Rig, cause: &str) {
    let segments = |rig: &Rig| {
        Vec::from_iter(rig.segments().iter().map(|name| rig.disk.tamper(name, |it| it.clone())))
    };
    let before = segments(rig);
    let error = rig.open().unwrap_err();
    assert!(is_damage(&error) && error.to_string().contains(cause), "{error}");
    assert!(segments(rig) == before, "a segment was changed");
}

#[test]
fn no_flipped_bit_costs_a_vote_or_an_entry() {
    let (mut rig, entries) = stored(20);
    let ids = Vec::from_iter(entries.iter().map(|entry| entry.id));
    for seed in 0..150 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        // Heads and listings lie at both ends of a block.
        let within = [rng.random_range(0..100), BLOCK - rng.random_range(1..100)];
        let at = rng.random_range(0..16) * BLOCK + within.choose(rng).unwrap();
        let (name, bit) =
            (rig.segments()[rng.random_range(0..2)].clone(), 1 << rng.random_range(0..8));
        let original = rig.disk.tamper(&name, |file| {
            file[at] ^= bit;
            file[at] ^ bit
        });
        let is_in_use = rig.disk.tamper(&name, |file| file[at - at % BLOCK..][..4] != [0; 4]);

        rig.open().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let log = rig.store().log();
        let found = Vec::from_iter(log.outlines(0..u64::MAX, u64::MAX).iter().map(|it| it.id));
        assert_eq!((&found, log.vote(), log.doubt()), (&ids, Some(VOTE), None), "seed {seed}");
        rig.close();
        if is_in_use {
            rig.disk.tamper(&name, |file| file[at] = original);
        }
    }
}

#[test]
fn a_lost_frame_ruins_the_store_only_while_its_entries_are_needed() {
    for (count, lost) in [(5, 2), (5, 4), (40, 3)] {
        let (mut rig, entries) = stored(count);
        wipe(&rig, &entries[lost], 1);
        assert_ruined(&mut rig, FIRST);
    }

    let (mut rig, entries) = (Rig::new(), entries(8));
    rig.commit(&entries[..5]);
    rig.write(&entries[5..]);
    rig.close();
    wipe(&rig, &entries[4], 2);
    rig.open().unwrap();
    assert_eq!(rig.entries().unwrap(), entries[5..]);
}

#[test]
fn a_lost_frame_without_entries_costs_nothing() {
    let (mut rig, entries) = (Rig::new(), entries(4));
    rig.write(&entries[..2]);
    rig.store().log().save_vote(VOTE);
    rig.store().log().sync().unwrap();
    rig.write(&entries[2..]);
    rig.close();
    let (name, at) = rig.find(&entries[2]);
    rig.disk.tamper(name, |file| file[at - at % BLOCK - BLOCK..][..BLOCK].fill(0));
    rig.open().unwrap();
    assert_eq!((rig.entries().unwrap(), rig.store().log().vote()), (entries, Some(VOTE)));
}

#[test]
fn a_log_that_has_lost_its_end_is_not_taken_for_a_shorter_one() {
    let (mut rig, entries) = stored(5);
    wipe(&rig, &entries[3], 3);
    assert_ruined(&mut rig, "synced end of the log");

    let (mut rig, _) = stored(20);
    rig.disk.tamper("000000000002.log", |file| file.truncate(3 * BLOCK));
    assert_ruined(&mut rig, "synced end of the log");
    rig.disk.lose("000000000002.log");
    assert_ruined(&mut rig, "synced end of the log");
    rig.disk.lose(FIRST);
    assert_ruined(&mut rig, "log that this state was built from");
}

#[test]
fn a_missing_or_shortened_segment_in_the_middle_ruins_the_store() {
    let (mut rig, _) = stored(40);
    rig.disk.tamper("000000000002.log", |file| file.truncate(3 * BLOCK));
    assert_ruined(&mut rig, "000000000002.log");
    rig.disk.lose("000000000002.log");
    assert_ruined(&mut rig, "000000000002.log");
}

#[test]
fn a_dropped_last_write_leaves_a_doubt_until_it_is_ended() {
    for has_listing in [true, false] {
        let (mut rig, entries) = (Rig::new(), entries(3));
        rig.write(&entries);
        rig.lose_power(&mut SmallRng::seed_from_u64(0));
        let (name, at) = rig.find(&entries[2]);
        let block = at - at % BLOCK;
        rig.disk.tamper(name, |file| {
            file[if has_listing { at..at + 9 } else { block + 9..block + BLOCK }].fill(0);
            // The seal, if the test was slow enough for one.
            file[block + BLOCK..].fill(0);
        });

        let doubt = if has_listing { entries[2].id } else { LogId::UNKNOWN };
        for _ in 0..2 {
            rig.open().unwrap();
            assert_eq!(rig.entries().unwrap(), entries[..2]);
            assert_eq!(rig.store().log().doubt(), Some(doubt));
        }
        rig.store().log().end_doubt();
        rig.open().unwrap();
        assert_eq!(rig.store().log().doubt(), None);
    }
}

#[test]
fn a_last_write_that_was_seen_synced_is_kept_though_its_payload_has_rotted() {
    let (mut rig, entries) = stored(3);
    let (name, at) = rig.find(&entries[2]);
    rig.disk.tamper(name, |file| file[at + 100..].iter_mut().take(9).for_each(|it| *it ^= 1));
    rig.disk.tamper(FIRST, |file| file[at - at % BLOCK + BLOCK..].fill(0));
    rig.open().unwrap();
    assert_eq!((rig.store().log().last(), rig.store().log().doubt()), (Some(entries[2].id), None));
}

#[test]
fn damaged_state_ruins_the_store_and_its_tables_stay() {
    let (mut rig, entries) = (Rig::new(), entries(5));
    rig.commit(&entries);
    rig.close();
    let files = rig.state_files();
    let named = |part: &str| files.keys().find(|it| it.to_str().unwrap().contains(part)).unwrap();
    for lost in ["CURRENT", "MANIFEST", ".sst"] {
        fs::remove_file(named(lost)).unwrap();
        assert_ruined(&mut rig, "the state is damaged");
        files.iter().filter(|(path, _)| !path.exists()).for_each(|(path, content)| {
            assert!(path == named(lost) || path.extension().is_none_or(|it| it != "sst"));
            fs::write(path, content).unwrap();
        });
    }
    rig.open().unwrap();
    assert_eq!(rig.live().unwrap(), live_after(&entries));

    rig.close();
    fs::remove_dir_all(named("CURRENT").parent().unwrap()).unwrap();
    assert_ruined(&mut rig, "lacks the purged entry 0");
}
