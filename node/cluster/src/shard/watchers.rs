//! Wakes the readers that wait for an effect, and no others.

use std::collections::HashMap;

use parking_lot::Mutex;
use tercet_engine::Effect;
use tokio::sync::{broadcast, watch};

/// A node that falls further behind wakes all its readers instead.
const RELAY_BACKLOG: usize = 1024;

#[derive(Default)]
pub(crate) struct Watchers(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    waiting: HashMap<Effect, watch::Sender<()>>,
    /// To the nodes that follow this replica's news, while there are any.
    relay: Option<broadcast::Sender<Effect>>,
}

impl Watchers {
    pub(crate) fn watch(&self, effect: Effect) -> watch::Receiver<()> {
        self.0.lock().waiting.entry(effect).or_default().subscribe()
    }

    /// Every effect from now on.
    pub(crate) fn relay(&self) -> broadcast::Receiver<Effect> {
        self.0.lock().relay.get_or_insert_with(|| broadcast::Sender::new(RELAY_BACKLOG)).subscribe()
    }

    pub(crate) fn wake(&self, effect: Effect) {
        let Inner { waiting, relay } = &mut *self.0.lock();
        if let Some(sender) = waiting.get(&effect) {
            sender.send_replace(());
        }
        relay.take_if(|relay| relay.send(effect).is_err());
    }

    pub(crate) fn wake_all(&self) {
        self.0.lock().waiting.values().for_each(|sender| sender.send_replace(()));
    }

    /// Whether anything waits here but the duties of a leader.
    pub(crate) fn has_readers(&self) -> bool {
        let is_read = |(effect, sender): (&Effect, &watch::Sender<()>)| {
            *effect != Effect::TaskBegun && !sender.is_closed()
        };
        self.0.lock().waiting.iter().any(is_read)
    }

    pub(crate) fn forget_unwatched(&self) {
        self.0.lock().waiting.retain(|_, sender| !sender.is_closed());
    }
}
