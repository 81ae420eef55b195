//! Lets a request wait for the settlements that arrived before it, on any link, and for no later one.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Those of one connection.
#[derive(Default)]
pub(crate) struct Turns {
    /// The places of those that have not ended.
    open: Mutex<BTreeSet<u64>>,
    first_has_ended: Notify,
}

/// Ends when it is dropped.
pub(crate) struct Turn {
    turns: Arc<Turns>,
    place: u64,
}

impl Turns {
    /// `place` counts what has arrived.
    pub(crate) fn take(self: &Arc<Self>, place: u64) -> Turn {
        self.open.lock().insert(place);
        Turn { turns: Arc::clone(self), place }
    }

    pub(crate) async fn await_those_before(&self, place: u64) {
        loop {
            let progress = self.first_has_ended.notified();
            if self.open.lock().first().is_none_or(|&first| first >= place) {
                return;
            }
            progress.await;
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut open = self.turns.open.lock();
        if open.first() == Some(&self.place) {
            self.turns.first_has_ended.notify_waiters();
        }
        open.remove(&self.place);
    }
}
