//! The scrubber finds damage before anything needs what it has hit.

use std::fs;

use tercet_store::{BLOCK, Entry};

use crate::rig::{Rig, entry};

const FIRST: &str = "000000000001.log";

fn history(count: u64, len: usize) -> Vec<Entry> {
    (0..count).map(|index| entry(1, index, len, &[])).collect()
}

#[test]
fn a_faded_copy_is_written_again_before_the_other_fades_too() {
    let (mut rig, entries) = (Rig::new(), history(5, 3000));
    rig.write(&entries);
    let frame = rig.find(&entries[2]).1 / BLOCK * BLOCK;
    for (header, listing) in [(9, frame + 25), (BLOCK + 9, frame + BLOCK - 25)].repeat(2) {
        rig.disk.tamper(FIRST, |file| [header, listing].map(|at| file[at] ^= 4));
        rig.scrub().unwrap();
        assert_eq!((rig.store().mended(), rig.store().damage()), (2, None));
        rig.open().unwrap();
    }
    assert_eq!(rig.entries().unwrap(), entries);
}

#[test]
fn a_restart_does_not_start_the_pass_over() {
    let (mut rig, entries) = (Rig::new(), history(30, 1 << 20));
    rig.commit(&entries);
    rig.disk.tamper("000000000029.log", |file| file[100_000] ^= 1);
    let finds_flaw = |_: &u32| {
        rig.open().unwrap();
        let step = rig.store().scrub().unwrap();
        assert!(step.bytes < 10 << 20);
        !rig.store().flaws().unwrap().is_empty()
    };
    assert!((0..10).find(finds_flaw).is_some_and(|steps| steps >= 3));
}

#[test]
fn rot_in_the_state_is_found_behind_its_caches() {
    let rig = Rig::new();
    rig.commit(&history(40, 100));
    rig.scrub().unwrap();
    rig.live().unwrap();
    let mut files = rig.state_files().into_iter();
    let (path, mut table) =
        files.find(|(path, _)| path.extension() == Some("sst".as_ref())).unwrap();
    table[20] ^= 1;
    fs::write(path, table).unwrap();

    rig.live().unwrap();
    assert!(rig.scrub().is_err());
    assert!(rig.store().ruin().unwrap().contains(".sst"));
}

#[test]
fn the_loss_of_the_segment_being_written_stops_the_store() {
    let mut rig = Rig::new();
    rig.write(&history(3, 100));
    rig.disk.lose(FIRST);
    assert!(rig.scrub().is_err());
    assert!(rig.store().ruin().unwrap().contains(FIRST));
    assert!(rig.maintain_after(0).is_err());
}
