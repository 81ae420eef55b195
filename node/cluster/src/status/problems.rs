//! Says in plain words what is wrong, and what to do about it.

use itertools::Itertools;
use tercet_engine::map::{FULL_COPIES, Map, ShardKind};

use super::{ClusterStatus, NodeStatus, ReplicaState, ShardStatus};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub summary: String,
    pub advice: String,
}

impl Problem {
    fn new(summary: String, advice: impl Into<String>) -> Self {
        Self { summary, advice: advice.into() }
    }
}

/// The worst first.
pub(super) fn of(status: &ClusterStatus, map: &Map) -> Vec<Problem> {
    let of_nodes = status.nodes.iter().flat_map(|node| of_node(status, node));
    outage(status)
        .into_iter()
        .chain(of_nodes)
        .chain(too_few_zones(map))
        .chain(shared_zone(status, map))
        .collect()
}

fn outage(status: &ClusterStatus) -> Option<Problem> {
    let leaderless: Vec<_> = status.shards.iter().filter(|it| it.is_unavailable()).collect();
    let consequence = |kind| match kind {
        ShardKind::Catalog => "nothing can be created or changed",
        ShardKind::Hubs => "hubs there can be neither written nor read",
        ShardKind::Queues => "queues and topics there can be neither sent to nor received from",
    };
    let consequences = leaderless.iter().map(|it| it.kind).sorted().dedup().map(consequence);
    let summary = format!(
        "Data is unavailable. No majority leads {}: {}.",
        named(leaderless.iter().copied())?,
        consequences.format("; ")
    );
    let advice = if leaderless.iter().any(|shard| !shard.has_majority()) {
        "Bring back a node below; nothing acknowledged is lost while its disk is whole. If two zones \
         are gone for good, see `tercet recover --help`."
    } else {
        "Enough nodes are up, yet they have elected no leader. Check the network between them, that \
         they run the same version, and whether two of them have lost their data."
    };
    Some(Problem::new(summary, advice))
}

fn of_node(status: &ClusterStatus, node: &NodeStatus) -> Vec<Problem> {
    let (id, zone) = (node.member.id, &node.member.zone);
    let replicas = || {
        let shards = status.shards.iter();
        shards.filter_map(|shard| Some((shard, shard.replicas.iter().find(|it| it.node == id)?)))
    };
    if let Some(cause) = &node.silence {
        let at_risk = replicas().filter(|(shard, it)| shard.leader().is_some() && !it.is_leaving);
        let risk = named(at_risk.map(|(shard, _)| shard))
            .map(|shards| format!(" One more failure could stop {shards}."));
        return vec![Problem::new(
            format!(
                "Node {id} in zone {zone} cannot be reached: {cause}.{}",
                risk.unwrap_or_default()
            ),
            format!(
                "Start it, or mend its network or configuration, and it catches up by itself. If it is \
                 gone for good, add another with `tercet node add`, then run `tercet node remove {id}`."
            ),
        )];
    }

    let mut problems = Vec::from_iter(node.scant_bytes.map(|bytes| {
        let summary = format!("The disk of node {id} is nearly full: {} MiB are left.", bytes >> 20);
        let advice = "Receive, purge, shorten retention or enlarge the disk. Sends are refused while \
                      two of a shard's three disks are full.";
        Problem::new(summary, advice)
    }));
    for (shard, replica) in replicas() {
        if let ReplicaState::Stopped { fault } = &replica.state {
            let summary =
                format!("Node {id} has stopped its replica of shard {}: {fault}.", shard.id);
            problems.push(Problem::new(
                summary,
                "Check its disk. The node opens or rebuilds the replica as soon as it can.",
            ));
        } else if let Some(damage) = &replica.damage {
            let summary = format!("Node {id} has damaged data in shard {}: {damage}.", shard.id);
            let advice = match replica.is_ruined {
                true => "Check its disk. The replica is rebuilt once the others can do without it.",
                false => "Check its disk. It is mended as soon as another node has a copy to give.",
            };
            problems.push(Problem::new(summary, advice));
        } else if replica.is_rebuilding && !replica.is_current() {
            let summary =
                format!("Node {id} is rebuilding its damaged replica of shard {}.", shard.id);
            problems
                .push(Problem::new(summary, "Check its disk, and stop no other node meanwhile."));
        }
    }
    if let Some(shards) = named(replicas().filter(|(_, it)| it.is_stalled).map(|(shard, _)| shard))
    {
        let summary = format!("The disk of node {id} takes over a second to write for {shards}.");
        problems.push(Problem::new(summary, "Check it. Other nodes lead meanwhile, if they can."));
    }
    let behind = replicas().filter(|(shard, it)| {
        shard.leader().is_some()
            && it.state == ReplicaState::CatchingUp
            && !it.is_leaving
            && !it.is_rebuilding
    });
    let behind = named(behind.map(|(shard, _)| shard));
    let lacks_catalog =
        !node.is_current && status.shards[0].leader().is_some() && problems.is_empty();
    if let Some(shards) = behind.or_else(|| lacks_catalog.then(|| "the catalog".to_owned())) {
        let summary = format!("Node {id} is catching up on {shards}.");
        problems.push(Problem::new(summary, "Nothing, but stop no other node until it has."));
    }
    if node.is_draining && replicas().next().is_none() {
        let summary = format!("Node {id} has been drained, and holds no data.");
        problems.push(Problem::new(summary, format!("Run `tercet node remove {id}`.")));
    }
    problems
}

/// One node is a choice, but two zones are only a step on the way.
fn too_few_zones(map: &Map) -> Option<Problem> {
    (2..FULL_COPIES).contains(&map.copies).then(|| {
        let summary = "The cluster has only two zones, and stops if either fails.".to_owned();
        Problem::new(summary, "Add a node in a third zone with `tercet node add`.")
    })
}

/// It comes of giving a node the zone of another.
fn shared_zone(status: &ClusterStatus, map: &Map) -> Option<Problem> {
    let is_crowded = |shard: &&ShardStatus| {
        let staying = shard.replicas.iter().filter(|replica| !replica.is_leaving);
        !staying.map(|replica| &map.nodes[&replica.node].zone).all_unique()
    };
    let shards = named(status.shards.iter().filter(is_crowded))?;
    let summary = format!("One zone has two replicas of {shards}, so losing it could lose data.");
    Some(Problem::new(summary, "Correct the nodes' zones, or add a node in another zone."))
}

/// Such as "shard 1" or "shards 1, 4".
fn named<'a>(shards: impl Iterator<Item = &'a ShardStatus>) -> Option<String> {
    match &shards.map(|shard| shard.id).collect_vec()[..] {
        [] => None,
        [id] => Some(format!("shard {id}")),
        ids => Some(format!("shards {}", ids.iter().join(", "))),
    }
}
