//! Damaged payloads fail only those who read them, and only until other copies mend them.

use bytes::Bytes;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tercet_store::{BLOCK, Entry, Excerpt, Flaw, Holder, OutgoingSnapshot, checksum};

use crate::rig::{Rig, SEGMENT_SIZE, entry, live_after};

fn history(count: u64) -> Vec<Entry> {
    (0..count).map(|index| entry(1, index, 3000, &[])).collect()
}

/// A store with nothing in its cache, and the last five entries still in its log.
fn replica(entries: &[Entry]) -> Rig {
    let (mut rig, (purged, recent)) = (Rig::new(), entries.split_at(entries.len() - 5));
    rig.commit(purged);
    rig.write(recent);
    rig.open().unwrap();
    recent.iter().for_each(|entry| rig.apply(entry));
    rig
}

/// Does what a replica does, with the copies of `group`.
fn mend(rig: &Rig, group: &[&Rig]) {
    while rig.store().scrub_suspect().unwrap() > 0 {}
    let settle = |flaw: Flaw| {
        let copies = Vec::from_iter(group.iter().filter_map(|it| it.store().copy(flaw).unwrap()));
        Some((flaw.index, flaw.settle(&copies)?))
    };
    let flaws = rig.store().flaws().unwrap();
    rig.store().mend(&Vec::from_iter(flaws.into_iter().filter_map(settle))).unwrap();
}

#[test]
fn replicas_that_all_rot_mend_each_other_for_good() {
    let entries = history(30);
    let mut rigs = [(); 3].map(|()| replica(&entries));
    for seed in 0..12 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let everywhere = entries.choose(rng).unwrap();
        for (third, rig) in rigs.iter().enumerate() {
            for entry in [everywhere, entries.choose(rng).unwrap(), entries.choose(rng).unwrap()] {
                rig.rot(entry, third * 1000 + rng.random_range(16..1000));
            }
        }
        for rig in &rigs {
            rig.scrub().unwrap();
            assert!(rig.store().damage().unwrap().contains(".log"), "seed {seed}");
            mend(rig, &rigs.each_ref());
            assert_eq!(rig.store().damage(), None, "seed {seed}");
            assert!(rig.store().mended() > 0);
        }
        for rig in &mut rigs {
            rig.lose_power(rng);
            rig.open().unwrap();
            let applied = rig.store().applied().next_index() as usize;
            entries[applied..].iter().for_each(|entry| rig.apply(entry));
            assert_eq!(rig.live().unwrap(), live_after(&entries), "seed {seed}");
        }
    }
}

#[test]
fn damaged_copies_are_put_together_and_never_into_something_else() {
    let payload = entry(1, 0, 20_000, &[]).payload.unwrap();
    let flaw = Flaw { index: 0, len: 20_000, checksum: payload.checksum() };
    let without = |sectors: &[usize]| {
        let mut bytes = payload.bytes().to_vec();
        sectors.iter().for_each(|sector| bytes[sector * 512..][..512].fill(0));
        Bytes::from(bytes)
    };
    let every_third = |from| without(&Vec::from_iter((from..39).step_by(3)));
    let whole = Some(payload.clone());
    assert_eq!(flaw.settle(&[without(&[1, 9]), without(&[5, 20])]), whole);
    assert_eq!(flaw.settle(&[without(&[1]), without(&[1]), without(&[7])]), whole);
    assert_eq!(flaw.settle(&[0, 1, 2].map(every_third)), whole);
    assert_eq!(flaw.settle(&[without(&[1, 3]), without(&[1, 5]), Bytes::new()]), None);
}

#[test]
fn another_term_s_payload_is_no_copy() {
    let (rig, other) = (replica(&history(8)), Rig::new());
    other.write(&Vec::from_iter((0..8).map(|index| entry(2, index, 3000, &[]))));
    rig.rot(&history(8)[6], 100);
    let error = rig.store().payloads(Holder::Log, &[5, 6]).unwrap_err();
    let &[flaw] = Flaw::behind(&error) else { panic!("{error}") };
    assert_eq!((flaw.index, other.store().copy(flaw).unwrap()), (6, None));
    assert!(rig.store().payloads(Holder::Log, &[5, 7]).is_ok());
}

