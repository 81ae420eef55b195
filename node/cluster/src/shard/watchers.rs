//! Wakes the readers that wait for an effect, and no others.

use std::collections::HashMap;

use parking_lot::Mutex;
use tercet_engine::Effect;
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Watchers(Mutex<HashMap<Effect, watch::Sender<()>>>);

impl Watchers {
    pub(crate) fn watch(&self, effect: Effect) -> watch::Receiver<()> {
        self.0.lock().entry(effect).or_default().subscribe()
    }

    pub(crate) fn wake(&self, effect: Effect) {
        if let Some(sender) = self.0.lock().get(&effect) {
            sender.send_replace(());
        }
    }

    pub(crate) fn wake_all(&self) {
        self.0.lock().values().for_each(|sender| sender.send_replace(()));
    }

    pub(crate) fn forget_unwatched(&self) {
        self.0.lock().retain(|_, sender| !sender.is_closed());
    }
}
