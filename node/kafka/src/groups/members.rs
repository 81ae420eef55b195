//! Joining a group, staying in it and leaving it.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{
    HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest,
    LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use kafka_protocol::protocol::StrBytes;
use tercet_broker::kafka::{Applicant, Generation, GroupId, MemberId, Phase, Refusal};
use tercet_model::limits::{MAX_BATCH_BYTES, MAX_MEMBERS};
use tercet_model::{Error, ErrorKind};

use super::{consumers, instance_name, member_id, member_text, standing};
use crate::requests::Call;
use crate::{Hangup, codes, milliseconds, text};

/// From this version on a member first asks for its id, so a retry cannot make a second member.
const JOIN_WITH_ID_FIRST: i16 = 4;
const JOIN_WITH_SKIPPING: i16 = 9;
const LEAVE_WITH_MANY: i16 = 3;
/// It goes into the log as one command.
const MAX_GROUP_REQUEST_BYTES: usize = MAX_BATCH_BYTES;
const MAX_REBALANCE_TIMEOUT: Duration = Duration::from_hours(24);

pub(crate) async fn join(
    call: &Call,
    request: JoinGroupRequest,
) -> Result<JoinGroupResponse, Hangup> {
    let (version, response) = (call.request.version, JoinGroupResponse::default());
    let issued = request.member_id.is_empty().then(|| call.requester.issue_member_id());
    if let Some(id) =
        issued.filter(|_| version >= JOIN_WITH_ID_FIRST && request.group_instance_id.is_none())
    {
        return Ok(response
            .with_error_code(ResponseError::MemberIdRequired.code())
            .with_member_id(member_text(id)));
    }
    let joined = async {
        let (group, applicant) =
            (group(call, &request.group_id)?, applicant(call, &request, issued)?);
        Ok((applicant.id, call.requester.join_generation(&group, applicant).await?))
    };
    let (id, Generation { group, members }) = match joined.await {
        Ok(joined) => joined,
        Err(refusal) => {
            return Ok(response
                .with_error_code(codes::of_group(&refusal).code())
                .with_member_id(request.member_id));
        }
    };
    let members = members.into_iter().map(|(member, said)| {
        JoinGroupResponseMember::default()
            .with_member_id(member_text(member.id))
            .with_group_instance_id(member.instance.map(text))
            .with_metadata(Vec::from(said).into())
    });
    // A static leader has started again, and the assignment stands.
    let is_assigned = group.phase == Phase::Stable && group.leader == Some(id);
    Ok(response
        .with_generation_id(group.generation)
        .with_protocol_type(Some(text(group.protocol_type)))
        .with_protocol_name(Some(text(group.protocol)))
        .with_leader(group.leader.map(member_text).unwrap_or_default())
        .with_skip_assignment(is_assigned && version >= JOIN_WITH_SKIPPING)
        .with_member_id(member_text(id))
        .with_members(members.collect()))
}

fn applicant(
    call: &Call,
    request: &JoinGroupRequest,
    issued: Option<MemberId>,
) -> Result<Applicant, Refusal> {
    let session_timeout = milliseconds(request.session_timeout_ms);
    let rebalance_timeout = match request.rebalance_timeout_ms {
        ..=0 => session_timeout,
        given => milliseconds(given).min(MAX_REBALANCE_TIMEOUT),
    };
    Ok(Applicant {
        id: issued.map_or_else(|| member_id(&request.member_id), Ok)?,
        is_new: issued.is_some(),
        instance: instance_name(request.group_instance_id.as_ref())?,
        client_id: call.request.client_id.clone(),
        host: call.origin.address.map(|address| format!("/{}", address.ip())).unwrap_or_default(),
        session_timeout,
        rebalance_timeout,
        protocol_type: request.protocol_type.to_string(),
        protocols: request
            .protocols
            .iter()
            .map(|it| (it.name.to_string(), it.metadata.to_vec().into()))
            .collect(),
        hubs: consumers::subscription(request),
    })
}

pub(crate) async fn sync(
    call: &Call,
    request: SyncGroupRequest,
) -> Result<SyncGroupResponse, Hangup> {
    let synced = async {
        let group = group(call, &request.group_id)?;
        let standing = standing(
            &request.member_id,
            request.group_instance_id.as_ref(),
            request.generation_id,
        )?;
        let allotments = request.assignments.iter();
        let allotments = allotments.filter_map(|it| {
            Some((member_id(&it.member_id).ok()?, consumers::allotment(&it.assignment)))
        });
        call.requester.sync_generation(&group, standing, allotments.collect()).await
    };
    let outcome = synced.await;
    Ok(SyncGroupResponse::default()
        .with_error_code(codes::of_outcome(&outcome))
        .with_protocol_type(request.protocol_type)
        .with_protocol_name(request.protocol_name)
        .with_assignment(outcome.unwrap_or_default().into()))
}

pub(crate) async fn heartbeat(
    call: &Call,
    request: HeartbeatRequest,
) -> Result<HeartbeatResponse, Hangup> {
    let heard = async {
        let standing = standing(
            &request.member_id,
            request.group_instance_id.as_ref(),
            request.generation_id,
        )?;
        call.requester.stay_in_generation(&group(call, &request.group_id)?, standing).await
    };
    Ok(HeartbeatResponse::default().with_error_code(codes::of_outcome(&heard.await)))
}

pub(crate) async fn leave(
    call: &Call,
    request: LeaveGroupRequest,
) -> Result<LeaveGroupResponse, Hangup> {
    let mut response = LeaveGroupResponse::default();
    if call.request.version < LEAVE_WITH_MANY {
        response.error_code =
            codes::of_outcome(&remove(call, &request.group_id, &request.member_id, None).await);
    }
    for member in request.members.into_iter().take(MAX_MEMBERS) {
        let left =
            remove(call, &request.group_id, &member.member_id, member.group_instance_id.as_ref())
                .await;
        let outcome = MemberResponse::default().with_error_code(codes::of_outcome(&left));
        response.members.push(
            outcome
                .with_member_id(member.member_id)
                .with_group_instance_id(member.group_instance_id),
        );
    }
    Ok(response)
}

async fn remove(
    call: &Call,
    id: &str,
    member: &str,
    instance: Option<&StrBytes>,
) -> Result<(), Refusal> {
    let member = (!member.is_empty()).then(|| member_id(member)).transpose()?;
    call.requester.leave_generation(&group(call, id)?, member, instance_name(instance)?).await
}

fn group(call: &Call, id: &str) -> Result<GroupId, Error> {
    if call.request.len > MAX_GROUP_REQUEST_BYTES {
        let message = format!("a group's request may take {MAX_GROUP_REQUEST_BYTES} bytes");
        return Err(Error::new(ErrorKind::LimitReached, message));
    }
    GroupId::new(id)
}
