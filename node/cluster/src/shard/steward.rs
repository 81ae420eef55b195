//! Looks after a group's membership and leadership: founds it, takes in a node that has lost its
//! replica, and hands the lead to the node that should have it.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use openraft::{ChangeMembers, EmptyNode, Instant as _};
use tercet_model::NodeId;
use tokio::time::{Instant, sleep, timeout};

use super::Shard;
use crate::peer::wire::ReplicaReport;
use crate::raft::{LogId, Metrics, ReplicaId};

const FOUNDING_ROUND: Duration = Duration::from_millis(10);
const ROUND: Duration = Duration::from_millis(500);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(5);
/// A hand-over that fails costs an election, so it is not tried again at once.
const TRANSFER_PAUSE: Duration = Duration::from_secs(3);

pub(super) async fn run(shard: &Shard) -> Infallible {
    found(shard).await;
    if shard.config.members.len() == 1 && !shard.is_leader() {
        _ = shard.raft.trigger().elect(false).await;
    }
    let mut committed_before = None;
    loop {
        sleep(ROUND).await;
        let metrics = shard.metrics();
        if metrics.state.is_leader() {
            let round = Round { shard, metrics: &metrics, committed_before };
            _ = timeout(CHANGE_TIMEOUT, round.replace_lost_replicas()).await;
            round.pass_the_lead().await;
        }
        committed_before = metrics.local_committed.filter(|_| metrics.state.is_leader());
    }
}

/// The preferred leader founds the group once every node has answered that it has not been
/// founded. A node with an empty folder therefore never starts a second one.
async fn found(shard: &Shard) {
    let is_founder = shard.config.preferred_leader(shard.id) == shard.config.node;
    let (started, mut has_warned) = (Instant::now(), false);
    while is_founder && shard.metrics().membership_config.log_id().is_none() {
        let reports = inspect(shard).await;
        if reports.values().flatten().any(|report| report.founded) {
            return;
        }
        let Some((node, Err(cause))) = reports.iter().find(|(_, report)| report.is_err()) else {
            let others = reports.values().flatten().map(|report| ReplicaId(report.replica));
            let replicas: BTreeSet<_> = others.chain([shard.replica]).collect();
            if let Err(error) = shard.raft.initialize(replicas).await {
                tracing::warn!(shard = %shard.id, %error, "cannot found the group");
            }
            return;
        };
        let is_slow = started.elapsed() > 4 * ROUND;
        if is_slow && !std::mem::replace(&mut has_warned, true) {
            tracing::warn!(shard = %shard.id, %node, cause, "a first start needs every node; waiting");
        }
        sleep(if is_slow { ROUND } else { FOUNDING_ROUND }).await;
    }
}

/// What the other nodes say of their replicas of `shard`.
async fn inspect(shard: &Shard) -> BTreeMap<NodeId, Result<ReplicaReport, String>> {
    let ask = async |node| {
        let report = shard.peers.inspect(node, false).await.and_then(|report| {
            let replica = report.replicas.into_iter().nth(shard.id.0 as usize);
            replica.ok_or_else(|| "it has no such shard".to_owned())
        });
        (node, report)
    };
    join_all(shard.peers.nodes().map(ask)).await.into_iter().collect()
}

/// One look at the group by its leader.
struct Round<'a> {
    shard: &'a Shard,
    metrics: &'a Metrics,
    /// What was committed a round ago.
    committed_before: Option<LogId>,
}

impl Round<'_> {
    /// Takes one step towards a membership of the replicas that the nodes have now.
    async fn replace_lost_replicas(&self) {
        let Shard { id, raft, .. } = self.shard;
        let members = self.metrics.membership_config.membership();
        let [voters, joint @ ..] = &members.get_joint_config()[..] else { return };
        let is_settled = joint.is_empty() && members.non_write_voter_ids().next().is_none();
        if is_settled && voters.iter().all(|&voter| self.answers(voter)) {
            return;
        }

        let reports = inspect(self.shard).await;
        let successor = |voter: &ReplicaId| match reports.get(&voter.node()) {
            Some(Ok(report)) => ReplicaId(report.replica),
            _ => *voter,
        };
        let wanted: BTreeSet<_> = joint.last().unwrap_or(voters).iter().map(successor).collect();
        let strays: BTreeSet<_> =
            members.non_write_voter_ids().filter(|id| !wanted.contains(id)).collect();
        let change = if let Some(&new) = wanted.iter().find(|id| members.get_node(id).is_none()) {
            tracing::info!(shard = %id, node = %new.node(), "rebuilding a replica that was lost");
            ChangeMembers::AddNodes([(new, EmptyNode {})].into())
        } else if !strays.is_empty() {
            ChangeMembers::RemoveNodes(strays)
        } else if (!joint.is_empty() || wanted != *voters)
            && members.non_write_voter_ids().all(|learner| self.keeps_up(learner))
        {
            ChangeMembers::ReplaceAllVoters(wanted)
        } else {
            return;
        };
        if let Err(error) = raft.change_membership(change, false).await {
            tracing::warn!(shard = %id, %error, "cannot change the membership yet");
        }
    }

    /// The lead belongs with the preferred node, unless its replica is damaged: a leader must be
    /// able to send every event to a replica that lacks it.
    async fn pass_the_lead(&self) {
        let Shard { id, raft, config, store, .. } = self.shard;
        let preferred = config.preferred_leader(*id);
        let is_candidate = |voter: &ReplicaId| {
            voter.node() != config.node
                && (voter.node() == preferred || store.damage().is_some())
                && self.keeps_up(*voter)
        };
        let candidates: Vec<_> =
            self.metrics.membership_config.voter_ids().filter(is_candidate).collect();
        if candidates.is_empty() {
            return;
        }
        let reports = inspect(self.shard).await;
        let is_sound = |heir: &ReplicaId| matches!(reports.get(&heir.node()), Some(Ok(report)) if report.damage.is_none());
        if let Some(heir) = candidates.into_iter().find(is_sound) {
            tracing::info!(shard = %id, node = %heir.node(), "handing over the lead");
            _ = raft.trigger().transfer_leader(heir).await;
            sleep(TRANSFER_PAUSE).await;
        }
    }

    fn answers(&self, replica: ReplicaId) -> bool {
        let answered = self.metrics.heartbeat.as_ref().and_then(|times| *times.get(&replica)?);
        replica == self.shard.replica || answered.is_some_and(|at| at.elapsed() < ROUND)
    }

    fn keeps_up(&self, replica: ReplicaId) -> bool {
        let matched = self.metrics.replication.as_ref().and_then(|ids| *ids.get(&replica)?);
        self.answers(replica) && self.committed_before.is_some() && matched >= self.committed_before
    }
}
