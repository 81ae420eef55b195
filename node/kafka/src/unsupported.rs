//! Answers a request that was not advertised with `UNSUPPORTED_VERSION`.
//!
//! Kafka has no answer that fits every request. Some have one error code, and the others have one for
//! each thing that was asked about.

use anyhow::bail;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable};

use crate::Hangup;
use crate::wire::{Answer, Request};

/// Fails where no answer is known: for what only brokers and transactions ask, and for versions that
/// Kafka 4 lacks.
pub(crate) fn refuse(request: Request) -> Result<Answer, Hangup> {
    let (Request { key, version, .. }, code) = (&request, ResponseError::UnsupportedVersion.code());
    let (key, version, known) = (*key, *version, key.valid_versions());

    macro_rules! as_a_whole {
        ($response:ident) => {
            request.answer(&$response::default().with_error_code(code))
        };
    }
    // Each item of the first list gets one in the second, with the fields that name it.
    macro_rules! by_item {
        ($request:ident.$asked:ident => $response:ident.$answered:ident, $($item:tt)*) => {
            mirror(request, |asked: $request, answer: &mut $response| {
                by_item!(@list asked.$asked => answer.$answered, $($item)*)
            })
        };
        (@list $asked:expr => $answered:expr, named $name:ident) => {
            each($asked, &mut $answered, |name, item| (item.$name, item.error_code) = (name, code))
        };
        (@list $asked:expr => $answered:expr, [$($name:ident),*]) => {
            each($asked, &mut $answered, |_asked, item| {
                $(item.$name = _asked.$name;)*
                item.error_code = code;
            })
        };
        (@list $asked:expr => $answered:expr, [$($name:ident),*], $inner:ident => $answers:ident, $($item:tt)*) => {
            each($asked, &mut $answered, |asked, item| {
                $(item.$name = asked.$name;)*
                by_item!(@list asked.$inner => item.$answers, $($item)*)
            })
        };
    }

    use ApiKey::*;
    match key {
        _ if !(known.min..=known.max).contains(&version) => {
            bail!("there is no version {version} of {key:?}")
        }
        AlterPartitionReassignments => as_a_whole!(AlterPartitionReassignmentsResponse),
        ConsumerGroupHeartbeat => as_a_whole!(ConsumerGroupHeartbeatResponse),
        CreateDelegationToken => as_a_whole!(CreateDelegationTokenResponse),
        DescribeAcls => as_a_whole!(DescribeAclsResponse),
        DescribeClientQuotas => as_a_whole!(DescribeClientQuotasResponse),
        DescribeCluster => as_a_whole!(DescribeClusterResponse),
        DescribeDelegationToken => as_a_whole!(DescribeDelegationTokenResponse),
        DescribeLogDirs if version >= 3 => as_a_whole!(DescribeLogDirsResponse),
        DescribeQuorum => as_a_whole!(DescribeQuorumResponse),
        DescribeUserScramCredentials => as_a_whole!(DescribeUserScramCredentialsResponse),
        ElectLeaders if version >= 1 => as_a_whole!(ElectLeadersResponse),
        Fetch => as_a_whole!(FetchResponse),
        GetTelemetrySubscriptions => as_a_whole!(GetTelemetrySubscriptionsResponse),
        InitProducerId => as_a_whole!(InitProducerIdResponse),
        ListConfigResources => as_a_whole!(ListConfigResourcesResponse),
        ListGroups => as_a_whole!(ListGroupsResponse),
        ListPartitionReassignments => as_a_whole!(ListPartitionReassignmentsResponse),
        ListTransactions => as_a_whole!(ListTransactionsResponse),
        OffsetDelete => as_a_whole!(OffsetDeleteResponse),
        ShareGroupHeartbeat => as_a_whole!(ShareGroupHeartbeatResponse),
        StreamsGroupHeartbeat => as_a_whole!(StreamsGroupHeartbeatResponse),
        UpdateFeatures => as_a_whole!(UpdateFeaturesResponse),

        ConsumerGroupDescribe => by_item! {
            ConsumerGroupDescribeRequest.group_ids => ConsumerGroupDescribeResponse.groups, named group_id
        },
        CreateAcls => by_item! { CreateAclsRequest.creations => CreateAclsResponse.results, [] },
        CreateTopics => {
            by_item! { CreateTopicsRequest.topics => CreateTopicsResponse.topics, [name] }
        }
        DeleteAcls => {
            by_item! { DeleteAclsRequest.filters => DeleteAclsResponse.filter_results, [] }
        }
        DeleteGroups => by_item! {
            DeleteGroupsRequest.groups_names => DeleteGroupsResponse.results, named group_id
        },
        DeleteRecords => by_item! {
            DeleteRecordsRequest.topics => DeleteRecordsResponse.topics, [name],
            partitions => partitions, [partition_index]
        },
        DeleteTopics => by_item! {
            DeleteTopicsRequest.topics => DeleteTopicsResponse.responses, [name, topic_id]
        },
        DescribeGroups => by_item! {
            DescribeGroupsRequest.groups => DescribeGroupsResponse.groups, named group_id
        },
        DescribeProducers => by_item! {
            DescribeProducersRequest.topics => DescribeProducersResponse.topics, [name],
            partition_indexes => partitions, named partition_index
        },
        FindCoordinator => by_item! {
            FindCoordinatorRequest.coordinator_keys => FindCoordinatorResponse.coordinators, named key
        },
        ListOffsets => by_item! {
            ListOffsetsRequest.topics => ListOffsetsResponse.topics, [name],
            partitions => partitions, [partition_index]
        },
        Metadata => mirror(request, |asked: MetadataRequest, answer: &mut MetadataResponse| {
            by_item!(@list asked.topics.unwrap_or_default() => answer.topics, [name, topic_id]);
            answer.error_code = code;
        }),
        OffsetCommit => by_item! {
            OffsetCommitRequest.topics => OffsetCommitResponse.topics, [name, topic_id],
            partitions => partitions, [partition_index]
        },
        OffsetFetch => {
            by_item! { OffsetFetchRequest.groups => OffsetFetchResponse.groups, [group_id] }
        }
        OffsetForLeaderEpoch => by_item! {
            OffsetForLeaderEpochRequest.topics => OffsetForLeaderEpochResponse.topics, [topic],
            partitions => partitions, [partition]
        },
        // A producer that wants no answer would take this one for that to a later request.
        Produce if request.clone().decode::<ProduceRequest>()?.acks != 0 => by_item! {
            ProduceRequest.topic_data => ProduceResponse.responses, [name, topic_id],
            partition_data => partition_responses, [index]
        },
        _ => bail!("version {version} of {key:?} is not supported"),
    }
}

fn mirror<Asked: Decodable, Response: Default + Encodable>(
    mut request: Request,
    fill: impl FnOnce(Asked, &mut Response),
) -> Result<Answer, Hangup> {
    let mut response = Response::default();
    fill(request.decode()?, &mut response);
    request.answer(&response)
}

fn each<Asked, Item: Default>(
    asked: Vec<Asked>,
    items: &mut Vec<Item>,
    fill: impl Fn(Asked, &mut Item),
) {
    items.resize_with(asked.len(), Item::default);
    asked.into_iter().zip(items).for_each(|(asked, item)| fill(asked, item));
}
