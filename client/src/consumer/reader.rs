//! Reads one shard's partitions over a `Consume` stream, and opens another when it breaks.
//!
//! Any node serves reads, but the stream follows the leader: it has new events first, and a node
//! that is cut off from it has none. A reader with a zone follows that zone's replica instead.

use futures::future::BoxFuture;
use tercet_framing::Incoming;
use tercet_model::Result;
use tercet_proto::v1::ConsumeResponse;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::cursors::Cursors;
use crate::Client;
use crate::link::Link;
use crate::retry::{ATTEMPT_TIMEOUT, Retry, mid_stream, verdict};
use crate::router::Destination;

pub(crate) struct Reader {
    client: Client,
    destination: Destination,
    cursors: Cursors,
    stream: Option<OpenStream>,
}

struct OpenStream {
    link: Link,
    responses: Incoming<ConsumeResponse>,
    outdone: BoxFuture<'static, ()>,
    /// When the first response came.
    established: Option<Instant>,
}

impl Reader {
    pub(crate) fn new(client: Client, destination: Destination, cursors: Cursors) -> Self {
        Self { client, destination, cursors, stream: None }
    }

    /// Reads until every partition's start is known, and returns the responses that took.
    pub(super) async fn open(&mut self) -> Result<Vec<ConsumeResponse>> {
        let mut opening = Vec::new();
        while !self.cursors.all_open() {
            opening.push(self.next().await?);
        }
        Ok(opening)
    }

    /// Passes on the remaining responses, up to the first error.
    pub(super) async fn forward(mut self, consumer: mpsc::Sender<Result<ConsumeResponse>>) {
        while !self.cursors.all_finished() {
            let response = self.next().await;
            let failed = response.is_err();
            if consumer.send(response).await.is_err() || failed {
                return;
            }
        }
    }

    /// The next response that holds something new.
    pub(crate) async fn next(&mut self) -> Result<ConsumeResponse> {
        let mut retry = self.client.retry();
        let mut has_failed = false;
        loop {
            let failure = match self.receive(&retry).await {
                Ok(Some(response)) if self.cursors.advance(&response) => return Ok(response),
                Ok(Some(_)) => continue,
                Ok(None) => None,
                Err(failure) => Some(failure),
            };
            // Time spent waiting for events on a sound stream does not count against the deadline.
            let established = self.stream.take().and_then(|stream| stream.established);
            if established.is_some_and(|since| !has_failed || since.elapsed() > ATTEMPT_TIMEOUT) {
                retry.reset();
            }
            if let Some(failure) = failure {
                has_failed = true;
                retry.pause(failure).await.map_err(|last| verdict(&last, false))?;
            }
        }
    }

    /// The next response, or `None` if another node has become the better one.
    async fn receive(&mut self, retry: &Retry) -> Result<Option<ConsumeResponse>> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                let link = self.client.router.pick(self.destination.clone(), retry.detours());
                let mut outdone =
                    Box::pin(self.client.router.better_elsewhere(self.destination.clone(), &link));
                let opening =
                    link.within(retry.attempt_timeout(), link.consume(self.cursors.request()));
                let responses = tokio::select! {
                    opened = opening => opened?,
                    () = &mut outdone => return Ok(None),
                };
                self.stream.insert(OpenStream { link, responses, outdone, established: None })
            }
        };
        let OpenStream { link, responses, outdone, established } = stream;
        let response = async {
            if established.is_some() && self.cursors.all_open() {
                responses.message().await.map_err(|status| mid_stream(link.failure(&status)))
            } else {
                link.within(retry.attempt_timeout(), responses.message()).await
            }
        };
        let response = tokio::select! {
            biased;
            response = response => response?.ok_or_else(|| link.hang_up())?,
            () = outdone => return Ok(None),
        };
        established.get_or_insert_with(Instant::now);
        Ok(Some(response))
    }
}
