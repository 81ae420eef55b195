//! What the benchmarks of Tercet alone are made of. Every body comes from a ledger, and one that
//! comes back changed or twice fails the run.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use tercet_client::{Client, Counts, Inbox, Message, ReceivedMessage, Settings, Settling};
use tercet_workloads::{Ledger, QueueReceiver, SettlingReceiver};

use crate::figures::alone;
use crate::servers::Servers;
use crate::table::{Cpu, Row};
use crate::tercet::TercetCluster;

pub(super) const BODY_BYTES: usize = 1024;
const RECEIVERS: u64 = 4;

/// A new cluster, and the messages that are sent to it.
pub(super) struct Stage {
    pub(super) cluster: TercetCluster,
    pub(super) ledger: Ledger,
}

impl Stage {
    pub(super) async fn new(cluster: TercetCluster) -> Self {
        cluster.settle().await;
        Self { cluster, ledger: Ledger::new(BODY_BYTES) }
    }

    pub(super) fn client(&self) -> &Client {
        self.cluster.client()
    }

    pub(super) async fn queue(&self, name: &str, settings: Settings) -> Result<Inbox> {
        self.client().create_queue(name, settings).await?;
        Ok(self.client().inbox(name).await?)
    }

    /// Sends `count` messages as fast as it can. `dress` is given each with its place among them.
    pub(super) async fn send_with(
        &self,
        entity: &str,
        count: u64,
        dress: impl Fn(Message, u64) -> Message,
    ) -> Result<()> {
        let sender = self.client().buffered_sender(entity).await?;
        for place in 0..count {
            sender.send(&dress(Message::new(self.ledger.issue()), place)).await?;
        }
        Ok(sender.flush().await?)
    }

    pub(super) async fn send(&self, entity: &str, count: u64) -> Result<()> {
        self.send_with(entity, count, |message, _| message).await
    }

    /// Has competing receivers take `count` messages in equal shares, and `settle` each.
    pub(super) async fn receive_with(
        &self,
        inbox: &Inbox,
        count: u64,
        settle: impl Fn(&ReceivedMessage) -> Result<Settling>,
    ) -> Result<()> {
        let shares = (0..RECEIVERS).map(|receiver| (count + receiver) / RECEIVERS);
        try_join_all(shares.map(|share| receive(inbox, share, &settle))).await.map(drop)
    }

    pub(super) async fn receive(&self, inbox: &Inbox, count: u64) -> Result<()> {
        self.receive_with(inbox, count, |message| self.complete(message)).await
    }

    pub(super) fn complete(&self, message: &ReceivedMessage) -> Result<Settling> {
        self.ledger.redeem(&message.message.body)?;
        Ok(message.complete())
    }

    /// Fails unless every body has come back, and the entity stores none.
    pub(super) async fn require_all_back(&self, entity: &str) -> Result<()> {
        let missing = self.ledger.outstanding();
        ensure!(missing == 0, "{missing} messages never came back");
        self.require_empty(entity).await
    }

    pub(super) async fn require_empty(&self, entity: &str) -> Result<()> {
        let counts = self.client().counts(entity).await?;
        ensure!(counts == Counts::default(), "{entity} should be empty, but has {counts:?}");
        Ok(())
    }

    /// The rate at which `work` does `count` things, with the CPU time that the nodes take.
    pub(super) async fn rate(
        &self,
        name: &str,
        count: u64,
        work: impl Future<Output = Result<()>>,
    ) -> Result<Row> {
        let (began, cpu_before) = (Instant::now(), self.cluster.cpu_seconds()?);
        work.await?;
        let (elapsed, seconds) = (began.elapsed(), self.cluster.cpu_seconds()? - cpu_before);
        let rate = count as f64 / elapsed.as_secs_f64();
        let cpu = Cpu { seconds, seconds_per_event: seconds / count as f64 };
        eprintln!("{name}, Tercet: {rate:.0} ({count} in {elapsed:.1?}); CPU: servers {cpu}");
        Ok(Row { tercet_cpu: Some(cpu), ..alone(name, rate, None) })
    }
}

/// Has one receiver take `count` messages, and `settle` each.
pub(super) async fn receive(
    inbox: &Inbox,
    count: u64,
    settle: impl Fn(&ReceivedMessage) -> Result<Settling>,
) -> Result<()> {
    let mut receiver = SettlingReceiver::open(inbox, Some(count)).await?;
    for _ in 0..count {
        receiver.take_with(&settle).await?;
    }
    receiver.close().await
}
