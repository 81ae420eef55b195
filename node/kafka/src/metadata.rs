//! Tells clients the nodes, and the leader of each partition.

use anyhow::anyhow;
use itertools::Itertools;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{
    DescribeClusterRequest, DescribeClusterResponse, MetadataRequest, MetadataResponse, TopicName,
};
use kafka_protocol::protocol::StrBytes;
use tercet_broker::Member;
use tercet_broker::kafka::{Layout, Replicas};
use tercet_model::{Hub, NodeId, Result, shard_of};

use crate::requests::Call;
use crate::{Hangup, broker_id, codes, text};

/// In one answer, which then takes about 4 MB.
const MAX_PARTITIONS: u32 = 100_000;

pub(crate) async fn metadata(
    call: &Call,
    request: MetadataRequest,
) -> Result<MetadataResponse, Hangup> {
    let layout = layout(call)?;
    // The first version has no null, and asks for all by naming none.
    let topics = match request.topics.filter(|named| !named.is_empty() || call.request.version > 0)
    {
        Some(named) => {
            let named = named.into_iter().filter_map(|topic| topic.name);
            let named: Vec<_> = named.unique_by(|name| name.to_ascii_lowercase()).collect();
            let names: Vec<_> = named.iter().map(|name| name.parse()).collect();
            let hubs = call.requester.named_hubs(&names).await;
            if hubs.iter().flatten().map(|hub| hub.partition_count).sum::<u32>() > MAX_PARTITIONS {
                return Err(anyhow!("the topics have more than {MAX_PARTITIONS} partitions"));
            }
            named.into_iter().zip(hubs).map(|(name, hub)| topic(&layout, name, hub)).collect()
        }
        None => {
            let hubs = call.requester.visible_hubs(MAX_PARTITIONS).await?.into_iter();
            hubs.map(|hub| topic(&layout, text(&hub.name).into(), Ok(hub))).collect()
        }
    };
    let broker = |node: &Member| {
        let ((host, port), broker) = (address(node), MetadataResponseBroker::default());
        broker
            .with_node_id(broker_id(node.id))
            .with_host(host)
            .with_port(port)
            .with_rack(Some(text(&node.zone)))
    };
    Ok(MetadataResponse::default()
        .with_brokers(layout.nodes.iter().map(broker).collect())
        .with_cluster_id(Some(text(&layout.cluster)))
        .with_controller_id(broker_id(layout.this_node))
        .with_topics(topics))
}

pub(crate) async fn describe_cluster(
    call: &Call,
    _: DescribeClusterRequest,
) -> Result<DescribeClusterResponse, Hangup> {
    let layout = layout(call)?;
    let broker = |node: &Member| {
        let ((host, port), broker) = (address(node), DescribeClusterBroker::default());
        broker
            .with_broker_id(broker_id(node.id))
            .with_host(host)
            .with_port(port)
            .with_rack(Some(text(&node.zone)))
    };
    Ok(DescribeClusterResponse::default()
        .with_brokers(layout.nodes.iter().map(broker).collect())
        .with_cluster_id(text(&layout.cluster))
        .with_controller_id(broker_id(layout.this_node)))
}

/// A node that is cut off would name only itself, and so keep its clients from the others.
pub(crate) fn layout(Call { requester, .. }: &Call) -> Result<Layout, Hangup> {
    requester
        .is_in_touch()
        .then(|| requester.layout())
        .ok_or_else(|| anyhow!("the node is cut off from the others"))
}

pub(crate) fn address(node: &Member) -> (StrBytes, i32) {
    let (host, port) =
        node.kafka_address.as_deref().and_then(|it| it.rsplit_once(':')).unwrap_or_default();
    (text(host.trim_matches(['[', ']'])), port.parse().unwrap_or(-1))
}

fn topic(layout: &Layout, name: TopicName, hub: Result<Hub>) -> MetadataResponseTopic {
    let topic = MetadataResponseTopic::default().with_name(Some(name));
    let hub = match hub {
        Ok(hub) => hub,
        Err(error) if error.kind().is_transient() => {
            return topic.with_error_code(ResponseError::LeaderNotAvailable.code());
        }
        Err(error) => return topic.with_error_code(codes::of_partition(&error).code()),
    };
    let ids = |nodes: Vec<NodeId>| nodes.into_iter().map(broker_id).collect();
    let partition = |id| {
        let Replicas { leader, voters, reachable } = layout.replicas(shard_of(&hub.shards, id));
        let offline = voters.iter().copied().filter(|voter| !reachable.contains(voter)).collect();
        MetadataResponsePartition::default()
            .with_partition_index(id as i32)
            .with_leader_id(broker_id(leader))
            .with_replica_nodes(ids(voters))
            .with_isr_nodes(ids(reachable))
            .with_offline_replicas(ids(offline))
    };
    topic.with_partitions((0..hub.partition_count).map(partition).collect())
}
