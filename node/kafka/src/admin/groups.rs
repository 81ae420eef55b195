//! Lists, describes and deletes groups.

use bytes::Bytes;
use itertools::Itertools;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{
    DeleteGroupsRequest, DeleteGroupsResponse, DescribeGroupsRequest, DescribeGroupsResponse,
    ListGroupsRequest, ListGroupsResponse,
};
use tercet_broker::kafka::{Description, GroupId, Phase};
use tercet_model::ErrorKind;

use crate::groups::member_text;
use crate::requests::Call;
use crate::{Hangup, codes, text};

pub(crate) async fn list_groups(
    call: &Call,
    request: ListGroupsRequest,
) -> Result<ListGroupsResponse, Hangup> {
    let response = ListGroupsResponse::default();
    let groups = match call.requester.kafka_groups().await {
        Ok(groups) => groups,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Ok(response.with_error_code(ResponseError::ClusterAuthorizationFailed.code()));
        }
        Err(_) => {
            return Ok(response.with_error_code(ResponseError::CoordinatorNotAvailable.code()));
        }
    };
    let states = &request.states_filter;
    let is_wanted =
        |phase| states.is_empty() || states.iter().any(|it| it.eq_ignore_ascii_case(state(phase)));
    let listed = groups.into_iter().filter(|group| is_wanted(group.phase)).map(|group| {
        ListedGroup::default()
            .with_group_id(text(group.id).into())
            .with_protocol_type(text(group.protocol_type))
            .with_group_state(state(group.phase).into())
    });
    Ok(response.with_groups(listed.collect()))
}

pub(crate) async fn describe_groups(
    call: &Call,
    request: DescribeGroupsRequest,
) -> Result<DescribeGroupsResponse, Hangup> {
    let mut response = DescribeGroupsResponse::default();
    for id in request.groups.into_iter().unique_by(|id| id.to_ascii_lowercase()) {
        let described = match async { call.requester.kafka_group(&GroupId::new(&id)?).await }.await
        {
            Ok(Some(description)) => described(description),
            Ok(None) => DescribedGroup::default().with_group_state("Dead".into()),
            Err(error) => {
                DescribedGroup::default().with_error_code(codes::of_group(&error.into()).code())
            }
        };
        response.groups.push(described.with_group_id(id));
    }
    Ok(response)
}

fn described(Description { group, members, .. }: Description) -> DescribedGroup {
    let members = members.into_iter().map(|(member, papers)| {
        let described = DescribedGroupMember::default()
            .with_member_id(member_text(member.id))
            .with_group_instance_id(member.instance.map(text))
            .with_client_id(text(member.client_id))
            .with_client_host(text(member.host));
        if group.phase != Phase::Stable {
            return described;
        }
        let metadata = Bytes::copy_from_slice(papers.metadata(&group.protocol).unwrap_or_default());
        described
            .with_member_metadata(metadata)
            .with_member_assignment(papers.allotment.encoded.into())
    });
    DescribedGroup::default()
        .with_members(members.collect())
        .with_group_state(state(group.phase).into())
        .with_protocol_type(text(group.protocol_type))
        .with_protocol_data(text(group.protocol))
}

pub(crate) async fn delete_groups(
    call: &Call,
    request: DeleteGroupsRequest,
) -> Result<DeleteGroupsResponse, Hangup> {
    let mut response = DeleteGroupsResponse::default();
    for id in request.groups_names {
        let deleted = async { call.requester.delete_kafka_group(&GroupId::new(&id)?).await }.await;
        response.results.push(
            DeletableGroupResult::default()
                .with_group_id(id)
                .with_error_code(codes::of_outcome(&deleted)),
        );
    }
    Ok(response)
}

fn state(phase: Phase) -> &'static str {
    match phase {
        Phase::Empty(_) => "Empty",
        Phase::Joining(_) => "PreparingRebalance",
        Phase::Syncing(_) => "CompletingRebalance",
        Phase::Stable => "Stable",
    }
}
