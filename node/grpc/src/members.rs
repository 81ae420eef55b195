//! The `Members` service.

use tercet_broker::{Assignment, GroupRef, NewMember, Ownership};
use tercet_model::{Error, Result};
use tercet_proto::from_duration;
use tercet_proto::v1::{self, members_server};
use tonic::Request;

use crate::auth::{Answer, answer};
use crate::convert::{group_ref, optional};

pub(crate) struct MembersService;

#[tonic::async_trait]
impl members_server::Members for MembersService {
    async fn join(&self, request: Request<v1::JoinRequest>) -> Answer<v1::Assignment> {
        answer(request, |requester, request| async move {
            let (group, id) = member_ref(request.member)?;
            let member = NewMember {
                id,
                name: request.name,
                session_timeout: request.session_timeout.map(from_duration),
                start: optional(request.start)?.unwrap_or_default(),
            };
            requester.join(group, member).await.map(assignment)
        })
        .await
    }

    async fn heartbeat(&self, request: Request<v1::HeartbeatRequest>) -> Answer<v1::Assignment> {
        answer(request, |requester, request| async move {
            let (group, id) = member_ref(request.member)?;
            let released = request.released.into_iter().collect();
            requester.heartbeat(group, id, request.known_version, released).await.map(assignment)
        })
        .await
    }

    async fn leave(&self, request: Request<v1::LeaveRequest>) -> Answer<v1::LeaveResponse> {
        answer(request, |requester, request| async move {
            let (group, id) = member_ref(request.member)?;
            requester.leave(group, id).await.map(|()| v1::LeaveResponse {})
        })
        .await
    }
}

fn member_ref(member: Option<v1::MemberRef>) -> Result<(GroupRef, u64)> {
    let v1::MemberRef { hub, hub_id, group, id } = member.unwrap_or_default();
    // Members that all left it out would pass for one, and share their epochs.
    if id == 0 {
        return Err(Error::invalid("the member has no id; give it a random number"));
    }
    Ok((group_ref(&hub, hub_id, &group)?, id))
}

fn assignment(Assignment { version, partitions, .. }: Assignment) -> v1::Assignment {
    let ownership = |Ownership { partition, epoch, checkpoint, release }| v1::Ownership {
        partition,
        epoch,
        checkpoint,
        release,
    };
    v1::Assignment { version, partitions: partitions.into_iter().map(ownership).collect() }
}
