use super::*;
use crate::history::{Flow, Register};
use crate::layout::Place::{Audit, Events, Invoices, News};

/// Two acknowledged events, which a live reader has seen.
fn two_events(place: Place) -> (Script, Item, Item) {
    let mut script = Script::default();
    let [first, second] = [(); 2].map(|()| script.send(place, ACKNOWLEDGED));
    script.see(place, Witness::Reader, &[first, second]);
    (script, first, second)
}

#[test]
fn an_event_that_one_replica_lacks_is_lost_and_its_operations_are_named() {
    let (mut script, first, second) = two_events(Audit);
    script.survey(Audit, Witness::Replica, &[first, second]);
    assert_eq!(check(&script.history), []);

    let survey = script.survey(Audit, Witness::Replica, &[first]);
    let [violation] = &check(&script.history)[..] else { panic!("not one violation") };
    assert_eq!(violation.rule, Rule::AcknowledgedIsPresent);
    assert_eq!(violation.operations, [second.sent_by, OperationId(2), survey]);
    assert!(violation.to_string().contains("#1.0 of Audit is lost\n  #1 script 0, 0.0030..0.0040"));
}

#[test]
fn an_unknown_send_may_be_absent_until_it_is_seen() {
    let mut script = Script::default();
    let item = script.send(Audit, UNKNOWN);
    script.survey(Audit, Witness::Replica, &[]);
    script.see(Audit, Witness::Reader, &[item]);
    assert_eq!(check(&script.history), []);
    let later_survey = |it: &mut Script| it.survey(Audit, Witness::Replica, &[]);
    assert_eq!(script.then(later_survey), [Rule::AcknowledgedIsPresent]);
}

#[test]
fn what_was_refused_or_never_sent_must_not_appear() {
    let mut script = Script::default();
    let (refused, elsewhere) = (script.send(Audit, REFUSED), script.send(Events, ACKNOWLEDGED));
    for item in [refused, elsewhere, Item::GARBLED] {
        let broken = script.then(|it| it.see(Audit, Witness::Reader, &[item]));
        assert_eq!(broken, [Rule::RefusedIsAbsent]);
    }
}

#[test]
fn an_event_is_stored_once_and_read_once() {
    let (script, first, second) = two_events(Audit);
    let stored = script.then(|it| it.survey(Audit, Witness::Replica, &[first, second, second]));
    let read = script.then(|it| it.see(Audit, Witness::Reader, &[first]));
    assert_eq!([stored, read], [[Rule::NothingTwice]; 2]);
}

#[test]
fn an_offset_holds_one_value() {
    let (mut script, first, _) = two_events(Audit);
    let other = script.send(Audit, UNKNOWN);
    let broken = script.then(|it| it.see(Audit, Witness::Replica, &[first, other]));
    assert_eq!(broken, [Rule::OneValuePerOffset]);
}

#[test]
fn no_event_overtakes_its_producers_earlier_one_and_no_reader_skips() {
    let mut script = Script::default();
    let [first, second] = [(); 2].map(|()| script.send(Audit, ACKNOWLEDGED));
    let overtaken = script.then(|it| it.see(Audit, Witness::Reader, &[second, first]));
    let second_only = sightings(Audit, Witness::Reader, &[first, second]).skip(1);
    let skipped = script.then(|it| it.call(ACKNOWLEDGED, second_only));
    assert_eq!([overtaken, skipped], [[Rule::OrderIsKept]; 2]);
}

#[test]
fn every_event_is_in_exactly_one_capture_file() {
    let (script, first, second) = two_events(Events);
    assert_eq!(script.then(|it| it.survey(Events, Witness::Capture, &[first, second])), []);
    let missing = script.then(|it| it.survey(Events, Witness::Capture, &[first]));
    let twice = sightings(Events, Witness::Capture, &[first]);
    let twice = twice.chain(sightings(Events, Witness::Capture, &[first, second]));
    assert_eq!(
        [missing, script.then(|it| it.call(ACKNOWLEDGED, twice))],
        [[Rule::CapturedOnce]; 2]
    );
}

#[test]
fn every_event_reaches_a_member() {
    let (mut script, first, second) = two_events(Events);
    script.survey(Events, Witness::Replica, &[first, second]);
    let member = Witness::Member(script.acquire(Resource::Partition(0), 1));
    assert_eq!(script.then(|it| it.see(Events, member, &[first, second])), []);
    assert_eq!(script.then(|it| it.see(Events, member, &[first])), [Rule::AllIsDelivered]);
}

#[test]
fn a_checkpoint_is_no_older_than_one_that_was_acknowledged_or_read() {
    let (mut script, register) = (Script::default(), Register::Checkpoint(0));
    for (failure, value) in [(ACKNOWLEDGED, 5), (UNKNOWN, 7), (REFUSED, 9)] {
        script.call(failure, [Fact::Write { register, value }]);
    }
    let reads = |values: &[u64]| {
        let read = |it: &mut Script, value| it.call(ACKNOWLEDGED, [Fact::Read { register, value }]);
        script.then(|it| values.iter().for_each(|&value| _ = read(it, value)))
    };
    assert_eq!(reads(&[5, 7, 7]), []);
    assert_eq!([reads(&[0]), reads(&[7, 5])], [[Rule::NeverStale]; 2]);
    assert_eq!([reads(&[6]), reads(&[9])], [[Rule::RefusedIsAbsent]; 2]);
}

#[test]
fn a_transaction_that_shows_in_part_must_show_whole() {
    let (mut script, register) = (Script::default(), Register::Checkpoint(0));
    let [invoice, _] = script.transact(UNKNOWN, Some(Fact::Write { register, value: 3 }));
    let read =
        |value| move |it: &mut Script| it.call(ACKNOWLEDGED, [Fact::Read { register, value }]);
    assert_eq!(script.then(|it| it.survey(News, Witness::Leftover, &[])), []);
    assert_eq!(script.then(read(3)), [Rule::TransactionsAreWhole]);

    script.deliver(Invoices, invoice, 1);
    assert_eq!(script.then(read(0)), [Rule::NeverStale]);
    let broken = script.then(|it| it.survey(News, Witness::Leftover, &[]));
    assert_eq!(broken, [Rule::TransactionsAreWhole]);
}

#[test]
fn every_flow_must_move_within_the_bound_in_a_calm() {
    let stalled_flows = |seconds| {
        let mut script = Script::default();
        let calm = script.call(ACKNOWLEDGED, [Fact::Calm]);
        script.wait(seconds);
        script.history.operations[calm.0 as usize].end = script.now;
        check(&script.history)
    };
    assert_eq!(stalled_flows(59), []);
    let first = &stalled_flows(61)[0];
    assert_eq!(first.rule, Rule::ProgressResumes);
    assert!(first.to_string().contains(&format!("{:?} stood still", Flow::all().min().unwrap())));
}

#[test]
fn a_fault_is_not_the_callers_mistake() {
    let refused = |kind| Script::default().then(|it| it.call(Some(kind), []));
    assert_eq!(refused(ErrorKind::Busy), []);
    assert_eq!(refused(ErrorKind::HubNotFound), [Rule::ErrorsFit]);
}
