//! A hub at the end of a pipeline.

use std::sync::Arc;

use tercet_model::{Error, ErrorKind, Hub, Receipt};
use tercet_proto::v1::{ProduceRequest, ProduceResponse};
use tercet_proto::{from_timestamp, path};

use super::conditions::Conditions;
use crate::pipeline::{Outgoing, Target};

pub(super) struct HubTarget {
    pub hub: Hub,
    pub conditions: Arc<Conditions>,
}

impl Target for HubTarget {
    const PATH: &str = path::PRODUCE_STREAM;
    /// Each partition remembers its own batches, and the producer keeps to that.
    const WIDTH: usize = usize::MAX;

    type Request = ProduceRequest;
    type Response = ProduceResponse;
    type Receipt = Receipt;

    fn request(&self, Outgoing { partition, sequence, batch }: Outgoing) -> ProduceRequest {
        ProduceRequest {
            hub: self.hub.name.to_string(),
            hub_id: Some(self.hub.id.0),
            partition: Some(partition),
            producer: Some(sequence),
            batch,
        }
    }

    fn receipt(&self, response: ProduceResponse) -> Receipt {
        self.conditions.learn(response.partition_count, response.effective_units);
        Receipt {
            partition: response.partition,
            first_offset: response.first_offset,
            event_count: response.event_count,
            enqueued: from_timestamp(response.enqueue_time.unwrap_or_default()),
        }
    }

    fn stopped_by(failure: &Error) -> Error {
        Error::new(ErrorKind::OutOfSequence, format!("an earlier batch failed: {failure}"))
    }
}
