//! Disk space follows the live payloads, and recovery does not read them.

use tercet_store::Entry;

use crate::rig::{Rig, SEGMENT_SIZE, entry, live_after};

/// About 30 segments of entries. Each releases the one before it, unless that `lives`.
fn history(lives: impl Fn(u64) -> bool) -> Vec<Entry> {
    let releases = |index: u64| Vec::from_iter(index.checked_sub(1).filter(|&it| !lives(it)));
    (0..240).map(|index| entry(1, index, 7000, &releases(index))).collect()
}

#[test]
fn scattered_survivors_do_not_pin_their_segments() {
    let (mut rig, entries) = (Rig::new(), history(|index| index % 16 == 0));
    rig.commit(&entries);
    assert!(rig.store().disk_bytes() > 25 * SEGMENT_SIZE);

    (0..10).for_each(|_| _ = rig.maintain_after(10).unwrap());
    assert!(rig.store().disk_bytes() < 4 * SEGMENT_SIZE, "{:?}", rig.disk.names());
    assert!(!rig.maintain_after(10).unwrap());
    rig.open().unwrap();
    assert_eq!(rig.live().unwrap(), live_after(&entries));
}

#[test]
fn dead_segments_are_written_over_without_their_frames_coming_back() {
    let (mut rig, entries) = (Rig::new(), history(|_| false));
    rig.commit(&entries[..120]);
    rig.maintain_after(0).unwrap();
    let files = rig.disk.names().len();

    rig.write(&entries[120..170]);
    assert_eq!(rig.disk.names().len(), files);
    rig.open().unwrap();
    assert_eq!(rig.entries().unwrap(), entries[120..170]);
}

#[test]
fn a_restart_reads_only_the_end_of_the_log() {
    let (mut rig, entries) = (Rig::new(), history(|_| true));
    rig.commit(&entries);
    let before = rig.disk.bytes_read();
    rig.open().unwrap();
    assert!(rig.disk.bytes_read() - before < 4 * SEGMENT_SIZE as usize);
    assert_eq!(rig.live().unwrap(), live_after(&entries));
}

#[test]
fn tiny_payloads_are_moved_once_and_then_left_alone() {
    let mut rig = Rig::new();
    let entries: Vec<_> = (0..8000).map(|index| entry(1, index, 1, &[])).collect();
    // Frames of ten, whose padding makes the log mostly dead.
    for frame in entries.chunks(10) {
        rig.store().log().append(frame.to_vec(), drop);
        rig.store().log().sync().unwrap();
    }
    entries.iter().for_each(|entry| rig.apply(entry));
    rig.store().log().purge(rig.store().checkpoint().unwrap().last.unwrap());
    rig.store().log().sync().unwrap();

    (0..30).for_each(|_| _ = rig.maintain_after(10).unwrap());
    let names = rig.disk.names();
    (0..5).for_each(|_| _ = rig.maintain_after(10).unwrap());
    assert_eq!(rig.disk.names(), names);
    assert_eq!(rig.live().unwrap(), live_after(&entries));
}
