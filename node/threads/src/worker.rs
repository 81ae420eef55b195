//! A thread that takes one step after another, and rests until it is woken.

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::{Need, TURNS, Turns};

/// When a [`Worker`] takes its next step. It may take one sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Now,
    Within(Duration),
    WhenWoken,
    Never,
}

type Step = Arc<Mutex<dyn FnMut() -> Next + Send>>;

/// Dropping it wakes it, and waits for its last step.
pub struct Worker(Kind);

enum Kind {
    Thread(Option<thread::JoinHandle<()>>),
    Task { step: Step, woken: Arc<Notify>, task: tokio::task::AbortHandle },
}

impl Worker {
    pub fn spawn(
        name: &str,
        need: Need,
        step: impl FnMut() -> Next + Send + 'static,
    ) -> io::Result<Self> {
        let Some(turn) = TURNS.get() else {
            let thread = thread::Builder::new().name(name.into()).spawn(|| run_on_thread(step))?;
            return Ok(Self(Kind::Thread(Some(thread))));
        };
        let (step, woken): (Step, Arc<Notify>) = (Arc::new(Mutex::new(step)), Arc::default());
        let task = tokio::spawn(run_in_turns(step.clone(), woken.clone(), turn, need));
        Ok(Self(Kind::Task { step, woken, task: task.abort_handle() }))
    }

    /// Asks for another step.
    pub fn wake(&self) {
        match &self.0 {
            Kind::Thread(thread) => thread.iter().for_each(|it| it.thread().unpark()),
            Kind::Task { woken, .. } => woken.notify_one(),
        }
    }

    /// Must come before blocking on the worker. One that shares the caller's thread works now.
    pub fn make_way(&self) {
        if let Kind::Task { step, .. } = &self.0 {
            while step.lock()() == Next::Now {}
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.wake();
        self.make_way();
        match &mut self.0 {
            // A panic there has been reported.
            Kind::Thread(thread) => _ = thread.take().map(thread::JoinHandle::join),
            Kind::Task { task, .. } => task.abort(),
        }
    }
}

fn run_on_thread(mut step: impl FnMut() -> Next) {
    loop {
        match step() {
            Next::Now => {}
            Next::Within(patience) => thread::park_timeout(patience),
            Next::WhenWoken => thread::park(),
            Next::Never => return,
        }
    }
}

async fn run_in_turns(step: Step, woken: Arc<Notify>, turn: Turns, need: Need) {
    loop {
        turn(need).await;
        let next = step.lock()();
        match next {
            Next::Now => {}
            Next::Within(patience) => _ = timeout(patience, woken.notified()).await,
            Next::WhenWoken => woken.notified().await,
            Next::Never => return,
        }
    }
}
