//! Balanced groups through the bare API, with each member on another node.

use std::time::Duration;

use tercet_model::ErrorKind::*;
use tercet_model::limits::SESSION_TIMEOUTS;
use tercet_model::{Position, Result};
use tercet_proto::v1::*;
use tercet_proto::{from_duration, to_duration};
use tercet_tests::{HubsRpc, MembersRpc, Node, wait_for};

use crate::support::*;

struct Member {
    stub: MembersRpc,
    reference: MemberRef,
    assignment: Assignment,
}

impl Member {
    /// It outlasts any story without a heartbeat, unless `request` has a timeout.
    async fn join(hub: &TestHub, node: &Node, request: JoinRequest) -> Result<Self> {
        let reference = MemberRef { hub: hub.name(), id: rand::random(), ..Default::default() };
        let session_timeout =
            request.session_timeout.or(Some(to_duration(*SESSION_TIMEOUTS.end())));
        let request = JoinRequest { member: Some(reference.clone()), session_timeout, ..request };
        let stub = node.members();
        Ok(Self {
            assignment: final_answer(&stub, MembersRpc::join, request).await?,
            stub,
            reference,
        })
    }

    /// Gives up what it has been asked for.
    async fn heartbeat(&mut self) -> Result<()> {
        let asked = self.assignment.partitions.iter().filter(|owned| owned.release);
        let request = HeartbeatRequest {
            member: Some(self.reference.clone()),
            known_version: self.assignment.version,
            released: asked.map(|owned| (owned.partition, owned.epoch)).collect(),
        };
        self.assignment = final_answer(&self.stub, MembersRpc::heartbeat, request).await?;
        Ok(())
    }

    async fn wait_to_own(&mut self, count: usize) -> Vec<Ownership> {
        while self.assignment.partitions.len() != count {
            self.heartbeat().await.unwrap();
        }
        self.assignment.partitions.clone()
    }
}

fn named(name: &str) -> JoinRequest {
    JoinRequest { name: name.into(), ..Default::default() }
}

async fn checkpoint(hub: &TestHub, owned: Ownership, offset: u64) -> Result<CheckpointResponse> {
    let (next_offsets, epochs) =
        ([(owned.partition, offset)].into(), [(owned.partition, owned.epoch)].into());
    let request = CheckpointRequest { hub: hub.name(), next_offsets, epochs, ..Default::default() };
    hub.api.call(HubsRpc::checkpoint, request).await
}

async fn reset(hub: &TestHub, partitions: &[u32], position: Position) -> Result<Vec<u64>> {
    let (partitions, position) = (partitions.into(), Some(position.into()));
    let request = ResetGroupRequest { hub: hub.name(), partitions, position, ..Default::default() };
    Ok(hub.api.call(HubsRpc::reset_group, request).await?.next_offsets.into_values().collect())
}

#[tokio::test]
async fn partitions_pass_between_members_with_their_checkpoints_through_a_failover() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 2).await;
    hub.produce(1, 0..10).await;
    let leader = hub.leader(&cluster, 0).await;
    let [near, far] = cluster.others(leader)[..] else { unreachable!() };
    let hub = hub.via(near);
    let mut alice = Member::join(&hub, near, named("alice")).await.unwrap();
    let held = alice.wait_to_own(2).await;
    checkpoint(&hub, held[1], 4).await.unwrap();

    leader.kill();
    let mut bob = Member::join(&hub, far, named("bob")).await.unwrap();
    let (kept, passed) = tokio::join!(alice.wait_to_own(1), bob.wait_to_own(1));
    assert_eq!(kept, [held[0]]);
    assert_eq!((passed[0].partition, passed[0].checkpoint), (1, Some(4)));
    assert_refused(checkpoint(&hub, held[1], 9).await, NotOwner, "changed hands");
    assert_refused(hub.checkpoint("", &[(1, 9)]).await, NotOwner, "owns partition 1");

    let GroupProgress { members, partitions, .. } = hub.group("").await.unwrap();
    assert_eq!(Vec::from_iter(members.iter().map(|it| &it.name)), ["alice", "bob"]);
    assert_eq!((partitions[1].owner, partitions[1].lag), (Some(members[1].id), 6));
    let lag_times = [0, 1].map(|id| from_duration(partitions[id].lag_time.unwrap()));
    assert!(lag_times[0].is_zero() && !lag_times[1].is_zero());

    let leave = LeaveRequest { member: Some(bob.reference) };
    final_answer(&bob.stub, MembersRpc::leave, leave).await.unwrap();
    alice.wait_to_own(2).await;
}

