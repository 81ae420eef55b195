use std::time::Duration;

use tercet_engine::groups::Action;
use tercet_engine::{Command, Intent};
use tercet_model::limits::{
    CROWDED_PRODUCER_MEMORY, PRODUCER_MEMORY, PRODUCER_WINDOW, REMEMBERED_PRODUCERS,
};
use tercet_model::{
    Capture, Compaction, ErrorKind, GroupId, MaxAge, MaxBytes, ProducerSequence, Retention,
    Timestamp,
};

use crate::members::{checkpoint, join};
use crate::readers::attach;
use crate::replica::{FOR_EVER, HUB, Replica, settings};

fn numbered(sequence: u64, previous: Option<u64>) -> Option<ProducerSequence> {
    Some(ProducerSequence { producer: 1, sequence, previous })
}

#[test]
fn a_batch_sent_again_gets_its_first_receipt_even_after_retention_took_it() {
    let mut shard =
        Replica::with_partition(Retention { max_bytes: MaxBytes::new(1).unwrap(), ..FOR_EVER });
    let first = shard.append(3, 10, numbered(1, None)).unwrap();
    shard.append(2, 10, numbered(2, Some(1))).unwrap();
    shard.wait(Duration::from_secs(60));
    assert_eq!(shard.append(3, 10, numbered(1, None)), Ok(first));
    assert_eq!(shard.offsets(), 3..5);
}

#[test]
fn a_batch_cannot_overtake_one_that_was_lost() {
    let mut shard = Replica::with_partition(FOR_EVER);
    assert_eq!(
        shard.append(1, 10, numbered(2, Some(1))).unwrap_err().kind(),
        ErrorKind::OutOfSequence
    );
    shard.append(1, 10, numbered(1, None)).unwrap();
    assert_eq!(shard.append(1, 10, numbered(2, Some(1))).unwrap().first_offset, 1);
}

#[test]
fn a_number_that_is_too_old_or_reused_is_refused_instead_of_acknowledged() {
    let mut shard = Replica::with_partition(FOR_EVER);
    (0..=PRODUCER_WINDOW as u64).for_each(|number| _ = shard.append(1, 10, numbered(number, None)));
    assert_eq!(shard.append(1, 10, numbered(1, None)).unwrap().first_offset, 1);
    for (event_count, len, number) in [(1, 10, 0), (2, 10, 1)] {
        let refusal = shard.append(event_count, len, numbered(number, None)).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::OutOfSequence);
    }
}

#[test]
fn a_producer_is_forgotten_only_after_a_long_silence() {
    let mut shard = Replica::with_partition(FOR_EVER);
    shard.append(1, 10, numbered(1, None)).unwrap();
    shard.wait(PRODUCER_MEMORY / 2);
    let second = shard.append(1, 10, numbered(2, None));
    shard.wait(PRODUCER_MEMORY / 2);
    assert_eq!(shard.append(1, 10, numbered(2, None)), second);

    let rows = shard.rows.len();
    shard.wait(PRODUCER_MEMORY / 2);
    assert_eq!(shard.rows.len(), rows - 3, "its row, its timer and the count are gone");
}

#[test]
fn in_a_crowd_further_producers_are_forgotten_soon_and_the_first_ones_are_not() {
    let mut shard = Replica::with_partition(FOR_EVER);
    let first_of = |producer| Some(ProducerSequence { producer, sequence: 1, previous: None });
    let store = |shard: &mut Replica, producer| {
        shard.append(1, 10, first_of(producer)).unwrap().first_offset
    };
    let further = REMEMBERED_PRODUCERS;
    (0..=further).for_each(|producer| assert_eq!(store(&mut shard, producer), producer));

    shard.wait(CROWDED_PRODUCER_MEMORY / 2);
    assert_eq!(store(&mut shard, further), further);
    shard.wait(CROWDED_PRODUCER_MEMORY);
    assert_eq!([store(&mut shard, 0), store(&mut shard, further)], [0, further + 1]);
}

#[test]
fn time_does_not_go_back_with_a_new_leader() {
    let mut shard = Replica::with_partition(FOR_EVER);
    shard.now = Timestamp(5000);
    shard.append(1, 10, None).unwrap();
    shard.now = Timestamp(1000);
    assert_eq!(shard.append(1, 10, None).unwrap().enqueued, Timestamp(5000));
}

#[test]
fn a_large_backlog_expires_over_several_ticks() {
    let mut shard = Replica::with_partition(FOR_EVER);
    (0..10_000).for_each(|_| _ = shard.append(1, 10, None));
    shard.wait(Duration::from_secs(10));
    shard
        .configure(Retention { max_age: MaxAge::new(Duration::from_secs(5)).unwrap(), ..FOR_EVER });
    assert!(shard.wait(Duration::ZERO) > 1);
    assert_eq!((shard.offsets(), shard.payloads.len()), (10_000..10_000, 0));
    assert!(!shard.has_timer_within(Duration::from_hours(1_000_000)));
}

#[test]
fn restored_events_age_anew_from_the_first_tick() {
    let hour = Duration::from_hours(1);
    let mut shard =
        Replica::with_partition(Retention { max_age: MaxAge::new(2 * hour).unwrap(), ..FOR_EVER });
    shard.append(1, 10, None).unwrap();
    tercet_engine::mark_restored(&mut shard).unwrap();
    shard.wait(100 * hour);
    shard.wait(hour);
    shard.append(1, 10, None).unwrap();
    assert_eq!(shard.offsets(), 0..2);
    for expected in [1..2, 2..2] {
        shard.wait(hour);
        assert_eq!(shard.offsets(), expected);
    }
}

#[test]
fn a_deleted_hub_leaves_nothing_and_a_late_intent_does_not_bring_it_back() {
    let mut shard = Replica::with_partition(Retention::default());
    shard.fulfil(settings(
        Retention::default(),
        Some(Capture::new("here")),
        Some(Compaction::default()),
    ));
    for action in [checkpoint(0, 0, None), join(1), attach(2, &[0], None), Action::Leave(3)] {
        shard.act(1, action).unwrap();
    }
    shard.fulfil(Intent::DeleteGroup(HUB, GroupId(2)));
    (0..5000).for_each(|number| _ = shard.append(1, 10, numbered(number, None)));
    shard.fulfil(Intent::DeleteHub(HUB));

    let intent = settings(FOR_EVER, None, None);
    shard.apply(Command::Fulfil { sequence: 1, intent }).unwrap();
    assert_eq!(shard.append(1, 10, None).unwrap_err().kind(), ErrorKind::HubNotFound);
    shard.wait(Duration::ZERO);
    assert!(shard.payloads.is_empty());
    shard.wait(PRODUCER_MEMORY);
    assert_eq!(
        shard.rows.len(),
        3,
        "only the clock, the timers' start and the last intent's number stay"
    );
}
