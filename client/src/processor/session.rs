//! The calls that a member makes under one id, from joining to leaving.

use std::collections::BTreeMap;
use std::time::Duration;

use tercet_model::limits::heartbeat_interval;
use tercet_model::{PartitionId, Result};
use tercet_proto::to_duration;
use tercet_proto::v1::{Assignment, HeartbeatRequest, JoinRequest, LeaveRequest, MemberRef};
use tokio::time::{Instant, timeout};

use super::Setup;
use crate::Client;
use crate::client::Failed;
use crate::retry::Retry;

pub(super) struct Session<'a> {
    client: &'a Client,
    setup: &'a Setup,
    member: MemberRef,
}

impl<'a> Session<'a> {
    pub(super) fn new(client: &'a Client, setup: &'a Setup) -> Self {
        let member = MemberRef {
            hub: setup.hub.name.to_string(),
            hub_id: Some(setup.hub.id.0),
            group: setup.group.clone(),
            id: rand::random(),
        };
        Self { client, setup, member }
    }

    pub(super) async fn join(&self) -> Result<Assignment> {
        let Setup { hub, options, .. } = self.setup;
        let request = JoinRequest {
            member: Some(self.member.clone()),
            name: options.name.clone(),
            session_timeout: Some(to_duration(options.session_timeout)),
            start: Some(options.start.into()),
        };
        let joined = self.client.attempt(hub.group_shard(), request, async |node, request| {
            node.members().join(request).await
        });
        // A member that joined without knowing it expires by itself.
        joined.await.map_err(Failed::into_read_error)
    }

    /// The assignment, and when the call that brought it was sent. Tries one node after another for
    /// as long as it is polled.
    pub(super) async fn heartbeat(
        &self,
        known_version: u64,
        released: BTreeMap<PartitionId, u64>,
    ) -> Result<(Assignment, Instant)> {
        let interval = heartbeat_interval(self.setup.options.session_timeout);
        let member = Some(self.member.clone());
        let mut request = HeartbeatRequest { member, known_version, released };
        // The node may hold the call for one interval.
        let mut limit = 2 * interval;
        let mut retry = Retry::new(Duration::MAX);
        let (router, shard) = (&self.client.router, self.setup.hub.group_shard());
        loop {
            let link = router.pick(shard.into(), retry.detours());
            let (sent, mut members) = (Instant::now(), link.members());
            let attempt = link.within(limit, members.heartbeat(request.clone()));
            match router.unless_silent(shard, &link, attempt).await {
                Ok(assignment) => return Ok((assignment.into_inner(), sent)),
                Err(failure) => retry.pause(failure).await?,
            }
            // The lease is running out. A call that seems to have missed a change is not held.
            (request.known_version, limit) = (known_version.wrapping_sub(1), interval);
        }
    }

    /// Only spares the others the wait for the session's timeout, and so tries for no longer.
    pub(super) async fn leave(&self) {
        let Setup { hub, options, .. } = self.setup;
        let request = LeaveRequest { member: Some(self.member.clone()) };
        let left = self.client.attempt(hub.group_shard(), request, async |node, request| {
            node.members().leave(request).await
        });
        if !matches!(timeout(options.session_timeout, left).await, Ok(Ok(_))) {
            tracing::debug!(group = self.setup.group, "could not leave the group");
        }
    }
}
