//! The one place where a node's work leaves the threads that serve requests.
//!
//! That makes it the seam for threads. After [`take_turns`], the same work runs as tasks of the
//! caller's runtime instead, a piece at a time, and a simulation decides when.

mod worker;

use std::cell::Cell;
use std::{io, thread};

use futures::future::BoxFuture;
use tokio::task::JoinHandle;

pub use worker::{Next, Worker};

/// Why work may take long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The disk of the node's data folder.
    Disk,
    /// The processor, or another device.
    Other,
}

/// Gives a future that resolves when a piece of work may run.
pub type Turns = fn(Need) -> BoxFuture<'static, ()>;

thread_local! {
    static TURNS: Cell<Option<Turns>> = const { Cell::new(None) };
}

/// From now on, work that this thread hands off stays on it, and waits for its turn.
pub fn take_turns(turns: Turns) {
    TURNS.set(Some(turns));
}

/// Runs `work` on the runtime's pool of blocking threads.
pub fn spawn_blocking<T: Send + 'static>(
    need: Need,
    work: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    let Some(turn) = TURNS.get() else { return tokio::task::spawn_blocking(work) };
    tokio::spawn(async move {
        turn(need).await;
        work()
    })
}

/// Runs `work` on a thread of its own, which the process does not wait for.
pub fn spawn_detached(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    match TURNS.get() {
        None => drop(thread::Builder::new().name(name.into()).spawn(work)?),
        Some(_) => drop(spawn_blocking(Need::Other, work)),
    }
    Ok(())
}
