//! The members of a balanced group.

use std::time::Duration;

use tercet_engine::groups::{Action, Assignment};
use tercet_engine::{Effect, query};
use tercet_model::limits::{DEFAULT_SESSION_TIMEOUT, SESSION_TIMEOUTS, heartbeat_interval};
use tercet_model::{Error, Hub, Offset, PartitionId, Position, Result, check_display_name};
use tokio::time::{Instant, timeout_at};

use super::{ConsumerGroup, GroupRef};
use crate::access::Operation;
use crate::{Broker, Requester, deadline, each_in_turn};

pub struct NewMember {
    pub id: u64,
    pub name: String,
    pub session_timeout: Option<Duration>,
    /// Where the partitions without a checkpoint start.
    pub start: Position,
}

impl Requester {
    pub async fn join(&self, group: GroupRef, member: NewMember) -> Result<Assignment> {
        let NewMember { id, ref name, session_timeout, start } = member;
        let timeout = session_timeout.unwrap_or(DEFAULT_SESSION_TIMEOUT);
        if !SESSION_TIMEOUTS.contains(&timeout) {
            let (least, most) =
                (SESSION_TIMEOUTS.start().as_secs(), SESSION_TIMEOUTS.end().as_secs());
            let message = format!("a session timeout must lie between {least} and {most} seconds");
            return Err(Error::invalid(message));
        }
        check_display_name("member", name)?;
        let (broker, deadline) = (&self.broker, deadline());
        broker.refresh_catalog().await;
        self.on_group(Operation::Membership, &group, deadline, |hub, group| async move {
            let starts = broker.starts(&hub, &group, start, deadline).await?;
            let join = Action::Join { member: id, name: name.clone(), timeout, starts };
            group.commit(join, deadline).await?;
            group.assignment(id, None, deadline).await
        })
        .await
    }

    /// Keeps a member alive, and waits a little for an assignment later than the one it knows.
    pub async fn heartbeat(
        &self,
        group: GroupRef,
        member: u64,
        known_version: u64,
        released: Vec<(PartitionId, u64)>,
    ) -> Result<Assignment> {
        let (released, deadline) = (&released, deadline());
        self.on_group(Operation::Membership, &group, deadline, |hub, group| async move {
            released.iter().try_for_each(|&(id, _)| hub.shard_of(id).map(drop))?;
            group
                .commit(Action::Heartbeat { member, released: released.clone() }, deadline)
                .await?;
            group.assignment(member, Some(known_version), deadline).await
        })
        .await
    }

    pub async fn leave(&self, group: GroupRef, member: u64) -> Result<()> {
        let deadline = deadline();
        self.on_group(Operation::Membership, &group, deadline, |_, group| async move {
            group.commit(Action::Leave(member), deadline).await
        })
        .await
    }
}

impl Broker {
    /// The checkpoints that a new member gives to the partitions that have none on the group's shard.
    async fn starts(
        &self,
        hub: &Hub,
        group: &ConsumerGroup,
        start: Position,
        deadline: Instant,
    ) -> Result<Vec<(PartitionId, Offset)>> {
        let ids = (0..hub.partition_count).collect();
        let resolved = self.resolve_all(hub, ids, start, deadline).await?;
        let starts = each_in_turn(resolved, |(id, offset)| async move {
            let inherited = group.first_checkpoint(&self.partition(hub, id)?).await?;
            Ok(inherited.or((start != Position::Earliest).then_some(offset)).map(|it| (id, it)))
        });
        Ok(starts.await?.into_iter().flatten().collect())
    }
}

impl ConsumerGroup {
    async fn assignment(
        &self,
        member: u64,
        known: Option<u64>,
        deadline: Instant,
    ) -> Result<Assignment> {
        let began = Instant::now();
        self.shard.catch_up(deadline).await?;
        let mut changes = self.shard.watch(Effect::PlaceChanged(self.key.hub, member));
        loop {
            let assignment = self.shard.ask(query::assignment(self.key, member)).await?;
            let until = deadline.min(began + heartbeat_interval(assignment.timeout));
            if known != Some(assignment.version)
                || timeout_at(until, changes.changed()).await.is_err()
            {
                return Ok(assignment);
            }
        }
    }
}
