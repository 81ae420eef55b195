//! Having the cluster move dead letters back.

use std::time::Duration;

use tercet_model::{RedriveProgress, Result, Sql};
use tercet_proto::v1;

use super::Inbox;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Which dead letters to move, and how fast. By default: all, as fast as can be.
#[derive(Clone, Debug, Default)]
pub struct RedriveOptions {
    /// Only those for which this condition is true.
    pub filter: Option<Sql>,
    /// No more than this many a second.
    pub messages_per_second: Option<u32>,
}

impl Inbox {
    /// Has the present dead letters moved to the end of their own queue or subscription, each once,
    /// with new numbers and no failures. It goes on without this client. The inbox of the
    /// [transfer dead letters](Self::transfer_dead_letters) moves those instead.
    ///
    /// Fails with [`AlreadyExists`](crate::ErrorKind::AlreadyExists) while another redrive runs.
    pub async fn start_redrive(&self, options: RedriveOptions) -> Result<()> {
        let request = v1::StartRedriveRequest {
            source: self.source(),
            filter: options.filter.map(Into::into),
            messages_per_second: options.messages_per_second,
            request_id: Some(rand::random()),
        };
        let started = self
            .client()
            .write(request, async |node, request| node.entities().start_redrive(request).await);
        started.await.map(drop)
    }

    /// Ends the redrive, if one runs. What it has moved stays moved.
    pub async fn stop_redrive(&self) -> Result<()> {
        let request = v1::StopRedriveRequest { path: Some(self.entity().path.clone().into()) };
        let stopped = self
            .client()
            .write(request, async |node, request| node.entities().stop_redrive(request).await);
        stopped.await.map(drop)
    }

    /// Waits until no redrive runs, and returns what the latest one did.
    pub async fn wait_for_redrive(&self) -> Result<RedriveProgress> {
        loop {
            let progress = self.client().counts(self.entity()).await?.redrive.unwrap_or_default();
            if !progress.is_running {
                return Ok(progress);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
