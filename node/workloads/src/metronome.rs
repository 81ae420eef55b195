//! Wakes tasks on time.
//!
//! Tokio rounds its timers up to whole milliseconds, which would add as much to a latency as the
//! system under test does. A sleeping thread wakes within some tens of microseconds.

use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{self, UnboundedReceiver};

/// Beats at fixed times, dealt to a number of listeners in turn.
#[derive(Clone, Copy)]
pub(crate) struct Metronome {
    start: Instant,
    interval: Duration,
    listeners: u32,
    /// How many beats each listener gets.
    pub(crate) rounds: u32,
}

impl Metronome {
    /// Beats for about `duration`, and for one round at the least.
    pub(crate) fn starting_now(interval: Duration, listeners: u32, duration: Duration) -> Self {
        let rounds = duration.div_duration_f64(interval * listeners).ceil().max(1.0) as u32;
        Self { start: Instant::now(), interval, listeners, rounds }
    }

    /// When `listener` is due its beat of `round`, however late the beats before it were.
    pub(crate) fn due(&self, listener: u32, round: u32) -> Instant {
        self.start + self.interval * round * self.listeners + self.interval * listener
    }

    /// Starts beating, and returns each listener's channel. They close after the last round.
    /// They are unbounded because a slow listener must not hold back the clock.
    pub(crate) fn play(self) -> Vec<UnboundedReceiver<()>> {
        let (senders, receivers): (Vec<_>, _) =
            (0..self.listeners).map(|_| mpsc::unbounded_channel()).unzip();
        thread::spawn(move || {
            for round in 0..self.rounds {
                for (listener, sender) in (0..).zip(&senders) {
                    thread::sleep(self.due(listener, round).duration_since(Instant::now()));
                    if sender.send(()).is_err() {
                        return;
                    }
                }
            }
        });
        receivers
    }
}
