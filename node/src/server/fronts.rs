//! Hands each client's connection to the front end that speaks its protocol.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::{join4, pending, ready};
use futures::{FutureExt, Stream, StreamExt};
use tercet_amqp::Amqp;
use tercet_broker::Broker;
use tercet_gate::{Connection, Protocol, serve_http};
use tokio_util::sync::CancellationToken;

use super::config::Port;
use super::ports::{Gates, Ports};

/// After `closing` it takes no new clients, and returns once the calls of its gRPC clients have ended.
pub(super) async fn serve(
    broker: &Arc<Broker>,
    gates: &Gates,
    mut ports: Ports<'_>,
    closing: &CancellationToken,
) -> Result<()> {
    let console = tercet_console::router(tercet_console::Node {
        broker: Arc::clone(broker),
        gates: gates.named().into(),
        grpc: tercet_grpc::service(Arc::clone(broker)),
    });
    let console =
        spawn_each(ports.connections(Port::Console), move |it| serve_http(it, console.clone()));

    let blobs = tercet_azure_http::blob_router(Arc::clone(broker));
    let blobs = spawn_each(ports.connections(Port::Blob), move |it| serve_http(it, blobs.clone()));

    let queues = tercet_azure_http::queue_router(Arc::clone(broker));
    let queues =
        spawn_each(ports.connections(Port::Queue), move |it| serve_http(it, queues.clone()));
    let kafka = tercet_kafka::Server::new(Arc::clone(broker));
    let kafka = spawn_each(ports.connections(Port::Kafka), move |connection| {
        let origin = Arc::clone(&connection.origin);
        kafka.clone().serve(connection, origin)
    });

    let amqp = Amqp { broker: Arc::clone(broker), closing: closing.clone() };
    let http = tercet_azure_http::router(Arc::clone(broker)).merge(amqp.clone().websockets());
    let clients = ports.connections(Port::Client).take_until(closing.cancelled());
    let grpc = clients.filter_map(|connection| {
        match connection.protocol {
            Protocol::Http2 => return ready(Some(Ok(connection))),
            Protocol::Amqp => {
                let origin = Arc::clone(&connection.origin);
                tokio::spawn(amqp.clone().serve(connection, origin));
            }
            Protocol::Other => _ = tokio::spawn(serve_http(connection, http.clone())),
        }
        ready(None)
    });
    // Not tasks of their own: the ports must be free by the time the data folder is.
    tokio::select! {
        served = tercet_grpc::serve(Arc::clone(broker), grpc) => served.context("cannot serve clients"),
        never = join4(console, blobs, queues, kafka).then(|_| pending()) => never,
    }
}

fn spawn_each<Served: Future<Output = ()> + Send + 'static>(
    connections: impl Stream<Item = Connection>,
    serve: impl Fn(Connection) -> Served,
) -> impl Future<Output = ()> {
    connections.for_each(move |connection| {
        tokio::spawn(serve(connection));
        ready(())
    })
}
