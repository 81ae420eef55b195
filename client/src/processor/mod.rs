//! Sharing a hub's partitions with the other members of a consumer group.
//!
//! The [`member`] keeps a [`session`] alive, from a thread and over connections of its own, so that
//! no handler can delay a heartbeat. Its [`roster`] turns assignments into [`tenure`]s, and
//! [`Processor::run`] gives each of those to a handler, as a [`Partition`].
//!
//! Each partition has its own stream, so one that moves or stalls disturbs no other.

mod feed;
mod lease;
mod member;
mod partition;
mod roster;
mod session;
mod tenure;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tercet_model::limits::DEFAULT_SESSION_TIMEOUT;
use tercet_model::{Error, ErrorKind, Hub, Position, Result};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::partition::Partition;
use self::tenure::Tenure;
use crate::Client;

/// What a node may send ahead for one partition. The most partitions that a hub can have then fill
/// a quarter of a connection's window, so those that stall cannot starve the rest.
const PARTITION_WINDOW_BYTES: u32 = 256 << 10;

/// How a [`Processor`] behaves.
#[derive(Clone, Debug)]
pub struct ProcessorOptions {
    /// What [`Client::group_progress`] shows: up to 256 characters, none of them a control
    /// character.
    pub name: String,
    /// Where partitions start in which the group has no checkpoint.
    pub start: Position,
    /// How long the group waits for this member once it falls silent: 2 seconds to 5 minutes.
    /// Default: 6 seconds.
    pub session_timeout: Duration,
    /// How often [marks](Partition::mark) become checkpoints. Default: 1 second.
    pub checkpoint_interval: Duration,
    /// Read from this zone's replicas, and from the others only while they are down.
    pub zone: Option<String>,
    /// Send heartbeats from a thread of their own. Otherwise they are a task, which a handler that
    /// blocks can delay. Default: yes.
    pub heartbeat_thread: bool,
}

impl Default for ProcessorOptions {
    fn default() -> Self {
        Self {
            name: String::new(),
            start: Position::Earliest,
            session_timeout: DEFAULT_SESSION_TIMEOUT,
            checkpoint_interval: Duration::from_secs(1),
            zone: None,
            heartbeat_thread: true,
        }
    }
}

/// A member of a consumer group, which runs a handler for each partition that it owns.
///
/// Every event is handled at least once. A member that stops, or hands a partition to another,
/// repeats nothing that it has marked. After one that dies, the next owner starts at its last
/// checkpoint.
///
/// ```no_run
/// # use futures::TryStreamExt;
/// # use tercet_client::{Client, Partition, ProcessorOptions, Received, Result};
/// async fn bill(mut orders: Partition) -> Result<()> {
///     while let Some(received) = orders.try_next().await? {
///         if let Received::Data(order) = received {
///             println!("{:?}", order.event.body());
///         }
///         orders.mark();
///     }
///     Ok(())
/// }
///
/// # async fn example(client: Client) -> Result<()> {
/// let processor = client.processor("orders", "billing", ProcessorOptions::default()).await?;
/// processor.run(bill, tokio::signal::ctrl_c()).await
/// # }
/// ```
#[derive(Debug)]
pub struct Processor(Arc<Setup>);

/// What the parts of a processor share.
#[derive(Debug)]
struct Setup {
    client: Client,
    hub: Hub,
    group: String,
    options: ProcessorOptions,
    /// That of the options.
    zone: Option<Arc<str>>,
}

impl Client {
    /// A processor for an existing consumer group of `hub`. It joins when it is run.
    pub async fn processor(
        &self,
        hub: &str,
        group: &str,
        options: ProcessorOptions,
    ) -> Result<Processor> {
        let zone = self.router.zone(options.zone.as_deref())?;
        let (client, hub, group) = (self.clone(), self.hub(hub).await?, group.to_owned());
        Ok(Processor(Arc::new(Setup { client, hub, group, options, zone })))
    }
}

impl Processor {
    /// The hub, as it was when the processor was made.
    pub fn hub(&self) -> &Hub {
        &self.0.hub
    }

    /// Joins the group, and spawns `handler` for each partition that comes this way, until `stop`
    /// resolves. Then ends every [`Partition`], waits for the handlers, checkpoints their marks,
    /// and leaves the group, so that the other members take over at once.
    ///
    /// A handler that fails, or returns before its partition has ended, stops the processor in the
    /// same way, and the first error is returned. The exception is a handler whose
    /// [checkpoint](Partition::checkpoint) was refused: it has only lost its partition.
    ///
    /// A partition never has two handlers at once in one processor. A processor that was silent for
    /// too long joins again by itself. Dropping this future aborts the handlers.
    pub async fn run<F, E>(
        self,
        mut handler: impl FnMut(Partition) -> F,
        stop: impl Future,
    ) -> Result<(), E>
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let stopping = CancellationToken::new();
        let _stop_if_dropped = stopping.drop_guard_ref();
        let mut tenures = member::spawn(self.0.clone(), stopping.clone())?;
        let reads = self.0.client.reconnected(PARTITION_WINDOW_BYTES);
        let (mut stop, mut handlers) = (pin!(stop.map(drop)), JoinSet::new());
        let (mut outcome, mut is_member) = (Ok(()), true);
        while is_member || !handlers.is_empty() {
            let step = tokio::select! {
                () = &mut stop, if !stopping.is_cancelled() => {
                    stopping.cancel();
                    Ok(())
                }
                Some(ended) = handlers.join_next() => {
                    ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
                }
                tenure = tenures.recv(), if is_member => {
                    is_member = tenure.is_some();
                    tenure.transpose().map_err(E::from).map(|tenure| {
                        let Some(tenure) = tenure.map(Arc::new) else { return };
                        let handling = handler(Partition::new(tenure.clone(), reads.clone()));
                        handlers.spawn(supervise(handling, tenure, stopping.clone()));
                    })
                }
            };
            outcome = outcome.and(step);
        }
        outcome
    }
}

/// Runs a handler, checkpoints its marks, and stops the processor if its end calls for that.
async fn supervise<E: From<Error>>(
    handling: impl Future<Output = Result<(), E>>,
    tenure: Arc<Tenure>,
    stopping: CancellationToken,
) -> Result<(), E> {
    let handled = CancellationToken::new();
    let handling = handling.map(|outcome| {
        let outcome = if tenure.handler_was_refused() { Ok(()) } else { outcome };
        if outcome.is_err() || !tenure.is_over() {
            stopping.cancel();
        }
        handled.cancel();
        outcome
    });
    let saving = tenure.save_marks_until(&handled).map(|outcome| match outcome {
        Err(error) if error.kind() != ErrorKind::NotOwner => {
            stopping.cancel();
            Err(error.into())
        }
        _ => Ok(()),
    });
    let (handled, saved) = tokio::join!(handling, saving);
    handled.and(saved)
}
