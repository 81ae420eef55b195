//! Where a receiver and its pump meet.

use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};
use tercet_model::Result;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::stock::Stock;
use crate::ReceiveOptions;

#[derive(Debug)]
pub(crate) struct Shelf {
    state: Mutex<State>,
    /// Wakes the pump: credit is due, or the course has changed.
    pub(super) attention: Notify,
    /// Cancelled when the pump is gone, and its releases are on their way.
    pub(super) vacated: CancellationToken,
}

#[derive(Debug)]
pub(super) struct State {
    pub stock: Stock,
    pub course: Course,
    /// Set when the pump has ended. The receiver takes an error out as it reports it.
    pub end: Option<Result<()>>,
    pub waiting: Option<Waker>,
}

/// What the pump is to do. A later one overrules an earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Course {
    Flow,
    /// Ends the stream, gives back the stock, and begins another.
    Rewind,
    Close,
}

impl Shelf {
    pub(crate) fn new(options: ReceiveOptions) -> Self {
        let stock = Stock::new(options.prefetch, options.limit);
        let state = State { stock, course: Course::Flow, end: None, waiting: None };
        Self {
            state: Mutex::new(state),
            attention: Notify::new(),
            vacated: CancellationToken::new(),
        }
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Makes a change that the receiver may be waiting for.
    pub(super) fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.lock();
        change(&mut state);
        let waiting = state.waiting.take();
        drop(state);
        waiting.into_iter().for_each(Waker::wake);
    }

    /// Hands out nothing more until the settlements made so far have taken effect.
    pub(crate) fn rewind(&self) {
        self.steer(Course::Rewind);
    }

    pub(crate) async fn close(&self) {
        self.steer(Course::Close);
        self.vacated.cancelled().await;
    }

    pub(super) fn steer(&self, course: Course) {
        let mut state = self.lock();
        state.course = state.course.max(course);
        self.attention.notify_one();
    }
}
