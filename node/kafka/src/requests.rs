//! The requests that are served, with their versions.
//!
//! The versions stop short of topic ids, leader epochs and fetch sessions. Every client does without them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse};
use tercet_broker::{Origin, Requester};

use crate::wire::{Answer, Request};
use crate::{Hangup, admin, fetch, groups, list_offsets, metadata, produce};

/// A request of a caller that has authenticated.
pub(crate) struct Call {
    pub requester: Requester,
    pub origin: Arc<Origin>,
    pub request: Request,
}

/// Defines [`SUPPORTED`], and [`answer`] for the requests that have a plain handler.
macro_rules! requests {
    ($($key:ident $versions:expr $(=> $handler:path)?,)*) => {
        const SUPPORTED: &[(ApiKey, RangeInclusive<i16>)] = &[$((ApiKey::$key, $versions)),*];

        pub(crate) async fn answer(mut call: Call) -> Result<Answer, Hangup> {
            match call.request.key {
                $($(ApiKey::$key => {
                    let body = call.request.decode()?;
                    call.request.answer(&Box::pin($handler(&call, body)).await?)
                })?)*
                ApiKey::Fetch => fetch::fetch(call).await,
                other => unreachable!("the connection answers {other:?} itself"),
            }
        }

        /// Decodes a request as its handler would take it.
        #[cfg(any(test, feature = "fuzzing"))]
        pub(crate) fn decode(request: &mut Request) -> Result<(), Hangup> {
            fn like<Body, T>(_: fn(&'static Call, Body) -> T, body: Body) {
                drop(body);
            }
            match request.key {
                $($(ApiKey::$key => request.decode().map(|body| like($handler, body)),)?)*
                ApiKey::Fetch => request.decode::<kafka_protocol::messages::FetchRequest>().map(drop),
                _ => request.decode::<kafka_protocol::messages::ProduceRequest>().map(drop),
            }
        }
    };
}

requests! {
    ApiVersions 0..=4,
    SaslHandshake 0..=1,
    SaslAuthenticate 0..=2,
    Metadata 0..=10 => metadata::metadata,
    DescribeCluster 0..=1 => metadata::describe_cluster,

    InitProducerId 0..=4 => produce::init_producer_id,
    Produce 3..=9,
    Fetch 4..=11,
    ListOffsets 1..=6 => list_offsets::list_offsets,

    FindCoordinator 0..=3 => groups::find_coordinator,
    JoinGroup 0..=9 => groups::join,
    SyncGroup 0..=5 => groups::sync,
    Heartbeat 0..=4 => groups::heartbeat,
    LeaveGroup 0..=5 => groups::leave,
    OffsetCommit 2..=8 => groups::commit_offsets,
    OffsetFetch 1..=7 => groups::fetch_offsets,

    ListGroups 0..=4 => admin::list_groups,
    DescribeGroups 0..=5 => admin::describe_groups,
    DeleteGroups 0..=2 => admin::delete_groups,
    CreateTopics 2..=6 => admin::create_topics,
    DeleteTopics 1..=5 => admin::delete_topics,
    CreatePartitions 0..=3 => admin::create_partitions,
    DescribeConfigs 1..=4 => admin::describe_configs,
    AlterConfigs 0..=2 => admin::replace_configs,
    IncrementalAlterConfigs 0..=1 => admin::change_configs,
}

pub(crate) fn is_supported(Request { key, version, .. }: &Request) -> bool {
    SUPPORTED.iter().any(|(supported, versions)| supported == key && versions.contains(version))
}

pub(crate) fn versions(mut request: Request) -> Result<Answer, Hangup> {
    let advertised = SUPPORTED.iter().map(|(key, versions)| {
        // librdkafka before 2.11 compresses nothing otherwise. Kafka 4 makes the same false claim.
        let least = if *key == ApiKey::Produce { 0 } else { *versions.start() };
        ApiVersion::default()
            .with_api_key(*key as i16)
            .with_min_version(least)
            .with_max_version(*versions.end())
    });
    let mut response = ApiVersionsResponse::default().with_api_keys(advertised.collect());
    if !is_supported(&request) {
        (request.version, response.error_code) = (0, ResponseError::UnsupportedVersion.code());
    }
    request.answer(&response)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40_000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Small numbers are plausible lengths, and so lead deep into a request.
        #[test]
        fn no_bytes_make_the_decoder_panic(
            key in select(Vec::from_iter(ApiKey::iter())),
            version in -1..14i16,
            rest in vec(prop_oneof![8 => Just(0u8), 4 => 1..4u8, 1 => Just(0xff), 1 => any::<u8>()], 0..80),
        ) {
            let frame = [&(key as i16).to_be_bytes()[..], &version.to_be_bytes(), &rest].concat();
            crate::fuzzing::take_request(&frame);
        }
    }

    #[test]
    fn a_frame_too_short_for_a_header_is_refused() {
        for len in 0..10 {
            assert!(Request::read([0, 3, 0, 1, 0, 0, 0, 0, 0][..len].to_vec().into()).is_err());
        }
    }

    #[test]
    fn an_unknown_version_of_the_first_request_gets_the_known_ones_in_the_oldest_form() {
        let request = Request::read(vec![0, 18, 0, 99, 0, 0, 0, 7, 0, 0, 0].into()).unwrap();
        let answer = versions(request).unwrap().concat();
        assert_eq!(answer[..10], [0, 0, 0, 7, 0, 35, 0, 0, 0, SUPPORTED.len() as u8]);
        assert_eq!(answer.len(), 10 + 6 * SUPPORTED.len());
    }
}
