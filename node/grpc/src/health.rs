//! Tells load balancers whether to send clients to this node.

use std::convert::Infallible;
use std::time::Duration;

use tercet_broker::Broker;
use tercet_proto::v1::{
    cluster_server, entities_server, hubs_server, members_server, messaging_server,
};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

const ROUND: Duration = Duration::from_millis(250);
/// The empty name stands for the whole server.
const SERVICES: [&str; 6] = [
    "",
    cluster_server::SERVICE_NAME,
    entities_server::SERVICE_NAME,
    hubs_server::SERVICE_NAME,
    members_server::SERVICE_NAME,
    messaging_server::SERVICE_NAME,
];

pub(crate) async fn report(broker: &Broker, reporter: HealthReporter) -> Infallible {
    let mut reported = None;
    loop {
        let status =
            if broker.is_ready() { ServingStatus::Serving } else { ServingStatus::NotServing };
        if reported.replace(status) != Some(status) {
            for service in SERVICES {
                reporter.set_service_status(service, status).await;
            }
        }
        tokio::time::sleep(if status == ServingStatus::Serving { ROUND } else { ROUND / 10 }).await;
    }
}
