//! Stores batches as they arrive. Every `acks` waits for the same majority; with 0, nobody is told.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::PartitionProduceData;
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{
    InitProducerIdRequest, InitProducerIdResponse, ProduceRequest, ProduceResponse, ProducerId,
    TopicName,
};
use parking_lot::Mutex;
use tercet_broker::kafka::KAFKA_SEQUENCES;
use tercet_broker::{Batch, Encoding};
use tercet_kafka_records::Header;
use tercet_model::limits::REQUEST_TIMEOUT;
use tercet_model::{Error, ErrorKind, HubName, PartitionId, ProducerSequence, Receipt, Result};
use tokio::time::{Instant, sleep};

use crate::connection::Pending;
use crate::requests::Call;
use crate::{Hangup, codes, partition_id, text};

/// No code says "unsupported" and also stops every client. This one does stop them, and makes them show
/// the message.
pub(crate) const NO_TRANSACTIONS: (ResponseError, &str) = (
    ResponseError::ClusterAuthorizationFailed,
    "Tercet does not support Kafka transactions; remove transactional.id",
);
const MAX_UNCONFIRMED: usize = 4096;
/// Of one request. Each may wait to be decompressed, in a line that all connections share.
const SUBMITTED_AT_ONCE: usize = 4;

/// An id needs no record, since each partition learns of a producer from its first batch.
pub(crate) async fn init_producer_id(
    _: &Call,
    request: InitProducerIdRequest,
) -> Result<InitProducerIdResponse, Hangup> {
    let response = InitProducerIdResponse::default();
    Ok(match request.transactional_id {
        Some(_) => response.with_error_code(NO_TRANSACTIONS.0.code()).with_producer_epoch(-1),
        None => response.with_producer_id(ProducerId(rand::random_range(0..i64::MAX))),
    })
}

/// One idempotent producer's batches to one partition.
type Stream = (u64, String, PartitionId);

/// For each stream on a connection, its first batch that is not known to be stored.
#[derive(Default)]
pub(crate) struct Producers(Mutex<HashMap<Stream, u64>>);

impl Producers {
    /// Returns once the batches are on their way, ahead of those of any later request.
    pub(crate) async fn produce(self: Arc<Self>, mut call: Call) -> Result<Pending, Hangup> {
        let ProduceRequest { acks, topic_data, .. } = call.request.decode()?;
        let (names, mut submissions) =
            (topic_data.iter().map(|it| it.name.clone()).collect(), Vec::new());
        let until = Instant::now() + REQUEST_TIMEOUT;
        for (topic, data) in topic_data.into_iter().enumerate() {
            for partition in data.partition_data {
                let place = (topic, partition.index);
                let submission =
                    Arc::clone(&self).submit(&call, data.name.clone(), partition, until);
                submissions.push(submission.map(move |submitted| (place, submitted)));
            }
        }
        let submitted: Vec<_> =
            stream::iter(submissions).buffered(SUBMITTED_AT_ONCE).collect().await;
        Ok(Box::pin(async move {
            let mut outcomes = Vec::new();
            for (place, submitted) in submitted {
                outcomes.push((place, async { submitted?.await }.await));
            }
            if acks != 0 {
                return call.request.answer(&response(names, outcomes)).map(Some);
            }
            // Losing its connection is the only way in which such a producer learns of a failure.
            outcomes.into_iter().try_for_each(|(_, outcome)| outcome.map(drop))?;
            Ok(None)
        }))
    }

    async fn submit(
        self: Arc<Self>,
        Call { requester, request, .. }: &Call,
        topic: TopicName,
        PartitionProduceData { index, records, .. }: PartitionProduceData,
        until: Instant,
    ) -> Result<impl Future<Output = Result<Receipt>> + use<>> {
        let (hub, partition, mut bytes) =
            (topic.parse::<HubName>()?, partition_id(index), records.unwrap_or_default());
        if bytes.len() < request.len / 2 {
            // The log's cache would keep the whole request, and count only the batch.
            bytes = Bytes::copy_from_slice(&bytes);
        }
        let numbered = self.number(&Header::read(&bytes)?, &hub, partition)?;
        if Instant::now() >= until {
            return Err(Error::new(ErrorKind::Busy, "the batches before this one took too long"));
        }
        let producer = numbered.as_ref().map(|it| it.1);
        let outcome = loop {
            let (hub, partition, bytes) = (hub.clone().into(), Some(partition), bytes.clone());
            let batch = Batch {
                hub,
                partition,
                producer,
                publisher: None,
                encoding: Encoding::Kafka,
                bytes,
            };
            match requester.clone().submit(batch).await {
                // Kafka slows a producer down by not reading from it.
                Err(error) if error.kind() == ErrorKind::Throttled && Instant::now() < until => {
                    sleep(error.retry_after().unwrap_or_default().min(REQUEST_TIMEOUT)).await;
                }
                submitted => break submitted?,
            }
        };
        Ok(async move {
            let (receipt, _) = outcome.await?;
            numbered.inspect(|(stream, _)| _ = self.0.lock().remove(stream));
            Ok(receipt)
        })
    }

    /// A batch names its predecessor only if that may have been lost. So a producer carries on in a
    /// partition that has forgotten it.
    fn number(
        &self,
        header: &Header,
        hub: &HubName,
        partition: PartitionId,
    ) -> Result<Option<(Stream, ProducerSequence)>> {
        let Ok(id) = u64::try_from(header.producer_id) else { return Ok(None) };
        let first = u64::try_from(header.base_sequence).map_err(|_| {
            Error::new(
                ErrorKind::MalformedBatch,
                "the batch has a producer, and no sequence number",
            )
        })?;
        // A new epoch starts again from 0, as a new producer does.
        let producer = id.rotate_left(16) ^ u64::from(header.producer_epoch.cast_unsigned());
        let sequence = (first + u64::from(header.last_position)) % KAFKA_SEQUENCES;
        let (stream, mut unconfirmed) = ((producer, hub.folded(), partition), self.0.lock());
        let is_first = unconfirmed.len() < MAX_UNCONFIRMED
            && *unconfirmed.entry(stream.clone()).or_insert(sequence) == sequence;
        let previous = first.checked_sub(1).filter(|_| !is_first);
        Ok(Some((stream, ProducerSequence { producer, sequence, previous })))
    }
}

/// Each outcome comes with the place of its topic among the `names`, and its partition.
fn response(
    names: Vec<TopicName>,
    outcomes: Vec<((usize, i32), Result<Receipt>)>,
) -> ProduceResponse {
    let mut topics: Vec<_> =
        names.into_iter().map(|name| TopicProduceResponse::default().with_name(name)).collect();
    for ((topic, index), outcome) in outcomes {
        let (topic, partition) =
            (&mut topics[topic], PartitionProduceResponse::default().with_index(index));
        topic.partition_responses.push(match outcome {
            Ok(receipt) => partition.with_base_offset(receipt.first_offset.cast_signed()),
            Err(error) => {
                let is_batch_invalid = error.kind() == ErrorKind::InvalidArgument
                    && topic.name.parse::<HubName>().is_ok();
                let code = if is_batch_invalid {
                    ResponseError::InvalidRecord
                } else {
                    codes::of_partition(&error)
                };
                partition
                    .with_base_offset(-1)
                    .with_error_code(code.code())
                    .with_error_message(Some(text(error)))
            }
        });
    }
    ProduceResponse::default().with_responses(topics)
}
