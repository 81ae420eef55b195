//! What a webhook's answers do to its messages, and to the webhook.

use std::time::Duration;

use tercet_engine::catalog::entities::{self, Answer};
use tercet_engine::queues::{self, Action, Attempt, Failure, Locked, PushStep, QueueKey};
use tercet_engine::{Command, Reply, Task};
use tercet_model::{Settings, SubQueue, Webhook, WebhookHealth, WebhookState};

use super::script::show;
use super::shard::{Outgoing, Shard, path};

const SECOND: Duration = Duration::from_secs(1);
const NAME: &str = "t/s";

struct Pusher {
    shard: Shard,
    key: QueueKey,
}

fn with(webhook: Webhook) -> Settings {
    Settings { webhook: Some(Box::new(webhook)), ..Settings::default() }
}

fn usual() -> Webhook {
    Webhook::new("https://example.com/secret")
}

fn failure(retry_after: Option<Duration>) -> Option<Failure> {
    Some(Failure { cause: "no".into(), retry_after })
}

impl Pusher {
    fn new(settings: Settings) -> Self {
        let mut shard = Shard::default();
        shard.create("t", true, Settings::default()).unwrap();
        shard.create(NAME, false, settings).unwrap();
        Self { key: shard.key(NAME).unwrap(), shard }
    }

    fn send(&mut self, names: &str) {
        let queue = self.shard.key("t").unwrap();
        let outgoing = |name: &str| Outgoing { name: name.into(), ..Outgoing::default() };
        let (send, payload) =
            self.shard.prepare(queue, &Vec::from_iter(names.split(' ').map(outgoing)));
        let send = queues::Command { queue, request: None, action: Action::Send(send) };
        self.shard.apply(Command::Queue(send), &payload).unwrap();
    }

    fn step(&mut self, step: PushStep) -> Locked {
        match self.shard.act(self.key, Action::Push(step)).unwrap() {
            Reply::Locked(locked) => locked,
            other => panic!("{other:?}"),
        }
    }

    fn take(&mut self) -> Locked {
        self.step(PushStep::Exchange { attempts: Vec::new(), max_count: 1, max_bytes: 1000 })
    }

    /// Returns the number of the message that was tried, if there was one.
    fn attempt(&mut self, failure: Option<Failure>) -> Option<u64> {
        let messages = self.take();
        let number = messages.messages.first()?.start;
        let attempts = vec![Attempt { messages, failure }];
        self.step(PushStep::Exchange { attempts, max_count: 0, max_bytes: 0 });
        Some(number)
    }

    fn fail(&mut self) -> Option<u64> {
        self.attempt(failure(Some(Duration::ZERO)))
    }

    fn wait(&mut self, time: Duration) {
        self.shard.replica.wait(time);
    }

    fn shows(&self, sub_queue: SubQueue) -> String {
        show(&self.shard.peek(self.key, sub_queue, None))
    }

    fn health(&self) -> WebhookHealth {
        self.shard.counts(self.key).webhook.unwrap()
    }

    fn is_pending(&self, task: Task) -> bool {
        task.is_pending(&self.shard.replica).unwrap()
    }

    /// The epoch and the state of the handshake.
    fn handshake(&self) -> Option<(u64, WebhookState)> {
        let found = entities::find_by_id(&self.shard.replica, self.key.entity).unwrap();
        found.row().handshake.as_ref().map(|it| (it.epoch, it.health.state))
    }

    fn answer(&mut self, epoch: u64, answer: Answer) {
        self.shard
            .administer(entities::Command::Validated(self.key.entity, epoch, answer))
            .unwrap();
    }

    fn update(&mut self, webhook: Webhook) {
        self.shard.administer(entities::Command::Update(path(NAME), with(webhook), None)).unwrap();
    }
}

#[test]
fn a_message_is_retried_on_azures_schedule_for_a_day_and_then_dead_lettered() {
    let mut pusher = Pusher::new(with(usual()));
    pusher.send("a");
    for seconds in [10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600] {
        assert_eq!(pusher.fail(), Some(1));
        pusher.wait(SECOND * (seconds - 1));
        assert_eq!(pusher.fail(), None, "before {seconds} s");
        pusher.wait(SECOND * (1 + seconds / 10));
    }
    assert_eq!(pusher.fail(), Some(1));
    pusher.wait(Duration::from_hours(13));
    assert_eq!(pusher.fail(), None);
    assert_eq!(pusher.shows(SubQueue::DeadLetters), "a#1 (failed 10, TimeToLiveExceeded)");
    pusher.shard.assert_leaves_nothing();
}

