//! Tells load balancers whether to send clients to this node.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tercet_broker::Broker;
use tercet_proto::v1::{
    access_server, cluster_server, entities_server, hubs_server, members_server, messaging_server,
};
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_server::Health;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use crate::auth::Answer;

const ROUND: Duration = Duration::from_millis(250);
/// The empty name stands for the whole server.
const SERVICES: [&str; 7] = [
    "",
    access_server::SERVICE_NAME,
    cluster_server::SERVICE_NAME,
    entities_server::SERVICE_NAME,
    hubs_server::SERVICE_NAME,
    members_server::SERVICE_NAME,
    messaging_server::SERVICE_NAME,
];

#[derive(Clone)]
pub(crate) struct HealthService(pub Arc<Broker>);

impl HealthService {
    fn status(&self) -> HealthCheckResponse {
        let status =
            if self.0.is_ready() { ServingStatus::Serving } else { ServingStatus::NotServing };
        HealthCheckResponse { status: status.into() }
    }
}

#[tonic::async_trait]
impl Health for HealthService {
    type WatchStream = BoxStream<HealthCheckResponse>;

    async fn check(&self, request: Request<HealthCheckRequest>) -> Answer<HealthCheckResponse> {
        require_known(request.get_ref()).map(|()| Response::new(self.status()))
    }

    async fn watch(&self, request: Request<HealthCheckRequest>) -> Answer<Self::WatchStream> {
        require_known(request.get_ref())?;
        let changes = stream::unfold((self.clone(), None), |(service, told)| async move {
            loop {
                match service.status() {
                    status if told == Some(status) => tokio::time::sleep(ROUND).await,
                    status => return Some((Ok(status), (service, Some(status)))),
                }
            }
        });
        Ok(Response::new(changes.boxed()))
    }
}

fn require_known(request: &HealthCheckRequest) -> Result<(), Status> {
    let is_known = SERVICES.contains(&&*request.service);
    is_known.then_some(()).ok_or_else(|| Status::not_found("there is no such service"))
}