#[tokio::test]
async fn a_silent_member_expires_and_is_fenced() {
    let cluster = one_node().await;
    let (hub, node) = (TestHub::create(&cluster, "orders", 1).await, cluster.node(1));
    hub.produce(0, 0..3).await;
    let session_timeout = Some(to_duration(*SESSION_TIMEOUTS.start()));
    let request =
        JoinRequest { session_timeout, start: Some(Position::Latest.into()), ..named("paused") };
    let mut paused = Member::join(&hub, node, request).await.unwrap();
    hub.produce(0, 3..6).await;

    let request = JoinRequest { start: Some(Position::Latest.into()), ..named("heir") };
    let inherited = Member::join(&hub, node, request).await.unwrap().wait_to_own(1).await;
    assert_eq!(inherited[0].checkpoint, Some(3), "where the first member started");
    assert_refused(checkpoint(&hub, paused.assignment.partitions[0], 6).await, NotOwner, "is over");
    assert_refused(paused.heartbeat().await, NotOwner, "join again");
}

#[tokio::test]
async fn a_reset_to_an_offset_or_a_time_restarts_the_owner() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 2).await;
    let first = hub.produce(0, 0..5).await;
    let later = wait_for("the clock to move", async || {
        Some(hub.produce(0, 0..1).await).filter(|it| it.enqueue_time != first.enqueue_time)
    })
    .await;
    let mut member = Member::join(&hub, cluster.node(1), named("")).await.unwrap();
    let before = member.wait_to_own(2).await;

    assert_eq!(reset(&hub, &[0], Position::Offset(2)).await.unwrap(), [2]);
    member.heartbeat().await.unwrap();
    let after = &member.assignment.partitions;
    assert!(
        after[0].epoch > before[0].epoch && after[0].checkpoint == Some(2) && after[1] == before[1]
    );

    let time = Position::Time(tercet_proto::from_timestamp(later.enqueue_time.unwrap()));
    assert_eq!(reset(&hub, &[], time).await.unwrap(), [later.first_offset, 0]);
    assert_refused(reset(&hub, &[], Position::Offset(1)).await, OffsetOutOfRange, "partition 1");
    assert_eq!(hub.progress("").await.unwrap(), [(Some(later.first_offset), 1), (Some(0), 0)]);
}

#[tokio::test]
async fn a_bad_member_is_refused_and_a_hub_created_again_has_none() {
    let cluster = one_node().await;
    let (hub, node) = (TestHub::create(&cluster, "orders", 1).await, cluster.node(1));
    let join = async |request| Member::join(&hub, node, request).await.map(drop);
    let session_timeout = Some(to_duration(Duration::from_secs(1)));
    assert_refused(
        join(JoinRequest { session_timeout, ..named("") }).await,
        InvalidArgument,
        "timeout",
    );
    assert_refused(join(named("two\nlines")).await, InvalidArgument, "name");

    let mut member = Member::join(&hub, node, named("old")).await.unwrap();
    checkpoint(&hub, member.assignment.partitions[0], 0).await.unwrap();
    hub.delete().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    assert_refused(member.heartbeat().await, NotOwner, "join again");
    assert_refused(checkpoint(&hub, member.assignment.partitions[0], 0).await, NotOwner, "is over");
    assert_eq!(hub.progress("").await.unwrap(), [(None, 0)]);
}
