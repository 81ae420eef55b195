//! Running a handler for each message, with its lock kept and its settlement made.
//!
//! Each handler is a task of its own, so one that panics or blocks stops no renewal.

mod sessions;

use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tercet_model::{Error, Result, SubQueue, Timestamp};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{Client, Inbox, ReceiveOptions, ReceivedMessage, Settling};

/// Keeps a cluster that answers late from being asked without a pause.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_millis(50);

/// How [`Inbox::process`] behaves.
#[derive(Clone, Copy, Debug)]
pub struct HandlerOptions {
    /// How many handlers run at once; with sessions, each in a session of its own. Default: 16.
    pub concurrency: usize,
    /// As [`ReceiveOptions::prefetch`]; with sessions, for each. Default: 32.
    pub prefetch: u32,
    /// A handler that takes longer is cancelled, and has failed. Default: 1 hour.
    pub timeout: Duration,
    /// How long to keep a session that has no further message. Default: not at all.
    pub session_linger: Duration,
}

impl Default for HandlerOptions {
    fn default() -> Self {
        Self {
            concurrency: 16,
            prefetch: ReceiveOptions::default().prefetch,
            timeout: Duration::from_hours(1),
            session_linger: Duration::ZERO,
        }
    }
}

impl Inbox {
    /// Runs `handler` for each message, and renews its lock meanwhile. The message is completed if
    /// the handler succeeds without having settled it, and abandoned if it fails or panics.
    ///
    /// With sessions, each session's messages are handled in order, and each is settled before the
    /// next begins. A session is given up when it is empty, when a handler fails, and after 1,000
    /// messages, so that others have their turn.
    ///
    /// When `stop` resolves, or receiving fails for good, it releases what is prefetched, and waits
    /// for the handlers and their settlements. Dropping this future cancels the handlers.
    ///
    /// ```no_run
    /// # use std::sync::Arc;
    /// # use tercet_client::{Client, HandlerOptions, ReceivedMessage};
    /// async fn print(job: Arc<ReceivedMessage>) -> Result<(), std::str::Utf8Error> {
    ///     println!("{}", str::from_utf8(&job.message.body)?);
    ///     Ok(())
    /// }
    ///
    /// # async fn example(client: Client) -> tercet_client::Result<()> {
    /// let jobs = client.inbox("jobs").await?;
    /// jobs.process(HandlerOptions::default(), print, tokio::signal::ctrl_c()).await
    /// # }
    /// ```
    pub async fn process<F, E>(
        &self,
        options: HandlerOptions,
        handler: impl Fn(Arc<ReceivedMessage>) -> F + Send + Sync + 'static,
        stop: impl Future,
    ) -> Result<()>
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display,
    {
        if options.concurrency == 0 {
            return Err(Error::invalid("the concurrency is 1 or more"));
        }
        let handler = Arc::new(handler);
        let spawn = Box::new(move |message| {
            let handler = handler.clone();
            tokio::spawn(async move { handler(message).await.map_err(|error| error.to_string()) })
        });
        let work = Work { inbox: self.clone(), options, spawn };
        if self.entity().settings.sessions && self.sub_queue() == SubQueue::Main {
            sessions::process(work, stop.map(drop)).await
        } else {
            work.process_messages(stop.map(drop)).await
        }
    }
}

type Handling = tokio::task::JoinHandle<Result<(), String>>;

struct Work {
    inbox: Inbox,
    options: HandlerOptions,
    spawn: Box<dyn Fn(Arc<ReceivedMessage>) -> Handling + Send + Sync>,
}

impl Work {
    async fn process_messages(&self, stop: impl Future<Output = ()>) -> Result<()> {
        let options = ReceiveOptions { prefetch: self.options.prefetch, ..Default::default() };
        let mut receiver = self.inbox.receiver(options).await?;
        let (mut stop, mut outcome) = (pin!(stop), Ok(()));
        let (mut running, mut settling) = (FuturesUnordered::new(), FuturesUnordered::new());
        while outcome.is_ok() {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(()) = settling.next() => {}
                Some(settlement) = running.next() => settling.push(report(settlement)),
                Some(message) = receiver.next(), if running.len() < self.options.concurrency => {
                    outcome = message.map(|message| running.push(self.handle_locked(message)));
                }
            }
        }
        let finishing = running.for_each_concurrent(None, report);
        let (closed, ..) = tokio::join!(receiver.close(), finishing, settling.count());
        outcome.and(closed.map(drop))
    }

    async fn handle_locked(&self, message: ReceivedMessage) -> Option<Settling> {
        let (client, until) = (self.inbox.client(), message.until.unwrap_or_default());
        let token = message.token()?;
        keep_locked(client, until, || self.inbox.renew(token), self.handle(message)).await.1
    }

    /// Says whether the handler succeeded, and returns the settlement that was left to make.
    async fn handle(&self, mut message: ReceivedMessage) -> (bool, Option<Settling>) {
        let is_settled = message.witness.is_settled.insert(Arc::default()).clone();
        let message = Arc::new(message);
        let handling = AbortOnDropHandle::new((self.spawn)(message.clone()));
        let cause = match timeout(self.options.timeout, handling).await {
            Ok(Ok(Ok(()))) => {
                return (true, (!is_settled.load(Relaxed)).then(|| message.complete()));
            }
            Ok(Ok(Err(error))) => error,
            Ok(Err(panic)) => panic.to_string(),
            Err(_) => format!("it took more than {:?}", self.options.timeout),
        };
        tracing::warn!(number = message.sequence_number, ?cause, "a handler failed");
        // Even if the handler has tried to settle it, for that may be what failed.
        (false, Some(message.abandon()))
    }
}

/// Renews a lock whenever half of it has passed, for as long as `work` takes and the lock holds.
async fn keep_locked<T, Renewal: Future<Output = Result<Timestamp>>>(
    client: &Client,
    mut until: Timestamp,
    renew: impl Fn() -> Renewal,
    work: impl Future<Output = T>,
) -> T {
    let renewing = async {
        loop {
            sleep((until.since(client.now()) / 2).max(MIN_RENEWAL_INTERVAL)).await;
            // Boxed, or every message would carry a whole call around in its future.
            match Box::pin(renew()).await {
                Ok(renewed) => until = renewed,
                Err(error) if error.kind().is_transient() => {}
                Err(error) => break tracing::debug!(%error, "a lock is no longer renewed"),
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        outcome = work => outcome,
        never = renewing => never,
    }
}

/// A message whose settlement fails is delivered again, so the work goes on.
async fn report(settlement: Option<Settling>) {
    if let Some(settlement) = settlement
        && let Err(error) = settlement.await
    {
        tracing::warn!(%error, "could not settle a message");
    }
}
