//! Plain HTTP on loopback: requests to a node, and servers for it to call.

use std::net::SocketAddr;

use axum::Router;
use futures::StreamExt;
use tercet_gate::{Gate, PlainText, Rules, serve_http};
use tercet_tests::in_time;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::task::AbortOnDropHandle;

/// The status and the body that a `GET` of `path` is answered with, if any.
pub(crate) async fn http_get(address: &str, path: &str, header: &str) -> Option<(u16, String)> {
    let request = format!("GET {path} HTTP/1.0\r\n{header}\r\n\r\n");
    http_from("127.0.0.1", address, request.as_bytes()).await
}

/// The same for any `request`, sent from the loopback address `source`.
pub(crate) async fn http_from(
    source: &str,
    address: &str,
    request: &[u8],
) -> Option<(u16, String)> {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(SocketAddr::new(source.parse().unwrap(), 0)).unwrap();
    let (mut stream, mut reply) =
        (socket.connect(address.parse().unwrap()).await.ok()?, String::new());
    stream.write_all(request).await.ok()?;
    // A reset may follow a whole reply.
    _ = in_time("a reply", stream.read_to_string(&mut reply)).await;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
}

/// Serves until it is dropped.
pub(crate) struct MockServer {
    pub url: String,
    _task: AbortOnDropHandle<()>,
}

impl MockServer {
    /// `router` is given the server's URL.
    pub(crate) async fn start(router: impl FnOnce(&str) -> Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (router, gate) = (router(&url), Gate::new(Rules::new(PlainText::Loopback, 100), None));
        let served =
            gate.connections(vec![listener]).for_each_concurrent(None, move |connection| {
                connection.origin.note_authenticated();
                serve_http(connection, router.clone())
            });
        Self { url, _task: AbortOnDropHandle::new(tokio::spawn(served)) }
    }
}
