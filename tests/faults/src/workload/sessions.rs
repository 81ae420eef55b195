//! Competing for sessions, and keeping state in them.

use rand::RngExt;
use tercet_client::{Bytes, ErrorKind, Inbox, ReceiveOptions, Result, Session};
use tokio::time::{sleep, timeout};

use super::actor::Actor;
use super::receivers::{Delivered, Deliveries};
use crate::OperationId;
use crate::history::{Effect, Fact, Register, Resource};
use crate::layout::{Key, Place};

/// How long to wait for a free session.
const PACES_FOR_SESSION: u32 = 10;

struct Held {
    session: Session,
    register: Register,
    grant: OperationId,
}

impl Held {
    fn used(&self, effect: Effect) -> Fact {
        Fact::Use { grant: self.grant, effect }
    }
}

impl Actor {
    pub(super) async fn keep_holding_sessions(mut self) {
        loop {
            let turn = self.hold_sessions().await;
            self.recover(turn).await;
        }
    }

    async fn hold_sessions(&mut self) -> Result<()> {
        let inbox = self.client.inbox(self.stage.options.path_of(Place::Chats)?).await?;
        loop {
            let Some(held) = self.accept(&inbox).await? else { continue };
            let turn = self.work_in(&held).await;
            if !self.strays(30) {
                let id = self.begin([held.used(Effect::Close)]);
                self.end(id, held.session.close().await)?;
            }
            turn?;
        }
    }

    async fn accept(&mut self, inbox: &Inbox) -> Result<Option<Held>> {
        let start = self.now();
        let accepted = if self.strays(3) {
            inbox.accept_session(self.key().text()).await.map(Some)
        } else {
            inbox.accept_next_session(self.stage.options.pace * PACES_FOR_SESSION).await
        };
        let session = match accepted {
            Ok(Some(session)) => session,
            Err(error) if error.kind() != ErrorKind::SessionLocked => return Err(error),
            _ => return Ok(None),
        };
        let key = Key::parse(session.id()).expect("a session that was sent to");
        // Detached, it is closed only by a call that the history knows of.
        let fence = session.clone().detach().lock.0;
        let grant = self.record(start, [Fact::Acquire { resource: Resource::Session(key), fence }]);
        Ok(Some(Held { session, register: Register::SessionState(key), grant }))
    }

    /// Stops at the first failure, so no write of unknown outcome is followed by one that it could
    /// overwrite.
    async fn work_in(&mut self, held: &Held) -> Result<()> {
        let id = self.begin([held.used(Effect::Keep)]);
        let state = held.session.state().await;
        let read = |state| Fact::Read { register: held.register, value: decode(state) };
        self.add(id, state.iter().map(read));
        self.end(id, state)?;

        let (opened, prefetch) = (self.now(), self.prefetch());
        let options = ReceiveOptions { prefetch, ..ReceiveOptions::default() };
        let receiver = held.session.receiver(options).await?;
        let mut deliveries = Deliveries::new(Place::Chats, receiver, opened, prefetch);
        // Long enough for the first message to arrive from a slow cluster.
        let (lock, pace) = (self.stage.options.bounds.lock, self.stage.options.pace);
        let mut patience = lock / 2;
        while let Ok(next) = timeout(patience, deliveries.next(self)).await
            && let Some(delivered) = next?
        {
            patience = pace;
            if self.strays(100) {
                sleep(lock.mul_f64(self.rng.random_range(0.5..1.5))).await;
            }
            self.handle_in(held, &delivered).await?;
            if self.strays(5) {
                let id = self.begin([held.used(Effect::Renew)]);
                self.end(id, held.session.renew().await)?;
            }
            if self.strays(10) {
                break;
            }
        }
        Ok(())
    }

    async fn handle_in(&mut self, held: &Held, delivered: &Delivered) -> Result<()> {
        if self.transacts(4) {
            let (id, state) = self.begin_write(held);
            self.add(id, [Fact::Use { grant: delivered.grant, effect: Effect::Complete }]);
            let mut transaction = self.transaction(id)?;
            transaction.complete(&delivered.message)?;
            transaction.set_session_state(&held.session, state);
            return self.end(id, transaction.commit().await);
        }
        if self.rng.random_ratio(1, 4) {
            let (id, state) = self.begin_write(held);
            self.end(id, held.session.set_state(state).await)?;
        }
        let effect = self.effect();
        self.settle(delivered, effect).await
    }

    fn begin_write(&self, held: &Held) -> (OperationId, Option<Bytes>) {
        let id = self.begin([held.used(Effect::Keep)]);
        let value = u64::from(id.0);
        self.add(id, [Fact::Write { register: held.register, value }]);
        (id, Some(value.to_le_bytes().to_vec().into()))
    }
}

/// A garbled state becomes a value that nobody wrote.
fn decode(state: &Option<Bytes>) -> u64 {
    state.as_ref().map_or(0, |state| state[..].try_into().map_or(u64::MAX, u64::from_le_bytes))
}
