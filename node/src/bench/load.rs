//! The workloads of hubs and of queues, as one choice.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::PossibleValue;
use tercet_client::Client;
use tercet_workloads::{QueueCycle, Report, Trial, Workload};

#[derive(Clone, Copy)]
pub(super) enum Load {
    Hub(Workload),
    QueueCycle,
}

impl ValueEnum for Load {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Load>> = LazyLock::new(|| {
            let of_hubs = Workload::value_variants().iter().copied().map(Load::Hub);
            of_hubs.chain([Load::QueueCycle]).collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::Hub(workload) => workload.to_possible_value(),
            Self::QueueCycle => Some(PossibleValue::new("queue-cycle").help(
                "Send, lock and complete messages of 1,024 bytes, with 2 senders and 4 receivers",
            )),
        }
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("none is hidden").get_name())
    }
}

/// A load in a hub or queue of its own.
pub(super) enum AnyTrial<'a> {
    Hub(Trial<'a, Client>),
    Queue(QueueCycle<'a, Client>),
}

impl<'a> AnyTrial<'a> {
    pub(super) fn new(client: &'a Client, load: Load) -> Self {
        match load {
            Load::Hub(workload) => Self::Hub(Trial::new(client, workload)),
            Load::QueueCycle => Self::Queue(QueueCycle::new(client)),
        }
    }

    /// The noun of the commands that manage what it runs in, and that one's name.
    pub(super) fn entity(&self) -> (&'static str, String) {
        match self {
            Self::Hub(trial) => ("hub", trial.hub().into()),
            Self::Queue(cycle) => ("queue", cycle.queue().into()),
        }
    }

    pub(super) async fn prepare(&mut self) -> Result<()> {
        match self {
            Self::Hub(trial) => trial.prepare().await,
            Self::Queue(cycle) => cycle.prepare().await,
        }
    }

    pub(super) async fn measure(&mut self, duration: Duration) -> Result<Report> {
        match self {
            Self::Hub(trial) => trial.measure(duration).await,
            Self::Queue(cycle) => cycle.measure(duration).await,
        }
    }

    pub(super) async fn clean_up(&mut self) -> Result<()> {
        match self {
            Self::Hub(trial) => trial.clean_up().await,
            Self::Queue(cycle) => cycle.clean_up().await,
        }
    }
}
