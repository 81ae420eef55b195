//! The `Cluster` service.

use tercet_broker::{Member, ReplicaState, ReplicaStatus, ShardStatus};
use tercet_proto::v1::replica_status::State;
use tercet_proto::v1::{self, cluster_server};
use tonic::{Request, Response, Status};

use crate::auth::answer;

pub(crate) struct ClusterService;

#[tonic::async_trait]
impl cluster_server::Cluster for ClusterService {
    async fn get_topology(
        &self,
        request: Request<v1::GetTopologyRequest>,
    ) -> Result<Response<v1::Topology>, Status> {
        answer(request, |session, _| async move {
            let topology = session.topology();
            Ok(v1::Topology {
                cluster: topology.cluster.to_owned(),
                this_node: topology.this_node.0,
                nodes: topology.members.iter().map(node).collect(),
                leaders: topology.leaders.iter().map(|(shard, node)| (shard.0, node.0)).collect(),
            })
        })
        .await
    }

    async fn get_status(
        &self,
        request: Request<v1::GetStatusRequest>,
    ) -> Result<Response<v1::ClusterStatus>, Status> {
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
                stuck_captures: Vec::new(),
            })
        })
        .await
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
