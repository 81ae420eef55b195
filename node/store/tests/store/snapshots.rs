//! A replica that is behind gets the state, and only the payloads that it lacks.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use tercet_store::{Entry, Holder, IncomingSnapshot, OutgoingSnapshot};

use crate::rig::{Rig, entry, live_after};

/// Enough for three chunks. The last entry releases the first.
fn history() -> Vec<Entry> {
    (0..100).map(|index| entry(2, index, 60_000, if index == 99 { &[0] } else { &[] })).collect()
}

fn sender() -> Rig {
    let sender = Rig::new();
    sender.commit(&history());
    sender
}

fn snapshot_of(sender: &Rig) -> OutgoingSnapshot {
    OutgoingSnapshot::new(sender.store().clone()).unwrap().unwrap()
}

/// Returns the indexes of the payloads sent. Installs the snapshot unless it runs out of `chunks`.
fn transfer(mut outgoing: OutgoingSnapshot, receiver: &Rig, chunks: usize) -> Vec<u64> {
    let mut incoming = IncomingSnapshot::begin(receiver.store().clone()).unwrap().unwrap();
    assert!(IncomingSnapshot::begin(receiver.store().clone()).unwrap().is_none());
    let (lacks_from, mut sent) = (incoming.lacks_from().unwrap(), Vec::new());
    for _ in 0..chunks {
        let Some(chunk) = outgoing.next_chunk(lacks_from).unwrap() else {
            incoming.install(outgoing.applied().clone()).unwrap();
            break;
        };
        sent.extend(chunk.payloads.iter().map(|(index, _)| index));
        incoming.add(chunk).unwrap();
    }
    sent
}

#[test]
fn the_receiver_keeps_what_it_has_and_drops_what_has_died() {
    let mut receiver = Rig::new();
    receiver.commit(&history()[..30]);
    // Never committed, and still in the log when the snapshot arrives.
    receiver.write(&[entry(1, 30, 100, &[])]);

    let sent = transfer(snapshot_of(&sender()), &receiver, usize::MAX);
    assert_eq!(sent, Vec::from_iter(30..100));
    assert_eq!(receiver.live().unwrap(), live_after(&history()));

    receiver.lose_power(&mut SmallRng::seed_from_u64(1));
    receiver.open().unwrap();
    assert_eq!(receiver.store().applied().next_index(), 100);
    assert_eq!(receiver.live().unwrap(), live_after(&history()));
    assert_eq!(receiver.store().payloads(Holder::State, &[0]).unwrap(), [None]);
}

#[test]
fn a_transfer_that_breaks_off_changes_nothing_and_resumes() {
    let (sender, mut receiver) = (sender(), Rig::new());
    receiver.commit(&history()[..5]);
    let mut sent = transfer(snapshot_of(&sender), &receiver, 2);
    assert!((1..95).contains(&sent.len()));
    receiver.open().unwrap();
    assert_eq!(receiver.live().unwrap(), live_after(&history()[..5]));

    sent.extend(transfer(snapshot_of(&sender), &receiver, usize::MAX));
    assert_eq!(sent, Vec::from_iter(5..100));
    assert_eq!(receiver.live().unwrap(), live_after(&history()));
}

#[test]
fn what_the_sender_releases_meanwhile_is_left_out() {
    let (mut sender, receiver) = (sender(), Rig::new());
    let snapshot = snapshot_of(&sender);
    let release = [entry(2, 100, 10, &Vec::from_iter(1..50))];
    sender.commit(&release);
    sender.maintain_after(60).unwrap();

    assert_eq!(transfer(snapshot, &receiver, usize::MAX), Vec::from_iter(50..100));
    receiver.commit(&release);
    assert_eq!(receiver.live().unwrap(), sender.live().unwrap());
}

#[test]
fn payloads_that_were_applied_but_not_flushed_are_not_skipped_on_resuming() {
    let (sender, mut receiver, history) = (sender(), Rig::new(), history());
    receiver.write(&history[..5]);
    history[..5].iter().for_each(|entry| receiver.apply(entry));
    transfer(snapshot_of(&sender), &receiver, 1);
    // Closing flushes RocksDB, as it may at any time by itself.
    receiver.open().unwrap();

    transfer(snapshot_of(&sender), &receiver, usize::MAX);
    assert_eq!(receiver.live().unwrap(), live_after(&history));
}

#[test]
fn a_pinned_snapshot_keeps_what_is_released_and_then_gives_its_space_back() {
    let (mut sender, receiver) = (sender(), Rig::new());
    let snapshot = OutgoingSnapshot::pinned(sender.store().clone()).unwrap().unwrap();
    sender.commit(&[entry(2, 100, 10, &Vec::from_iter(1..100))]);
    (0..3).for_each(|_| _ = sender.maintain_after(60).unwrap());

    assert_eq!(transfer(snapshot, &receiver, usize::MAX), Vec::from_iter(1..100));
    assert_eq!(receiver.live().unwrap(), live_after(&history()));
    (0..3).for_each(|_| _ = sender.maintain_after(60).unwrap());
    assert!(sender.store().disk_bytes() < 1 << 20);
}

#[test]
fn a_receiver_that_is_short_of_room_first_frees_what_has_died() {
    let (sender, mut receiver) = (sender(), Rig::new());
    receiver.commit(&history()[..60]);
    sender.commit(&[entry(2, 100, 10, &Vec::from_iter(1..50))]);
    let mut incoming = IncomingSnapshot::begin(receiver.store().clone()).unwrap().unwrap();
    incoming.make_room(&snapshot_of(&sender).next_chunk(60).unwrap().unwrap()).unwrap();
    (0..3).for_each(|_| _ = receiver.maintain_after(60).unwrap());
    assert!(receiver.store().disk_bytes() < 1 << 20);

    drop(incoming);
    assert_eq!(transfer(snapshot_of(&sender), &receiver, usize::MAX), Vec::from_iter(60..101));
    assert_eq!(receiver.live().unwrap(), sender.live().unwrap());
}
