//! Nothing but the health check is open to a caller without the key.

use std::collections::BTreeSet;

use futures::stream;
use tercet_model::ErrorKind::PermissionDenied;
use tercet_model::Position::Earliest;
use tercet_model::{AccessKey, ROOT_KEY_NAME};
use tercet_proto::v1::cluster_client::ClusterClient;
use tercet_proto::v1::hubs_client::HubsClient;
use tercet_proto::v1::*;
use tercet_tests::{Token, channel, wait_for, wait_until};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Code, Request, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_prost::ProstCodec;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use crate::support::*;

const REFLECTION: &str = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";

/// Calls any method with an empty message.
pub(crate) async fn call_over(channel: Channel, token: &Token, path: &str) -> Result<(), Status> {
    let mut grpc = tonic::client::Grpc::new(InterceptedService::new(channel, token.clone()));
    grpc.ready().await.unwrap();
    let codec = ProstCodec::<(), ()>::default();
    grpc.server_streaming(Request::new(()), path.parse().unwrap(), codec).await.map(drop)
}

#[tokio::test]
async fn a_token_for_one_hub_opens_that_hub_and_no_other() {
    let cluster = one_node().await;
    let own = TestHub::create(&cluster, "orders", 1).await;
    let other = TestHub::create(&cluster, "orders-2", 1).await;
    let (address, token) = (cluster.node(1).address(), Token::signed(cluster.key(), "orders"));

    let mut stub = HubsClient::with_interceptor(channel(address), token);
    let scoped = TestHub { api: Api(stub.clone()), ..own };
    let foreign = TestHub { api: Api(stub.clone()), ..other.clone() };
    assert_refused(foreign.create_group("billing").await, PermissionDenied, "orders");
    assert_refused(foreign.delete_group("billing").await, PermissionDenied, "orders");

    scoped.produce(0, 0..3).await;
    scoped.checkpoint("$Default", &[(0, 1)]).await.unwrap();
    assert_numbers(&scoped.read_from(Earliest).await.numbers(0), 0..3);

    let unchanged = UpdateHubRequest::default;
    scoped.update(UpdateHubRequest { time_retention: max_age(3600), ..unchanged() }).await.unwrap();
    for update in [
        UpdateHubRequest { throughput: Some(Throughput::default()), ..unchanged() },
        UpdateHubRequest { capture: Some(Capture::default()), ..unchanged() },
    ] {
        assert_refused(scoped.update(update).await, PermissionDenied, "orders");
    }

    // Each request of a stream is checked, not only the first.
    let requests = [&scoped, &other].map(|hub| hub.routed(0, numbered([3], SMALL)));
    let mut responses = stub.produce_stream(stream::iter(requests)).await.unwrap().into_inner();
    assert_eq!(responses.message().await.unwrap().unwrap().first_offset, 3);
    assert_eq!(responses.message().await.unwrap_err().code(), Code::PermissionDenied);
    assert_eq!(other.partitions().await[0].end_offset, 0);
}

#[tokio::test]
async fn the_peer_port_refuses_a_stranger_and_a_client_alike() {
    let cluster = one_node().await;
    let config = cluster.node(1).config();
    let peer_port = config["cluster"]["nodes"][0]["peer"].as_str().unwrap();
    for token in [Token(None), Token::signed(cluster.key(), "")] {
        for path in ["/tercet.peer.v1.Peer/Inspect", "/tercet.v1.Hubs/ListHubs"] {
            let refusal = call_over(channel(peer_port), &token, path).await.expect_err(path);
            assert_eq!(refusal.code(), Code::Unauthenticated, "{path}");
        }
    }
}

#[tokio::test]
async fn a_node_with_another_key_is_kept_out_of_the_cluster() {
    let cluster = three_nodes().await;
    let stranger = cluster.node(3);
    stranger.kill();
    stranger.edit_config(|config| config["cluster"]["key"] = "another-clusters-key".into());
    stranger.restart();

    let token = Token::signed(&AccessKey::new(ROOT_KEY_NAME, "another-clusters-key"), "");
    let mut its_view = ClusterClient::with_interceptor(channel(stranger.address()), token);
    let ask = async || its_view.get_status(GetStatusRequest {}).await.ok();
    assert_eq!(reachable(wait_for("the stranger to start", ask).await.get_ref()), [3]);
    cluster.wait_for_status("the others to go on", |status| reachable(status) == [1, 2]).await;
}

#[tokio::test]
async fn the_health_check_needs_no_token() {
    let cluster = one_node().await;
    let mut health = HealthClient::new(channel(cluster.node(1).address()));
    // A node is not ready whenever the machine has kept it from renewing its lease.
    wait_until("a node that serves", async || {
        let answer = health.check(HealthCheckRequest::default()).await.unwrap();
        answer.get_ref().status() == ServingStatus::Serving
    })
    .await;
}

#[tokio::test]
async fn reflection_lists_the_services_to_a_caller_with_a_token() {
    let cluster = one_node().await;
    let (channel, token) = (channel(cluster.node(1).address()), Token::signed(cluster.key(), ""));
    let refusal = call_over(channel.clone(), &Token(None), REFLECTION).await.unwrap_err();
    assert_eq!(refusal.code(), Code::Unauthenticated);
    let mut reflection = ServerReflectionClient::with_interceptor(channel, token);
    let message_request = Some(MessageRequest::ListServices(String::new()));
    let request = ServerReflectionRequest { message_request, ..Default::default() };

    let mut answers = reflection.server_reflection_info(stream::iter([request])).await.unwrap();
    let answer = answers.get_mut().message().await.unwrap().unwrap().message_response;
    let Some(MessageResponse::ListServicesResponse(list)) = answer else { panic!("{answer:?}") };
    let names = BTreeSet::from_iter(list.service.into_iter().map(|service| service.name));
    assert!(names.contains("tercet.v1.Hubs") && names.contains("tercet.v1.Cluster"), "{names:?}");
}
