//! Reads what consumers say to each other. Other kinds of member, such as Kafka Connect's, stay opaque.

use bytes::Bytes;
use itertools::Itertools;
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, JoinGroupRequest,
};
use kafka_protocol::protocol::Decodable;
use tercet_broker::kafka::Allotment;
use tercet_model::HubName;

use crate::{partition_id, wire};

const CONSUMER: &str = "consumer";

/// The hubs that a member subscribes to, if it is a consumer.
pub(super) fn subscription(request: &JoinGroupRequest) -> Vec<HubName> {
    let protocols = request.protocols.iter().filter(|_| request.protocol_type.as_str() == CONSUMER);
    let said =
        protocols.filter_map(|protocol| read::<ConsumerProtocolSubscription>(&protocol.metadata));
    said.flat_map(|said| said.topics)
        .sorted()
        .dedup()
        .filter_map(|topic| topic.parse().ok())
        .collect()
}

pub(super) fn allotment(encoded: &Bytes) -> Allotment {
    let topics = read::<ConsumerProtocolAssignment>(encoded)
        .into_iter()
        .flat_map(|it| it.assigned_partitions);
    let partitions = topics.filter_map(|topic| {
        Some((topic.topic.parse().ok()?, topic.partitions.into_iter().map(partition_id).collect()))
    });
    Allotment { encoded: encoded.to_vec(), partitions: partitions.collect() }
}

/// It starts with its version, and later versions only add to the end.
fn read<Said: Decodable>(said: &Bytes) -> Option<Said> {
    wire::decode(said.slice(said.len().min(size_of::<i16>())..), 0).ok()
}
