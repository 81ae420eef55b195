//! Creates, grows and deletes topics.

use kafka_protocol::ResponseError::{
    InvalidPartitions, InvalidReplicaAssignment, TopicAlreadyExists,
};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest, CreateTopicsResponse,
    DeleteTopicsRequest, DeleteTopicsResponse,
};
use tercet_broker::Requester;
use tercet_model::limits::{DEFAULT_PARTITIONS, MAX_PARTITIONS};
use tercet_model::{HubName, HubUpdate};

use super::settings::Settings;
use crate::Hangup;
use crate::codes::Failure;
use crate::requests::Call;

const DEFAULT: i32 = -1;

pub(crate) async fn create_topics(
    call: &Call,
    request: CreateTopicsRequest,
) -> Result<CreateTopicsResponse, Hangup> {
    let mut response = CreateTopicsResponse::default();
    for topic in request.topics {
        let created = create(&call.requester, &topic, request.validate_only).await;
        let ((code, message), result) =
            (Failure::code_and_message(&created), CreatableTopicResult::default());
        let result = result.with_num_partitions(created.map_or(DEFAULT, u32::cast_signed));
        response
            .topics
            .push(result.with_name(topic.name).with_error_code(code).with_error_message(message));
    }
    Ok(response)
}

/// Returns the number of partitions. Every replication factor means the cluster's.
async fn create(
    requester: &Requester,
    topic: &CreatableTopic,
    is_dry_run: bool,
) -> Result<u32, Failure> {
    let (name, mut settings) = (topic.name.parse::<HubName>()?, Settings::default());
    require_unassigned(topic.assignments.len())?;
    let count = if topic.num_partitions == DEFAULT {
        DEFAULT_PARTITIONS
    } else {
        partition_count(topic.num_partitions)?
    };
    topic
        .configs
        .iter()
        .try_for_each(|config| settings.set(&config.name, config.value.as_deref()))?;
    if is_dry_run {
        requester.require_managing(&name)?;
        if requester.hub(name).await.is_ok() {
            return Err(Failure(TopicAlreadyExists, "the hub already exists".to_owned()));
        }
    } else {
        requester
            .create_hub(
                name,
                HubUpdate { partition_count: Some(count), ..settings.update(None) },
                None,
            )
            .await?;
    }
    Ok(count)
}

pub(crate) async fn create_partitions(
    call: &Call,
    request: CreatePartitionsRequest,
) -> Result<CreatePartitionsResponse, Hangup> {
    let mut response = CreatePartitionsResponse::default();
    for topic in request.topics {
        let (code, message) =
            Failure::code_and_message(&grow(&call.requester, &topic, request.validate_only).await);
        let result = CreatePartitionsTopicResult::default().with_name(topic.name);
        response.results.push(result.with_error_code(code).with_error_message(message));
    }
    Ok(response)
}

async fn grow(
    requester: &Requester,
    topic: &CreatePartitionsTopic,
    is_dry_run: bool,
) -> Result<(), Failure> {
    let (name, count) = (topic.name.parse::<HubName>()?, partition_count(topic.count)?);
    require_unassigned(topic.assignments.as_ref().map_or(0, Vec::len))?;
    requester.require_managing(&name)?;
    let present = requester.hub(name.clone()).await?.partition_count;
    if count <= present {
        return Err(Failure(
            InvalidPartitions,
            format!("hub {name} has {present} partitions already"),
        ));
    } else if !is_dry_run {
        let update = HubUpdate { partition_count: Some(count), ..HubUpdate::default() };
        requester
            .update_hub(name, update)
            .await
            .map_err(|error| Failure::new(&error, InvalidPartitions))?;
    }
    Ok(())
}

pub(crate) async fn delete_topics(
    call: &Call,
    request: DeleteTopicsRequest,
) -> Result<DeleteTopicsResponse, Hangup> {
    let mut response = DeleteTopicsResponse::default();
    for name in request.topic_names {
        let deleted =
            async { call.requester.delete_hub(name.parse::<HubName>()?.into()).await }.await;
        let (code, message) = Failure::code_and_message(&deleted.map_err(Failure::from));
        let result = DeletableTopicResult::default().with_name(Some(name));
        response.responses.push(result.with_error_code(code).with_error_message(message));
    }
    Ok(response)
}

fn partition_count(count: i32) -> Result<u32, Failure> {
    let refusal = || {
        Failure(
            InvalidPartitions,
            format!("a hub has 1 to {MAX_PARTITIONS} partitions, not {count}"),
        )
    };
    count.try_into().ok().filter(|count| (1..=MAX_PARTITIONS).contains(count)).ok_or_else(refusal)
}

fn require_unassigned(assignments: usize) -> Result<(), Failure> {
    if assignments > 0 {
        return Err(Failure(
            InvalidReplicaAssignment,
            "Tercet places the replicas itself".to_owned(),
        ));
    }
    Ok(())
}
