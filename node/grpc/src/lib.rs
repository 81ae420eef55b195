//! The gRPC front end: `tercet.v1`, reflection and health. It translates, and nothing else.
//!
//! # Invariants
//!
//! - No body is read before its token is checked. Only the health service needs none.
//! - A broker's error reaches the caller with its kind, by [`tercet_proto::to_status`].
//! - No call is retried here. That is left to the client, which knows the other nodes.

mod access;
mod auth;
mod backups;
mod cluster;
mod convert;
mod entities;
mod health;
mod hubs;
mod members;
mod messaging;
mod oversized;
mod streams;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use tercet_broker::Broker;
use tercet_framing::Route;
use tercet_proto::path;
use tercet_proto::v1::access_server::AccessServer;
use tercet_proto::v1::backups_server::BackupsServer;
use tercet_proto::v1::cluster_server::ClusterServer;
use tercet_proto::v1::entities_server::EntitiesServer;
use tercet_proto::v1::hubs_server::HubsServer;
use tercet_proto::v1::members_server::MembersServer;
use tercet_proto::v1::messaging_server::MessagingServer;
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::body::Body;
use tonic::codegen::http;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::Connected;
use tonic_health::pb::health_server::HealthServer;
use tower::util::BoxCloneSyncService;
use tower::{ServiceExt, service_fn};

use crate::access::AccessService;
use crate::backups::BackupsService;
use crate::cluster::ClusterService;
use crate::entities::EntitiesService;
use crate::health::HealthService;
use crate::hubs::HubsService;
use crate::members::MembersService;
use crate::messaging::MessagingService;

/// What a caller may have sent that the node has not begun to read.
const STREAM_WINDOW: u32 = 2 << 20;
/// Several streams' worth, so that those held back do not block the other calls.
const CONNECTION_WINDOW: u32 = 16 << 20;
const MAX_FRAME: u32 = 2 << 20;
const MAX_STREAMS_PER_CONNECTION: u32 = 2048;
const MAX_HEADER_BYTES: u32 = 32 << 10;
/// Frees what a caller that vanished without closing its connection still holds.
const PING_INTERVAL: Duration = Duration::from_secs(60);

/// Serves clients on `connections`. When that stream ends, it asks them to go elsewhere, and returns once
/// their calls have ended.
pub async fn serve<Io>(
    broker: Arc<Broker>,
    connections: impl Stream<Item = io::Result<Io>>,
) -> Result<(), tonic::transport::Error>
where
    Io: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
{
    Server::builder()
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(MAX_FRAME)
        .http2_max_header_list_size(MAX_HEADER_BYTES)
        .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_INTERVAL))
        // Only with a signal does tonic wind connections down; the end of the stream then starts that.
        .serve_with_incoming_shutdown(service(broker), connections, std::future::pending())
        .await
}

/// The API without a transport. A request may have its `Arc<Origin>` as an extension.
pub fn service(
    broker: Arc<Broker>,
) -> BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Infallible> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(tercet_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let valid = "the descriptors come from the build";
    let hubs = HubsServer::new(HubsService).max_decoding_message_size(oversized::MAX_REQUEST_BYTES);
    let hubs = Route { path: path::CONSUME, handler: hubs::consume, others: hubs };
    let messaging = MessagingServer::new(MessagingService)
        .max_decoding_message_size(oversized::MAX_MESSAGING_REQUEST_BYTES);
    let messaging = Route { path: path::RECEIVE, handler: messaging::receive, others: messaging };
    let health = HealthServer::new(HealthService(Arc::clone(&broker)));
    let routes = Routes::new(health.max_decoding_message_size(MAX_HEADER_BYTES as usize))
        .add_service(hubs)
        .add_service(messaging)
        .add_service(AccessServer::new(AccessService))
        .add_service(EntitiesServer::new(EntitiesService))
        .add_service(MembersServer::new(MembersService))
        .add_service(BackupsServer::new(BackupsService))
        .add_service(ClusterServer::new(ClusterService))
        .add_service(reflection().build_v1().expect(valid))
        .add_service(reflection().build_v1alpha().expect(valid))
        .prepare();
    let authenticated =
        service_fn(move |request| auth::authenticate(Arc::clone(&broker), routes.clone(), request));
    BoxCloneSyncService::new(authenticated.map_response(oversized::in_response))
}
