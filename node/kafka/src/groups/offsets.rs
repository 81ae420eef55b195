//! Commits a group's offsets, and reads them.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponsePartition, OffsetFetchResponseTopic,
};
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetFetchRequest, OffsetFetchResponse, TopicName,
};
use tercet_broker::Requester;
use tercet_broker::kafka::{Commit, GroupId, Refusal};
use tercet_model::{ErrorKind, HubName, Result};

use super::standing;
use crate::requests::Call;
use crate::{Hangup, codes, partition_id, text};

const NO_OFFSET: i64 = -1;

pub(crate) async fn commit_offsets(
    call: &Call,
    request: OffsetCommitRequest,
) -> Result<OffsetCommitResponse, Hangup> {
    let committed = async {
        let (member, generation) = (&request.member_id, request.generation_id_or_member_epoch);
        let is_member = generation >= 0 || !member.is_empty();
        let standing =
            is_member.then(|| standing(member, request.group_instance_id.as_ref(), generation));
        let (group, commits) =
            (GroupId::new(&request.group_id)?, request.topics.iter().map(commits).collect());
        call.requester.commit_offsets(&group, standing.transpose()?, commits).await
    };
    let (outcome, mut response) = (committed.await, OffsetCommitResponse::default());
    for (place, topic) in request.topics.into_iter().enumerate() {
        let code = match outcome.as_ref().map(|outcomes| outcomes[place].clone()) {
            Ok(Err(error)) if error.kind() == ErrorKind::InvalidArgument => {
                ResponseError::UnknownTopicOrPartition.code()
            }
            Ok(of_topic) => codes::of_outcome(&of_topic.map_err(Refusal::from)),
            Err(refusal) => codes::of_group(refusal).code(),
        };
        let partitions = topic.partitions.iter().map(|partition| {
            OffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(code)
        });
        response.topics.push(
            OffsetCommitResponseTopic::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name),
        );
    }
    Ok(response)
}

fn commits(topic: &OffsetCommitRequestTopic) -> Result<(HubName, Vec<Commit>)> {
    let commits = topic.partitions.iter().map(|partition| Commit {
        partition: partition_id(partition.partition_index),
        next_offset: partition.committed_offset.cast_unsigned(),
        note: partition.committed_metadata.as_deref().unwrap_or_default().to_owned(),
    });
    Ok((topic.name.parse()?, commits.collect()))
}

pub(crate) async fn fetch_offsets(
    call: &Call,
    request: OffsetFetchRequest,
) -> Result<OffsetFetchResponse, Hangup> {
    let named = request.topics.as_ref().map(|topics| {
        let mut merged = BTreeMap::<TopicName, BTreeSet<i32>>::new();
        for topic in topics {
            merged.entry(topic.name.clone()).or_default().extend(&topic.partition_indexes);
        }
        Vec::from_iter(merged.into_iter().map(|(name, indexes)| (name, Some(indexes))))
    });
    let response = OffsetFetchResponse::default();
    Ok(match committed(&call.requester, &request.group_id, named.clone()).await {
        Ok(topics) => response.with_topics(topics),
        Err(error) => {
            // The first version has a code only for each partition.
            let code = codes::of_group(&error.into()).code();
            let topics = named.into_iter().flatten().map(|(name, indexes)| {
                let partitions = indexes
                    .into_iter()
                    .flatten()
                    .map(|index| partition(index).with_error_code(code));
                OffsetFetchResponseTopic::default()
                    .with_name(name)
                    .with_partitions(partitions.collect())
            });
            response.with_error_code(code).with_topics(topics.collect())
        }
    })
}

/// Some of a topic's partitions, or else all.
type Wanted = (TopicName, Option<BTreeSet<i32>>);

/// Those of the `named` partitions, or else all.
async fn committed(
    requester: &Requester,
    group: &str,
    named: Option<Vec<Wanted>>,
) -> Result<Vec<OffsetFetchResponseTopic>> {
    let (group, mut topics) = (GroupId::new(group)?, Vec::new());
    let wanted = match named {
        Some(named) => named,
        None => {
            let hubs =
                requester.kafka_group(&group).await?.into_iter().flat_map(|found| found.hubs);
            hubs.map(|hub| (text(hub).into(), None)).collect()
        }
    };
    let hubs = wanted.iter().map(|(name, _)| name.parse().ok()).collect();
    let committed = requester.committed_offsets(&group, hubs).await?;
    for ((name, indexes), mut committed) in wanted.into_iter().zip(committed) {
        let indexes =
            indexes.unwrap_or_else(|| committed.keys().map(|id| id.cast_signed()).collect());
        let partitions =
            indexes.into_iter().map(|index| match committed.remove(&partition_id(index)) {
                Some((offset, note)) => partition(index)
                    .with_committed_offset(offset.cast_signed())
                    .with_metadata(Some(text(note.unwrap_or_default()))),
                None => partition(index),
            });
        topics.push(
            OffsetFetchResponseTopic::default()
                .with_name(name)
                .with_partitions(partitions.collect()),
        );
    }
    Ok(topics)
}

fn partition(index: i32) -> OffsetFetchResponsePartition {
    OffsetFetchResponsePartition::default()
        .with_partition_index(index)
        .with_committed_offset(NO_OFFSET)
}
