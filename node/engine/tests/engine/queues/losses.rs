//! Salvage drops the messages and states whose payloads are lost, and nothing else.

use tercet_engine::queues::{Action, SessionRef, Traits};
use tercet_engine::salvage::{self, Finding, Shards};
use tercet_engine::transaction::{Step, Transaction};
use tercet_engine::{Command, Reply, TableMut, queues};
use tercet_model::{Result, Settings, ShardId, SubQueue, Timestamp};

use super::shard::{Outgoing, SHARD, Shard, layout};

impl Shards for Shard {
    fn data_shards(&self) -> Vec<ShardId> {
        vec![SHARD]
    }

    fn change<T>(
        &mut self,
        _: ShardId,
        change: impl FnOnce(&mut dyn TableMut) -> Result<T>,
    ) -> Result<T> {
        change(&mut self.replica)
    }
}

/// Returns the index of the payload.
fn send(shard: &mut Shard, name: &str, scheduled: Option<Timestamp>) -> u64 {
    let traits = Traits { session: Some("cart".into()), ..Traits::default() };
    let (queue, message) =
        (shard.key("t").unwrap(), Outgoing { name: name.into(), traits, scheduled, id: None });
    let (send, payload) = shard.prepare(queue, &[message]);
    let command = queues::Command { queue, request: None, action: Action::Send(send) };
    shard.apply(Command::Queue(command), &payload).unwrap();
    shard.replica.index
}

#[test]
fn every_holder_of_a_lost_payload_lets_go_of_it() {
    let mut shard = Shard::default();
    shard.create("t", true, Settings::default()).unwrap();
    shard.create("t/a", false, Settings { sessions: true, ..Settings::default() }).unwrap();
    shard.create("t/b", false, Settings::default()).unwrap();
    let (a, b) = (shard.key("t/a").unwrap(), shard.key("t/b").unwrap());
    let [_, _, kept] = ["first", "second", "kept"].map(|name| send(&mut shard, name, None));
    send(&mut shard, "scheduled", Some(Timestamp(1 << 50)));
    let accept = Action::Accept { session: Some("cart".into()), holder: "holder".into() };
    let Ok(Reply::Session(held)) = shard.act(a, accept) else { panic!("not accepted") };
    let (session, state) = (SessionRef { id: held.session, lock: held.lock }, ["open".to_owned()]);
    let steps = vec![Step::SetState(a, session.clone(), Some(4), 0)];
    let transaction = Transaction { request: None, layout: layout(&state), steps };
    shard.apply(Command::Transact(transaction), &state).unwrap();

    let findings = salvage::reconcile(&mut shard, |_, index| index == kept).unwrap();
    let entity = |name| shard.entity(name).unwrap().to_string();
    let dropped = |name, numbers| Finding::MessagesDropped { entity: entity(name), numbers };
    let lost_state = Finding::StateDropped { entity: entity("t/a"), session: "cart".into() };
    assert_eq!(
        findings,
        [dropped("t", 4..5), dropped("t/a", 1..3), dropped("t/b", 1..3), lost_state]
    );
    for key in [a, b] {
        let names = shard.peek(key, SubQueue::Main, None).into_iter().map(|(name, _)| name);
        assert_eq!(Vec::from_iter(names), ["kept"]);
    }
    assert_eq!(queues::session_state(&shard.replica, a, &session, Timestamp(0)), Ok(None));
    assert_eq!((shard.stored_bytes(), shard.counts(shard.key("t").unwrap()).bytes), (4, 4));
    shard.assert_leaves_nothing();
}
