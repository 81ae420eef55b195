//! Finds the offset at a partition's start, at its end, or at a time.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::ListOffsetsTopic;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use tercet_broker::Requester;
use tercet_model::{HubName, Offset, Result, Timestamp};

use crate::requests::Call;
use crate::{Hangup, codes, partition_id};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const NO_TIMESTAMP: i64 = -1;

pub(crate) async fn list_offsets(
    call: &Call,
    request: ListOffsetsRequest,
) -> Result<ListOffsetsResponse, Hangup> {
    let mut response = ListOffsetsResponse::default();
    for topic in request.topics {
        let (found, mut partitions) = (find(&call.requester, &topic).await, Vec::new());
        for (place, wanted) in topic.partitions.iter().enumerate() {
            let partition = ListOffsetsPartitionResponse::default()
                .with_partition_index(wanted.partition_index);
            partitions.push(match found.as_ref().and_then(|found| found[place].as_ref()) {
                // Such as that of the greatest timestamp, which librdkafka asks for in any version.
                _ if wanted.timestamp < EARLIEST => {
                    partition.with_error_code(ResponseError::UnsupportedVersion.code())
                }
                Ok(&Some((offset, time))) => {
                    partition.with_offset(offset.cast_signed()).with_timestamp(time)
                }
                Ok(None) => partition,
                Err(error) => partition.with_error_code(codes::of_read(error).code()),
            });
        }
        response.topics.push(
            ListOffsetsTopicResponse::default().with_name(topic.name).with_partitions(partitions),
        );
    }
    Ok(response)
}

async fn find(
    requester: &Requester,
    topic: &ListOffsetsTopic,
) -> Result<Vec<Result<Option<(Offset, i64)>>>> {
    let (hub, mut found) = (topic.name.parse::<HubName>()?, Vec::new());
    let ids: Vec<_> = topic.partitions.iter().map(|it| partition_id(it.partition_index)).collect();
    let retained = requester.retained(hub.clone(), ids.clone()).await?;
    for ((wanted, id), offsets) in topic.partitions.iter().zip(ids).zip(retained) {
        found.push(match (offsets, wanted.timestamp) {
            (Err(error), _) => Err(error),
            (Ok(_), time @ 0..) => {
                requester.event_at(hub.clone(), id, Timestamp(time.cast_unsigned())).await
            }
            (Ok(offsets), LATEST) => Ok(Some((offsets.end, NO_TIMESTAMP))),
            (Ok(offsets), _) => Ok(Some((offsets.start, NO_TIMESTAMP))),
        });
    }
    Ok(found)
}