#[test]
fn the_last_attempt_and_a_refusal_for_good_make_dead_letters_which_are_announced() {
    let mut pusher = Pusher::new(with(Webhook { max_attempts: 1, ..usual() }));
    pusher.send("a b c");
    pusher.fail();
    pusher.attempt(failure(None));
    pusher.attempt(None);
    let dead =
        "a#1 (failed 1, MaxDeliveryAttemptsExceeded) b#2 (failed 1, UndeliverableDueToClientError)";
    assert_eq!(
        (&*pusher.shows(SubQueue::DeadLetters), &*pusher.shows(SubQueue::Main)),
        (dead, "nothing")
    );
    assert_eq!(pusher.health(), WebhookHealth::default());
    assert_eq!(queues::dead_lettered(&pusher.shard.replica, pusher.key), Ok(0..2));
    assert!(pusher.is_pending(Task::Announce(pusher.key)));
}

#[test]
fn an_endpoint_that_keeps_failing_is_paused_and_then_tried_with_a_new_message() {
    let mut pusher = Pusher::new(with(usual()));
    pusher.send("a b c d e f g h i j k l");
    (1..=10).for_each(|number| assert_eq!(pusher.fail(), Some(number)));
    let WebhookHealth { state, failures_in_a_row, next_attempt, .. } = pusher.health();
    assert_eq!((state, failures_in_a_row), (WebhookState::Paused, 10));
    assert_eq!(next_attempt, Some(pusher.shard.replica.now + 10 * SECOND));
    assert!(!pusher.is_pending(Task::Push(pusher.key)));
    assert_eq!(pusher.fail(), None);

    pusher.wait(11 * SECOND);
    assert!(pusher.is_pending(Task::Push(pusher.key)));
    assert_eq!(pusher.fail(), Some(11));
    pusher.wait(29 * SECOND);
    assert_eq!(pusher.fail(), None);
    pusher.wait(SECOND);
    assert_eq!([pusher.attempt(None), pusher.attempt(None)], [Some(12), Some(1)]);
    assert_eq!(pusher.health().state, WebhookState::Healthy);
    pusher.shard.assert_leaves_nothing();
}

#[test]
fn a_new_leader_takes_back_what_was_under_way_and_a_late_report_changes_nothing() {
    let mut pusher = Pusher::new(with(usual()));
    pusher.send("a");
    let messages = pusher.take();
    assert!(pusher.is_pending(Task::Push(pusher.key)));
    assert_eq!(pusher.step(PushStep::Reclaim).messages, messages.messages);
    let attempts = vec![Attempt { messages, failure: failure(None) }];
    pusher.step(PushStep::Exchange { attempts, max_count: 0, max_bytes: 0 });
    assert_eq!(pusher.shows(SubQueue::Main), "a#1");
}

#[test]
fn a_message_that_is_given_back_untried_has_not_failed() {
    let mut pusher = Pusher::new(with(Webhook { max_attempts: 1, ..usual() }));
    pusher.send("a");
    let untried = pusher.take();
    pusher.step(PushStep::Release(untried));
    assert_eq!(pusher.shows(SubQueue::Main), "a#1");
    assert_eq!(pusher.attempt(None), Some(1));
}

#[test]
fn consent_holds_for_one_endpoint_only() {
    let mut pusher = Pusher::new(with(usual()));
    let task = Task::Validate(pusher.key.entity);
    pusher.answer(1, Answer::Failure("no".into()));
    assert!(!pusher.is_pending(task));
    pusher.wait(5 * SECOND);
    assert!(pusher.is_pending(task));
    pusher.answer(1, Answer::Consent);
    pusher.update(Webhook { max_events: 10, ..usual() });
    assert_eq!((pusher.handshake(), pusher.is_pending(task)), (None, false));

    pusher.update(Webhook::new("https://example.com/other"));
    pusher.answer(1, Answer::Consent);
    assert_eq!(pusher.handshake(), Some((3, WebhookState::Validating)));
    pusher.answer(3, Answer::Silence);
    assert_eq!(pusher.handshake(), Some((3, WebhookState::AwaitingManualAction)));
    pusher.answer(3, Answer::Failure("nobody came".into()));
    assert_eq!(pusher.handshake(), Some((3, WebhookState::ValidationFailed)));
    pusher.update(Webhook::new("https://example.com/other"));
    assert!(pusher.is_pending(task));
    pusher.answer(4, Answer::Silence);
    pusher.shard.assert_leaves_nothing();
}

#[test]
fn a_subscription_goes_when_it_expires_however_it_is_used() {
    let expires = Some(Shard::default().replica.now + 60 * SECOND);
    let mut pusher = Pusher::new(Settings { expires, ..Settings::default() });
    pusher.shard.wait(59 * SECOND);
    assert!(pusher.shard.entity(NAME).is_ok());
    pusher.wait(2 * SECOND);
    pusher.shard.administer(entities::Command::Touch(pusher.key.entity)).unwrap();
    pusher.shard.wait(Duration::ZERO);
    assert!(pusher.shard.entity(NAME).is_err());
    pusher.shard.assert_leaves_nothing();
}
