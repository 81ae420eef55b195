use super::*;
use crate::history::Effect::{Close, Complete, DeadLetter, GiveBack, Keep, Renew};
use crate::layout::Place::{Chats, Jobs};

/// A message that has just been delivered, under a lock of two seconds.
fn locked_job() -> (Script, Item, OperationId) {
    let mut script = Script::default();
    let job = script.send(Jobs, ACKNOWLEDGED);
    let grant = script.deliver(Jobs, job, 1);
    (script, job, grant)
}

#[test]
fn a_lock_holds_until_it_lapses_or_is_given_back() {
    let (script, job, grant) = locked_job();
    let redelivered = |meanwhile: &dyn Fn(&mut Script)| {
        script.then(|it| {
            meanwhile(it);
            it.deliver(Jobs, job, 2)
        })
    };
    assert_eq!(redelivered(&|it| it.wait(2)), []);
    assert_eq!(redelivered(&|it| it.settle(UNKNOWN, grant, GiveBack)), []);
    assert_eq!(redelivered(&|it| it.wait(1)), [Rule::NoLockEndsEarly]);
    assert_eq!(redelivered(&|it| it.settle(REFUSED, grant, GiveBack)), [Rule::NoLockEndsEarly]);
    let renewal = |it: &mut Script| {
        it.wait(1);
        it.settle(ACKNOWLEDGED, grant, Renew);
        it.wait(1);
    };
    assert_eq!(redelivered(&renewal), [Rule::NoLockEndsEarly]);
}

#[test]
fn a_lock_is_not_reported_lost_before_its_time() {
    let (mut script, _, grant) = locked_job();
    let lost = |it: &mut Script| it.settle(Some(ErrorKind::LockLost), grant, Complete);
    assert_eq!(script.then(lost), [Rule::NoLockEndsEarly]);
    script.wait(2);
    assert_eq!(script.then(lost), []);
}

#[test]
fn a_former_holder_can_do_nothing_but_close() {
    let (script, job, _) = locked_job();
    assert_eq!(script.then(|it| it.deliver(Jobs, job, 1)), [Rule::OneHolder]);
    for resource in [Resource::Session(Key(0)), Resource::Partition(0)] {
        let mut script = Script::default();
        let former = script.acquire(resource, 1);
        script.wait(2);
        script.acquire(resource, 2);
        assert_eq!(script.then(|it| it.settle(ACKNOWLEDGED, former, Close)), []);
        assert_eq!(script.then(|it| it.settle(REFUSED, former, Keep)), []);
        assert_eq!(script.then(|it| it.settle(ACKNOWLEDGED, former, Keep)), [Rule::OneHolder]);
    }
}

#[test]
fn a_completed_message_stays_gone() {
    let (mut script, job, grant) = locked_job();
    script.settle(ACKNOWLEDGED, grant, Complete);
    assert_eq!(script.then(|it| it.survey(Jobs, Witness::Leftover, &[])), []);
    let delivered = script.then(|it| it.deliver(Jobs, job, 2));
    let left = script.then(|it| it.survey(Jobs, Witness::Leftover, &[job]));
    let dead = script.then(|it| it.survey(Jobs, Witness::DeadLetter, &[job]));
    assert_eq!([delivered, left, dead], [[Rule::CompletedStaysGone]; 3]);
}

#[test]
fn a_message_that_nobody_settled_is_neither_gone_nor_dead_nor_left() {
    let (mut script, job, grant) = locked_job();
    script.settle(REFUSED, grant, Complete);
    let ending = |by, items: &[Item]| script.then(|it| it.survey(Jobs, by, items));
    assert_eq!(ending(Witness::Leftover, &[]), [Rule::AcknowledgedIsPresent]);
    assert_eq!(ending(Witness::DeadLetter, &[job]), [Rule::RefusedIsAbsent]);
    assert_eq!(ending(Witness::Leftover, &[job]), [Rule::AllIsDelivered]);
}

#[test]
fn a_dead_letter_stays_one() {
    let (mut script, job, grant) = locked_job();
    script.settle(ACKNOWLEDGED, grant, DeadLetter);
    let ending = |by, items: &[Item]| script.then(|it| it.survey(Jobs, by, items));
    assert_eq!(ending(Witness::DeadLetter, &[job]), []);
    assert_eq!(ending(Witness::DeadLetter, &[]), [Rule::AcknowledgedIsPresent]);
    assert_eq!(ending(Witness::Leftover, &[job]), [Rule::CompletedStaysGone]);
}

#[test]
fn a_transaction_does_not_take_its_input_without_sending_or_send_without_taking() {
    let (mut script, job, grant) = locked_job();
    let [invoice, _] = script.transact(UNKNOWN, Some(Fact::Use { grant, effect: Complete }));
    let taken = |it: &mut Script| it.survey(Jobs, Witness::Leftover, &[]);
    assert_eq!(script.then(taken), [Rule::TransactionsAreWhole]);
    assert_eq!(script.then(|it| it.deliver(Jobs, job, 2)), []);

    script.deliver(Place::Invoices, invoice, 1);
    assert_eq!(script.then(taken), []);
    assert_eq!(script.then(|it| it.deliver(Jobs, job, 2)), [Rule::CompletedStaysGone]);
}

#[test]
fn a_session_delivers_nothing_ahead_of_an_unsettled_message() {
    let mut script = Script::default();
    let items = [(); 2].map(|()| script.send(Chats, ACKNOWLEDGED));
    let grant = script.deliver(Chats, items[0], 1);
    let second = |it: &mut Script| {
        it.call(ACKNOWLEDGED, sightings(Chats, Witness::Delivery, &items).skip(1))
    };
    assert_eq!(script.then(second), [Rule::OrderIsKept]);
    script.settle(UNKNOWN, grant, Complete);
    assert_eq!(script.then(second), []);
}
