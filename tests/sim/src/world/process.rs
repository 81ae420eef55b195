//! A simulated process: a runtime of its own, on a paused clock, that runs only when told to.
//!
//! To drop it is to kill it, with all its tasks. To leave it out of a tick is to pause it.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tercet_test_disk::TestDisk;
use tercet_threads::Need;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::task::{JoinHandle, LocalSet};
use tokio::time::{Instant, advance, sleep, sleep_until};

use crate::network::Host;
use crate::os;

/// What a process runs on. It outlives the process.
pub(crate) struct Machine {
    pub host: Host,
    pub disk: TestDisk,
    /// Work on other threads takes up to this long, and now and then ten times that.
    pub work_millis: u64,
    pub is_disk_stalled: watch::Sender<bool>,
    pub clock_error_millis: watch::Sender<i64>,
}

thread_local! {
    static RUNNING: RefCell<Option<Arc<Machine>>> = const { RefCell::new(None) };
}

impl Machine {
    pub(crate) fn new(host: Host, work_millis: u64) -> Arc<Self> {
        let (disk, is_disk_stalled, clock_error_millis) = Default::default();
        Arc::new(Self { host, disk, work_millis, is_disk_stalled, clock_error_millis })
    }
}

/// The host whose code is running, if any.
pub(crate) fn running_host() -> Option<Host> {
    RUNNING.with_borrow(|machine| Some(machine.as_ref()?.host))
}

/// Resolves when work that would have had a thread may run.
pub(crate) fn turn(need: Need) -> BoxFuture<'static, ()> {
    let machine = RUNNING.with_borrow(Clone::clone).expect("only processes hand off work");
    let wait = async move {
        let factor = if rand::random_ratio(1, 50) { 10 } else { 1 };
        sleep(Duration::from_millis(rand::random_range(0..=machine.work_millis * factor))).await;
        if need == Need::Disk {
            _ = machine.is_disk_stalled.subscribe().wait_for(|is_stalled| !is_stalled).await;
        }
        // The power went earlier in this tick.
        if machine.disk.has_failed() {
            std::future::pending().await
        }
    };
    wait.boxed()
}

pub(crate) struct Process {
    machine: Arc<Machine>,
    runtime: Runtime,
    /// For main tasks, which need not be `Send`.
    local: LocalSet,
}

impl Process {
    pub(crate) fn new(machine: Arc<Machine>) -> Self {
        let runtime = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .thread_name_fn(|| panic!("a thread would break replay; use tercet-threads"))
            .build()
            .expect("a runtime without I/O needs nothing");
        Self { machine, runtime, local: LocalSet::new() }
    }

    pub(crate) fn spawn<T: 'static>(
        &self,
        task: impl Future<Output = T> + 'static,
    ) -> JoinHandle<T> {
        self.local.spawn_local(task)
    }

    /// Runs the tasks from the simulation's present until `tick` later.
    pub(crate) fn run(&self, tick: Duration) {
        RUNNING.set(Some(self.machine.clone()));
        os::set_wall_clock_error(*self.machine.clock_error_millis.borrow());
        let present = Instant::from_std(std::time::Instant::now());
        self.local.block_on(&self.runtime, async {
            // After a pause, the process finds that time has jumped.
            if Instant::now() < present {
                advance(present - Instant::now()).await;
            }
            sleep_until(present + tick).await;
        });
        os::set_wall_clock_error(0);
        RUNNING.set(None);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Destructors may start tasks, or hand off work.
        let _context = self.runtime.enter();
        drop(std::mem::take(&mut self.local));
    }
}
