//! Bare gRPC stubs. Unlike the client library they never retry and never choose a node.

use std::time::{Duration, SystemTime};

use tercet_model::{AccessKey, Timestamp};
use tercet_proto::AUTHORIZATION;
use tercet_proto::v1::cluster_client::ClusterClient;
use tercet_proto::v1::hubs_client::HubsClient;
use tercet_proto::v1::members_client::MembersClient;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Status};

use crate::PATIENCE;

/// The `Hubs` service of one node.
pub type HubsRpc = HubsClient<InterceptedService<Channel, Token>>;
/// The `Members` service of one node.
pub type MembersRpc = MembersClient<InterceptedService<Channel, Token>>;
/// The `Cluster` service of one node.
pub type ClusterRpc = ClusterClient<InterceptedService<Channel, Token>>;

/// A connection to `HOST:PORT`, opened by its first call.
pub fn channel(address: &str) -> Channel {
    let endpoint = Channel::from_shared(format!("http://{address}")).expect("HOST:PORT");
    endpoint.timeout(PATIENCE).connect_lazy()
}

/// What each call carries as its authorisation, if anything.
#[derive(Clone)]
pub struct Token(pub Option<String>);

impl Token {
    /// A day's access to the hub named `scope`, or to the whole cluster if that is empty.
    pub fn signed(key: &AccessKey, scope: &str) -> Self {
        let expiry = Timestamp::from(SystemTime::now()) + Duration::from_secs(24 * 3600);
        Self(Some(key.token(&format!("sb://localhost/{scope}"), expiry)))
    }
}

impl Interceptor for Token {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(token) = &self.0 {
            request.metadata_mut().insert(AUTHORIZATION, token.parse().expect("an ASCII token"));
        }
        Ok(request)
    }
}