#[test]
fn a_block_that_cannot_be_read_is_written_anew() {
    let entries = history(20);
    let (rig, peer) = (replica(&entries), replica(&entries));
    let (name, at) = rig.find(&entries[3]);
    rig.disk.spoil(name, at);
    assert_eq!(Flaw::behind(&rig.live().unwrap_err()).len(), 1);
    mend(&rig, &[&peer]);
    assert_eq!(rig.live().unwrap(), live_after(&entries));
}

#[test]
fn a_cold_segment_that_is_lost_is_filled_again() {
    let entries = history(50);
    let (mut rig, peer) = (replica(&entries), replica(&entries));
    rig.disk.lose("000000000001.log");
    rig.open().unwrap();
    entries[45..].iter().for_each(|entry| rig.apply(entry));
    mend(&rig, &[&peer]);
    assert_eq!(rig.live().unwrap(), live_after(&entries));

    rig.disk.lose("000000000002.log");
    assert!(rig.store().payloads(Holder::State, &[20]).is_err());
    mend(&rig, &[&peer]);
    assert_eq!(rig.live().unwrap(), live_after(&entries));
}

#[test]
fn the_cleaner_needs_no_listing_and_goes_on_once_a_payload_is_mended() {
    let mut entries = history(50);
    entries.push(entry(1, 50, 3000, &Vec::from_iter((0..50).filter(|index| index % 8 != 0))));
    let [mut rig, peer] = [(); 2].map(|()| Rig::new());
    [&rig, &peer].iter().for_each(|rig| rig.commit(&entries));
    rig.disk.tamper("000000000001.log", |file| file[..2 * BLOCK].fill(0));
    rig.rot(&entries[16], 100);

    (0..5).for_each(|_| _ = rig.maintain_after(10).unwrap());
    assert_eq!(rig.store().flaws().unwrap().len(), 1);
    mend(&rig, &[&peer]);
    (0..5).for_each(|_| _ = rig.maintain_after(10).unwrap());
    assert!(rig.store().disk_bytes() <= 2 * SEGMENT_SIZE, "{:?}", rig.segments());
    assert_eq!(rig.live().unwrap(), live_after(&entries));
}

#[test]
fn a_snapshot_goes_on_once_a_payload_is_mended() {
    let entries = history(20);
    let (rig, peer) = (replica(&entries), replica(&entries));
    rig.rot(&entries[3], 100);
    let mut snapshot = OutgoingSnapshot::new(rig.store().clone()).unwrap().unwrap();
    assert_eq!(Flaw::behind(&snapshot.next_chunk(0).unwrap_err()).len(), 1);
    mend(&rig, &[&peer]);
    assert_eq!(snapshot.next_chunk(0).unwrap().unwrap().payloads.len(), 15);
    assert_eq!(rig.store().ruin(), None);
}

#[test]
fn damage_to_a_payload_that_has_been_released_is_forgotten() {
    let entries = history(20);
    let rig = replica(&entries);
    rig.rot(&entries[3], 100);
    assert!(rig.live().is_err());
    rig.commit(&[entry(1, 20, 100, &[3])]);
    assert_eq!((rig.store().flaws().unwrap(), rig.store().damage()), (Vec::new(), None));
}

#[test]
fn an_excerpt_fails_only_if_one_of_its_own_chunks_is_damaged() {
    let entries = history(8);
    let (rig, payload) = (replica(&entries), entries[0].payload.as_ref().unwrap().bytes());
    rig.rot(&entries[0], 2500);
    let sums = Vec::from_iter(payload.chunks(1000).map(|chunk| (1000, checksum(chunk))));
    let excerpt = |chunks: std::ops::Range<usize>| Excerpt {
        index: 0,
        bytes: chunks.start as u32 * 1000..chunks.end as u32 * 1000,
        chunks: sums[chunks].to_vec(),
    };
    let whole = rig.store().excerpts(&[excerpt(1..2), excerpt(0..2)]).unwrap();
    assert_eq!(whole, [Some(payload.slice(1000..2000)), Some(payload.slice(..2000))]);
    let error = rig.store().excerpts(&[excerpt(1..3)]).unwrap_err();
    assert_eq!(Flaw::behind(&error), [Flaw { index: 0, len: 3000, checksum: checksum(payload) }]);
}
