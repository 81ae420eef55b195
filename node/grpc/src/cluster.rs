//! The `Cluster` service.

use tercet_broker::{CaptureFault, Member, ReplicaState, ReplicaStatus, Session, ShardStatus};
use tercet_model::Result;
use tercet_proto::v1::replica_status::State;
use tercet_proto::v1::{self, cluster_server};
use tercet_proto::{from_setting, to_timestamp};
use tonic::Request;

use crate::auth::{Answer, answer};

pub(crate) struct ClusterService;

#[tonic::async_trait]
impl cluster_server::Cluster for ClusterService {
    async fn get_topology(&self, request: Request<v1::GetTopologyRequest>) -> Answer<v1::Topology> {
        answer(request, |session, _| async move {
            let topology = session.topology();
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
        answer(request, |session, _| async move {
            let (status, topology) = (session.status().await?, session.topology());
            let node_status = |member| v1::NodeStatus {
                node: Some(node(member)),
                reachable: status.reachable.contains(&member.id),
            };
            Ok(v1::ClusterStatus {
                cluster: topology.cluster.to_owned(),
                healthy: status.is_healthy(),
                nodes: topology.members.iter().map(node_status).collect(),
                shards: status.shards.iter().map(shard).collect(),
                stuck_captures: session.stuck_captures()?.into_iter().map(stuck).collect(),
            })
        })
        .await
    }

    async fn get_settings(
        &self,
        request: Request<v1::GetSettingsRequest>,
    ) -> Answer<v1::ClusterSettings> {
        answer(request, |session, _| settings(session)).await
    }

    async fn update_settings(
        &self,
        request: Request<v1::ClusterSettings>,
    ) -> Answer<v1::ClusterSettings> {
        answer(request, |session, request| async move {
            if request.throughput.is_some() {
                session.throttle_cluster(from_setting(request.throughput)?).await?;
            }
            settings(session).await
        })
        .await
    }
}

async fn settings(session: Session) -> Result<v1::ClusterSettings> {
    Ok(v1::ClusterSettings { throughput: session.cluster_throughput().await?.map(Into::into) })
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

fn shard(shard: &ShardStatus) -> v1::ShardStatus {
    v1::ShardStatus {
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
        applied: replica.applied,
        disk_bytes: replica.disk_bytes,
        fault: fault.or(replica.damage.as_ref()).cloned().unwrap_or_default(),
    }
}
