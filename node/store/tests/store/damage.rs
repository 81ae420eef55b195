//! Damage to synced data is reported, and never mistaken for the end of the log.

use tercet_store::{BLOCK, Entry, Excerpt, Holder, checksum};

use crate::rig::{Rig, entry};

const FIRST: &str = "000000000001.log";

/// A closed store with `count` entries, each in a frame of one block.
fn stored(count: u64) -> (Rig, Vec<Entry>) {
    let mut rig = Rig::new();
    let entries: Vec<_> = (0..count).map(|index| entry(1, index, 3000, &[])).collect();
    rig.write(&entries);
    rig.close();
    (rig, entries)
}

/// Flips a bit at `distance` from the start of the block that holds the payload of `entry`.
fn flip(rig: &Rig, entry: &Entry, distance: usize) {
    let payload = &entry.payload.as_ref().unwrap().bytes()[..16];
    rig.disk.tamper(FIRST, |file| {
        let at = file.windows(16).position(|bytes| bytes == payload).unwrap();
        file[at - at % BLOCK + distance] ^= 1;
    });
}

#[test]
fn a_damaged_frame_stops_recovery_even_if_it_holds_the_last_entry() {
    for (count, damaged) in [(5, 2), (5, 4), (40, 3)] {
        for distance in [0, 5, 9, 13, 25] {
            let (mut rig, entries) = stored(count);
            flip(&rig, &entries[damaged], distance);
            let error = rig.open().unwrap_err().to_string();
            assert!(error.contains(FIRST) && error.contains("damaged"), "{error}");
        }
    }
}

#[test]
fn a_damaged_payload_fails_only_those_who_read_it() {
    let (mut rig, entries) = stored(5);
    flip(&rig, &entries[4], 2000);
    rig.open().unwrap();
    assert_eq!(rig.store().log().last(), Some(entries[4].id));
    assert!(rig.store().payloads(Holder::Log, &[4]).unwrap_err().to_string().contains("damaged"));
    assert!(rig.store().damage().unwrap().contains(FIRST));
    assert_eq!(rig.store().payloads(Holder::Log, &[3]).unwrap(), [entries[3].payload.clone()]);
}

#[test]
fn an_excerpt_fails_only_if_one_of_its_own_chunks_is_damaged() {
    let (mut rig, entries) = stored(1);
    let payload = entries[0].payload.as_ref().unwrap().bytes();
    flip(&rig, &entries[0], 2500);
    rig.open().unwrap();
    rig.apply(&entries[0]);
    let excerpt = |chunks: std::ops::Range<usize>| Excerpt {
        index: 0,
        bytes: chunks.start as u32 * 1000..chunks.end as u32 * 1000,
        chunks: payload
            .chunks(1000)
            .map(|it| (1000, checksum(it)))
            .take(chunks.end)
            .skip(chunks.start)
            .collect(),
    };
    let whole = rig.store().excerpts(&[excerpt(1..2), excerpt(0..2)]).unwrap();
    assert_eq!(whole, [Some(payload.slice(1000..2000)), Some(payload.slice(..2000))]);
    assert!(rig.store().excerpts(&[excerpt(1..3)]).unwrap_err().to_string().contains("damaged"));
    assert!(rig.store().damage().is_some());
}

#[test]
fn a_missing_or_shortened_segment_stops_recovery() {
    let (mut rig, _) = stored(40);
    rig.disk.tamper("000000000002.log", |file| file.truncate(3 * BLOCK));
    assert!(rig.open().unwrap_err().to_string().contains("000000000002.log"));
    rig.disk.lose("000000000002.log");
    assert!(rig.open().unwrap_err().to_string().contains("000000000002.log"));
}

#[test]
fn state_without_its_segments_is_refused() {
    let mut rig = Rig::new();
    rig.commit(&(0..40).map(|index| entry(1, index, 3000, &[])).collect::<Vec<_>>());
    rig.close();
    rig.disk.lose(FIRST);
    assert!(rig.open().unwrap_err().to_string().contains("holds live data and is missing"));
    rig.disk.names().iter().for_each(|name| rig.disk.lose(name));
    assert!(rig.open().unwrap_err().to_string().contains("log that this state was built from"));
}
