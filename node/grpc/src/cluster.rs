//! The `Cluster` service.

use tercet_broker::{
    CaptureFault, Member, NodeStatus, Problem, ReplicaState, ReplicaStatus, Requester, ShardKind,
    ShardStatus,
};
use tercet_model::{NodeId, Result};
use tercet_proto::v1::replica_status::State;
use tercet_proto::v1::shard_status::Kind;
use tercet_proto::v1::{self, cluster_server};
use tercet_proto::{from_setting, to_timestamp};
use tonic::Request;

use crate::auth::{Answer, answer};

pub(crate) struct ClusterService;

#[tonic::async_trait]
impl cluster_server::Cluster for ClusterService {
    async fn get_topology(&self, request: Request<v1::GetTopologyRequest>) -> Answer<v1::Topology> {
        answer(request, |requester, _| async move {
            let topology = requester.topology();
            Ok(v1::Topology {
                cluster: topology.cluster.to_owned(),
                this_node: topology.this_node.0,
                nodes: topology.members.iter().map(node).collect(),
                leaders: topology.leaders.iter().map(|(shard, node)| (shard.0, node.0)).collect(),
                time: Some(to_timestamp(topology.time)),
            })
        })
        .await
    }

    async fn get_status(
        &self,
        request: Request<v1::GetStatusRequest>,
    ) -> Answer<v1::ClusterStatus> {
        answer(request, |requester, _| async move {
            let (status, stuck_captures) =
                futures::try_join!(requester.status(), requester.stuck_captures())?;
            let problem = |Problem { summary, advice }| v1::Problem { summary, advice };
            Ok(v1::ClusterStatus {
                cluster: requester.topology().cluster.to_owned(),
                healthy: status.is_healthy(),
                available: status.is_available(),
                rebalancing: status.is_rebalancing,
                nodes: status.nodes.iter().map(node_status).collect(),
                shards: status.shards.iter().map(shard).collect(),
                stuck_captures: stuck_captures.into_iter().map(stuck).collect(),
                problems: status.problems.into_iter().map(problem).collect(),
            })
        })
        .await
    }

    async fn get_settings(
        &self,
        request: Request<v1::GetSettingsRequest>,
    ) -> Answer<v1::ClusterSettings> {
        answer(request, |requester, _| settings(requester)).await
    }

    async fn update_settings(
        &self,
        request: Request<v1::ClusterSettings>,
    ) -> Answer<v1::ClusterSettings> {
        answer(request, |requester, request| async move {
            let throughput = request.throughput.map(|it| from_setting(Some(it))).transpose()?;
            if let Some(count) = request.shards {
                requester.raise_shard_count(count).await?;
            }
            if let Some(throughput) = throughput {
                requester.throttle_cluster(throughput).await?;
            }
            settings(requester).await
        })
        .await
    }

    async fn add_node(&self, request: Request<v1::AddNodeRequest>) -> Answer<v1::Node> {
        answer(request, |requester, request| async move {
            Ok(node(&requester.add_node(&request.peer_address).await?))
        })
        .await
    }

    async fn drain_node(
        &self,
        request: Request<v1::DrainNodeRequest>,
    ) -> Answer<v1::DrainNodeResponse> {
        answer(request, |requester, request| async move {
            requester.drain_node(NodeId(request.node), request.may_lose_a_zone).await?;
            Ok(v1::DrainNodeResponse {})
        })
        .await
    }

    async fn remove_node(
        &self,
        request: Request<v1::RemoveNodeRequest>,
    ) -> Answer<v1::RemoveNodeResponse> {
        answer(request, |requester, request| async move {
            requester.remove_node(NodeId(request.node)).await?;
            Ok(v1::RemoveNodeResponse {})
        })
        .await
    }
}

async fn settings(requester: Requester) -> Result<v1::ClusterSettings> {
    let throughput = requester.cluster_throughput().await?.map(Into::into);
    Ok(v1::ClusterSettings { throughput, shards: Some(requester.shard_count().await?) })
}

fn stuck(CaptureFault { hub, target, since, message, .. }: CaptureFault) -> v1::StuckCapture {
    v1::StuckCapture {
        hub: hub.to_string(),
        target,
        since: Some(to_timestamp(since)),
        fault: message,
    }
}

fn node(member: &Member) -> v1::Node {
    v1::Node { id: member.id.0, zone: member.zone.clone(), address: member.client_address.clone() }
}

fn node_status(status: &NodeStatus) -> v1::NodeStatus {
    v1::NodeStatus {
        node: Some(node(&status.member)),
        reachable: status.silence.is_none(),
        draining: status.is_draining,
        peer_address: status.member.peer_address.clone(),
    }
}

fn shard(shard: &ShardStatus) -> v1::ShardStatus {
    let kind = match shard.kind {
        ShardKind::Catalog => Kind::Catalog,
        ShardKind::Hubs => Kind::Hubs,
        ShardKind::Queues => Kind::Queues,
    };
    v1::ShardStatus {
        kind: kind.into(),
        id: shard.id.0,
        leader: shard.leader().map(|node| node.0),
        term: shard.term,
        replicas: shard.replicas.iter().map(replica).collect(),
    }
}

fn replica(replica: &ReplicaStatus) -> v1::ReplicaStatus {
    let (state, fault) = match &replica.state {
        ReplicaState::Leading => (State::Leading, None),
        ReplicaState::Following => (State::Following, None),
        ReplicaState::CatchingUp => (State::CatchingUp, None),
        ReplicaState::Stopped { fault } => (State::Stopped, Some(fault)),
        ReplicaState::Unreachable => (State::Unreachable, None),
    };
    v1::ReplicaStatus {
        node: replica.node.0,
        state: state.into(),
        leaving: replica.is_leaving,
        applied: replica.applied,
        disk_bytes: replica.disk_bytes,
        fault: fault.or(replica.damage.as_ref()).cloned().unwrap_or_default(),
    }
}
