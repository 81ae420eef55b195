//! What the tasks of one connection share, and each task's handle on its link.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tercet_broker::{Broker, Origin, Requester};
use tokio::sync::{Notify, OwnedSemaphorePermit, mpsc};

use crate::fault::Fault;
use crate::links::{HeldSessions, ReplyLinks, Transactions};
use crate::turns::{Turn, Turns};
use crate::wire::{Answer, Delivery, Demand, Disposition, LinkId, Terms, Wire};

/// Links stop sending while this much waits to be written.
const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// And while this much waits for sessions' windows, each of which holds up about one message.
const MAX_QUEUED_BYTES: usize = 16 << 20;

pub(crate) struct Shared {
    pub broker: Arc<Broker>,
    /// With every token that the client has put.
    pub requester: Requester,
    pub reply_links: ReplyLinks,
    pub transactions: Transactions,
    pub held_sessions: HeldSessions,
    pub turns: Arc<Turns>,
    state: Mutex<State>,
    output: Notify,
    room: Notify,
    failed: Notify,
}

#[derive(Default)]
struct State {
    wire: Wire,
    failure: Option<Fault>,
    is_finished: bool,
}

/// Held for as long as something from the client is being dealt with.
pub(crate) struct Ticket {
    pub _room: Option<OwnedSemaphorePermit>,
    /// In the order of arrival.
    pub place: u64,
    /// If later requests wait for it.
    pub turn: Option<Turn>,
}

impl Shared {
    pub(crate) fn new(broker: Arc<Broker>, origin: Arc<Origin>) -> Self {
        Self {
            requester: broker.requester(origin),
            broker,
            reply_links: ReplyLinks::default(),
            transactions: Transactions::default(),
            held_sessions: HeldSessions::default(),
            state: Mutex::default(),
            output: Notify::new(),
            room: Notify::new(),
            failed: Notify::new(),
            turns: Arc::default(),
        }
    }

    /// Whatever `act` writes is sent.
    pub(crate) fn with<T>(&self, act: impl FnOnce(&mut Wire) -> T) -> T {
        let wire = &mut self.state.lock().wire;
        let (was_empty, outcome) = (wire.output_bytes() == 0, act(wire));
        if was_empty && wire.output_bytes() > 0 {
            self.output.notify_one();
        }
        outcome
    }

    /// Waits for a condition that only sending can bring about.
    pub(crate) async fn until(&self, condition: impl Fn(&Wire) -> bool) {
        loop {
            let progress = self.room.notified();
            if condition(&self.state.lock().wire) {
                return;
            }
            progress.await;
        }
    }

    pub(crate) fn note_room(&self) {
        self.room.notify_waiters();
    }

    /// What to write, how soon something must be, and whether nothing will follow.
    pub(crate) fn take_output(&self, spare: Vec<u8>) -> (Vec<u8>, Option<Duration>, bool) {
        let State { wire, is_finished, .. } = &mut *self.state.lock();
        self.note_room();
        // An idle connection keeps no buffer.
        let spare = if wire.output_bytes() == 0 { Vec::new() } else { spare };
        (wire.take_output(spare), wire.heartbeat_interval(), *is_finished)
    }

    pub(crate) async fn has_output(&self) {
        self.output.notified().await;
    }

    /// Ends the whole connection.
    pub(crate) fn fail(&self, fault: Fault) {
        self.state.lock().failure = Some(fault);
        self.failed.notify_one();
    }

    pub(crate) async fn failure(&self) -> Fault {
        loop {
            self.failed.notified().await;
            if let Some(fault) = self.state.lock().failure.take() {
                return fault;
            }
        }
    }

    pub(crate) fn finish(&self, fault: Option<&Fault>) {
        let state = &mut *self.state.lock();
        state.wire.close(fault);
        state.is_finished = true;
        self.output.notify_one();
    }
}

pub(crate) enum Input {
    Flow(#[expect(dead_code, reason = "it bounds how many of them wait")] Ticket),
    Delivery(Delivery, Ticket),
    Disposition(Disposition, Ticket),
}

pub(crate) struct Link {
    pub end: LinkEnd,
    /// Closes when the client has detached, after all that came before.
    pub inbox: mpsc::UnboundedReceiver<Input>,
}

/// This end of a link.
#[derive(Clone)]
pub(crate) struct LinkEnd {
    pub shared: Arc<Shared>,
    pub id: LinkId,
}

impl Link {
    pub(crate) fn new(
        shared: Arc<Shared>,
        id: LinkId,
        inbox: mpsc::UnboundedReceiver<Input>,
    ) -> Self {
        Self { end: LinkEnd { shared, id }, inbox }
    }

    /// `None` once the client has detached.
    pub(crate) async fn next_delivery(&mut self) -> Option<(Delivery, Ticket)> {
        loop {
            if let Input::Delivery(delivery, ticket) = self.inbox.recv().await? {
                return Some((delivery, ticket));
            }
        }
    }

    /// One that has arrived already.
    pub(crate) fn waiting_delivery(&mut self) -> Option<(Delivery, Ticket)> {
        match self.inbox.try_recv().ok()? {
            Input::Delivery(delivery, ticket) => Some((delivery, ticket)),
            _ => None,
        }
    }

    /// For a link on which nothing can have been delivered yet.
    pub(crate) fn is_detached(&mut self) -> bool {
        while self.inbox.try_recv().is_ok() {}
        self.inbox.is_closed()
    }
}

impl LinkEnd {
    pub(crate) fn requester(&self) -> &Requester {
        &self.shared.requester
    }

    pub(crate) fn accept(&self, terms: &Terms) {
        self.shared.with(|wire| {
            wire.accept(self.id, terms);
            wire.grant_credit(self.id);
        });
    }

    pub(crate) fn settle(&self, deliveries: impl IntoIterator<Item = u32>, answer: &Answer) {
        self.shared.with(|wire| wire.settle(self.id, deliveries, answer));
    }

    pub(crate) fn demand(&self) -> Demand {
        self.shared.with(|wire| wire.demand(self.id))
    }

    /// Says whether the session's window is still open.
    pub(crate) fn send(&self, tag: u128, is_settled: bool, message: &[u8]) -> bool {
        self.shared.with(|wire| {
            wire.send(self.id, tag, is_settled, message);
            wire.window_for(self.id, [1]) > 0
        })
    }

    pub(crate) fn window_for(&self, sizes: impl IntoIterator<Item = usize>) -> usize {
        self.shared.with(|wire| wire.window_for(self.id, sizes))
    }

    pub(crate) fn drained(&self) {
        self.shared.with(|wire| wire.drained(self.id));
    }

    /// Waits until the client has read enough of what has been sent.
    pub(crate) async fn room(&self) {
        let has_room = |wire: &Wire| {
            wire.output_bytes() < MAX_OUTPUT_BYTES
                && wire.queued_bytes() < MAX_QUEUED_BYTES
                && wire.window_for(self.id, [1]) > 0
        };
        self.shared.until(has_room).await;
    }
}
