//! An operation that has been allowed: it is timed, audited, and ended when the right lapses.

use std::pin::pin;
use std::time::Duration;

use async_stream::stream;
use futures::{Stream, StreamExt};
use tercet_engine::Effect;
use tercet_model::{Error, ErrorKind, Result};
use tokio::time::{Instant, sleep};

use super::{Operation, Resource};
use crate::Requester;

/// An issuer's withdrawal of a key wakes nobody.
const MAX_UNCHECKED: Duration = Duration::from_secs(30);
const MIN_UNCHECKED: Duration = Duration::from_millis(100);

pub(crate) struct Call {
    pub requester: Requester,
    operation: Operation,
    resource: Resource,
    pub began: Instant,
    /// What the audit log has yet to be told: who, and any detail.
    unrecorded: Option<(String, String)>,
}

impl Requester {
    /// Fails unless the caller may do this.
    pub(crate) fn begin(&self, operation: Operation, resource: Resource) -> Result<Call> {
        let who = |grant: &super::Grant| operation.is_audited().then(|| grant.holder());
        let allowed = self.standing(operation, &resource, who);
        let (who, _) =
            allowed.inspect_err(|error| self.note_refusal(operation, &resource, error))?;
        let unrecorded = who.map(|who| (who, String::new()));
        Ok(Call { requester: self.clone(), operation, resource, began: Instant::now(), unrecorded })
    }
}

impl Call {
    /// Says more in the audit log than the resource does.
    pub(crate) fn about(mut self, detail: impl ToString) -> Self {
        self.unrecorded.iter_mut().for_each(|(_, known)| *known = detail.to_string());
        self
    }

    pub(crate) async fn run<T>(mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.end(work.await)
    }

    pub(crate) fn end<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let (meters, name) = (&self.requester.broker.meters, self.operation.name());
        match &outcome {
            Ok(_) => meters.time(name, self.began.elapsed()),
            // Only a publisher is refused after it has begun, other than by a check that notes it.
            Err(error) if self.operation == Operation::Produce && is_refusal(error) => {
                self.requester.note_refusal(self.operation, &self.resource, error);
            }
            Err(error) => meters.count_failure(name, error),
        }
        self.record(outcome.as_ref().map_or_else(Error::message, |_| "done"));
        outcome
    }

    fn record(&mut self, outcome: &str) {
        if let Some((who, detail)) = self.unrecorded.take() {
            self.requester.attempt(&who, self.operation, &self.resource).changed(&detail, outcome);
        }
    }

    /// The `items`, until the caller may no longer have them.
    pub(crate) fn guard<T, Items: Stream<Item = Result<T>>>(
        self,
        items: Items,
    ) -> impl Stream<Item = Result<T>> + use<T, Items> {
        stream! {
            let (mut items, mut lapse) = (pin!(items), pin!(self.lapse()));
            loop {
                tokio::select! {
                    biased;
                    lapsed = &mut lapse => break yield Err(lapsed),
                    item = items.next() => match item {
                        Some(item) => yield item,
                        None => break,
                    },
                }
            }
        }
    }

    /// Why the caller may no longer do this, once that is so.
    pub(crate) async fn lapse(&self) -> Error {
        let Self { requester, operation, resource, .. } = self;
        let mut policies = requester.broker.cluster.catalog().watch(Effect::AccessChanged);
        let mut grants = requester.caller.grants.subscribe();
        loop {
            let left = match requester.standing(*operation, resource, |_| ()) {
                Ok(((), left)) => left,
                Err(error) if error.kind().is_transient() => Duration::from_secs(1),
                Err(lapsed) => {
                    requester.note_refusal(*operation, resource, &lapsed);
                    return lapsed;
                }
            };
            tokio::select! {
                _ = policies.changed() => {}
                _ = grants.changed() => {}
                () = sleep(left.clamp(MIN_UNCHECKED, MAX_UNCHECKED)) => {}
            }
        }
    }
}

fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::PublisherRevoked | ErrorKind::PermissionDenied)
}

impl Drop for Call {
    fn drop(&mut self) {
        self.record("unknown: the caller went away");
    }
}
