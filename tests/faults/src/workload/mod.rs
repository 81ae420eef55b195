//! The clients' side of a fault test. Each client plays every role, as an [`actor`].

mod actor;
mod members;
mod readers;
mod receivers;
mod senders;
mod sessions;
mod survey;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tercet_client::{Client, Result};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use self::actor::{Actor, Stage};
use crate::history::{ActorId, Fact, Recorder};
use crate::layout::Place;
use crate::{Bounds, History, check};

/// A retry deadline for each of three clients. The short ones see refusals and unknown outcomes.
pub const RETRY_DEADLINES: [Duration; 3] =
    [Duration::from_secs(60), Duration::from_secs(2), Duration::from_millis(300)];

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// What a [`Workload`] does, and how fast.
#[derive(Clone, Debug)]
pub struct Options {
    pub seed: u64,
    /// Begins the name of each entity.
    pub prefix: String,
    /// The mean pause after a producer's burst of a few batches. That after a sender's is four times
    /// as long. Keep it below a hundredth of [`Bounds::progress`].
    pub pace: Duration,
    /// One body in 32 has up to this many bytes, and the others up to 100. At most 300,000.
    pub largest_body: usize,
    pub capture: Option<CaptureFolder>,
    pub bounds: Bounds,
}

/// Where a hub's events are captured to. It is empty to begin with.
#[derive(Clone, Debug)]
pub struct CaptureFolder {
    /// As the nodes know it.
    pub target: String,
    /// As this process does.
    pub path: PathBuf,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: 0,
            prefix: "faults".to_owned(),
            pace: Duration::from_millis(200),
            largest_body: 8 << 10,
            capture: None,
            bounds: Bounds::default(),
        }
    }
}

/// Tasks that use a cluster, and record what they see. Dropping it stops them.
pub struct Workload {
    conductor: Actor,
    senders: JoinSet<()>,
    others: JoinSet<()>,
}

impl Workload {
    /// Creates the entities, and starts the tasks on the present runtime.
    ///
    /// Give it a client for each of [`RETRY_DEADLINES`]. The first also creates and reads back.
    pub async fn start(clients: &[Client], options: Options) -> Result<Self> {
        // Unoptimised, the client's calls are too large for a caller to carry on its stack.
        Box::pin(options.create_entities(&clients[0])).await?;
        let mut seeds = SmallRng::seed_from_u64(options.seed);
        let recorder = Recorder::new(options.bounds);
        let stage = Arc::new(Stage { options, recorder, ending: CancellationToken::new() });
        let mut actor = |role, index: usize| Actor {
            id: ActorId(role, index as u8),
            client: clients[index].clone(),
            stage: stage.clone(),
            rng: SmallRng::seed_from_u64(seeds.random()),
        };

        let (mut senders, mut others) = (JoinSet::new(), JoinSet::new());
        for index in 0..clients.len() {
            for place in Place::TARGETS {
                senders.spawn(actor("sender", index).keep_sending(place));
            }
            for place in Place::HUBS {
                others.spawn(actor("reader", index).keep_reading(place));
            }
            for place in [Place::Jobs, Place::Invoices, Place::News] {
                others.spawn(actor("receiver", index).keep_receiving(place));
            }
            others.spawn(actor("session holder", index).keep_holding_sessions());
            others.spawn(actor("member", index).keep_taking_part());
            others.spawn(actor("inspector", index).keep_reading_checkpoints());
        }
        Ok(Self { conductor: actor("conductor", 0), senders, others })
    }

    /// Writes a line into the history, such as which fault begins now.
    pub fn note(&self, text: impl Into<String>) {
        self.conductor.record(self.conductor.now(), [Fact::Note(text.into().into())]);
    }

    /// Holds the cluster to [`Bounds::progress`] from now on: for `at_least` this long, and until
    /// every part of the workload has moved. Returns `false` if one has not within the bound.
    pub async fn expect_progress(&self, at_least: Duration) -> bool {
        let Stage { recorder, options, .. } = &*self.conductor.stage;
        let calm = self.conductor.begin([Fact::Calm]);
        let start = recorder.now();
        sleep(at_least).await;
        let has_moved = || recorder.has_every_flow_moved_since(start);
        while !has_moved() && recorder.now() - start <= options.bounds.progress {
            sleep(POLL_INTERVAL).await;
        }
        recorder.end(calm, None);
        has_moved()
    }

    /// The history so far, for a test that cannot go on to [`finish`](Self::finish).
    pub fn history(&self) -> History {
        self.conductor.stage.recorder.with_history(History::clone)
    }

    /// Stops sending, lets everything be received, and reads back from every zone. Call it once the
    /// faults have healed.
    pub async fn finish(self) -> History {
        self.finish_through(&[]).await
    }

    /// Likewise, and looks into the queues through each of `pinned` too. A client asks the leader for
    /// that, unless all its connections lead to one node.
    pub async fn finish_through(mut self, pinned: &[Client]) -> History {
        let Stage { recorder, options, ending } = &*self.conductor.stage;
        ending.cancel();
        while let Some(ended) = self.senders.join_next().await {
            ended.expect("a sender ends by itself");
        }
        let deadline = Box::pin(self.conductor.drain()).await;

        // What is in an outbox is in no count, so only the checker can tell that nothing is.
        let mut pause = options.pace;
        loop {
            let surveys = Box::pin(self.conductor.survey(pinned)).await;
            let violations = recorder.with_history(check);
            let may_pass = violations.iter().all(|violation| violation.rule.may_pass());
            if violations.is_empty() || !may_pass || Instant::now() > deadline {
                break;
            }
            surveys.into_iter().for_each(|survey| recorder.retract(survey));
            sleep(pause).await;
            pause = (pause * 2).min(options.bounds.progress / 4);
        }
        if let Some(ended) = self.others.try_join_next() {
            panic!("a task of the workload has ended: {ended:?}");
        }
        self.history()
    }
}
