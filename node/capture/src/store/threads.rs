//! Threads for a folder's calls, which may never return, as on a hard NFS mount whose server is gone.
//!
//! Such a call cannot be cancelled. Its caller stops waiting, and the thread keeps its [`Place`], so
//! a root has a bounded number of them. They are not the runtime's, which would wait for them to
//! end before the process does.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;

use crate::Cause;

const PLACES_PER_ROOT: usize = 16;
const DEADLINE: Duration = Duration::from_secs(30);
const NO_ANSWER: &str = "the folder did not answer in time";

/// The right to have one thread in a folder's calls.
pub(super) type Place = OwnedSemaphorePermit;

#[derive(Debug)]
pub(super) struct Threads {
    places: Arc<Semaphore>,
    deadline: Duration,
}

impl Default for Threads {
    fn default() -> Self {
        Self { places: Semaphore::new(PLACES_PER_ROOT).into(), deadline: DEADLINE }
    }
}

impl Threads {
    /// Runs the first step of some work, which keeps the place for as long as it makes calls.
    pub(super) async fn start<T: Send + 'static>(
        &self,
        step: impl FnOnce(Place) -> Result<T, Cause> + Send + 'static,
    ) -> Result<T, Cause> {
        let place = timeout(self.deadline, self.places.clone().acquire_owned());
        let place = place.await.map_err(|_| NO_ANSWER)??;
        self.resume(move || step(place)).await
    }

    /// Runs a step that owns a place.
    pub(super) async fn resume<T: Send + 'static>(
        &self,
        step: impl FnOnce() -> Result<T, Cause> + Send + 'static,
    ) -> Result<T, Cause> {
        let (done, outcome) = oneshot::channel();
        spawn(move || _ = done.send(step()))?;
        let outcome = timeout(self.deadline, outcome).await.map_err(|_| NO_ANSWER)?;
        outcome.map_err(|_| "the work ended in a panic")?
    }
}

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Cause> {
    let thread = tercet_threads::spawn_detached("capture-folder", work);
    thread.map_err(|error| format!("cannot start a thread: {error}").into())
}

#[cfg(test)]
mod tests {
    use std::sync::RwLock;

    use futures::future::join_all;

    use super::*;

    #[test]
    fn calls_that_hang_are_reported_and_hold_a_bounded_number_of_threads() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let hasty = Threads { deadline: Duration::from_millis(10), ..Threads::default() };
        let mount = Arc::new(RwLock::new(()));
        let outage = mount.write().unwrap();
        let call = async |threads: &Threads| {
            let mount = mount.clone();
            let step = move |_place| mount.read().map(drop).map_err(|_| "poisoned".into());
            threads.start(step).await.map_err(|cause| cause.to_string())
        };

        let outcomes = runtime.block_on(join_all((0..3 * PLACES_PER_ROOT).map(|_| call(&hasty))));
        assert!(outcomes.iter().all(|outcome| *outcome == Err(NO_ANSWER.into())));
        assert_eq!(Arc::strong_count(&mount), 1 + PLACES_PER_ROOT);

        drop(outage);
        assert_eq!(runtime.block_on(call(&Threads { deadline: DEADLINE, ..hasty })), Ok(()));
    }
}
