//! AMQP in the binary messages of a WebSocket.

use std::io;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE,
};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use bytes::Bytes;
use futures::future::ready;
use futures::{SinkExt, StreamExt, TryStreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tercet_broker::Origin;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use crate::Amqp;

/// Azure's name, and the standard's.
const SUBPROTOCOLS: [&str; 2] = ["AMQPWSB10", "amqp"];
/// A client may put all the frames of a batch into one message.
const MAX_MESSAGE_BYTES: usize = 2 << 20;
const READ_BUFFER_BYTES: usize = 16 << 10;

impl Amqp {
    /// The routes at which HTTP becomes a WebSocket. Requests need their `Arc<Origin>` as an extension.
    pub fn websockets(self) -> Router {
        let paths = ["/$servicebus/websocket", "/$servicebus/websocket/"];
        paths
            .into_iter()
            .fold(Router::new(), |router, path| router.route(path, get(upgrade)))
            .with_state(self)
    }

    async fn serve_websocket(self, connection: Upgraded, origin: Arc<Origin>) {
        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
        let config = config
            .max_message_size(Some(MAX_MESSAGE_BYTES))
            .max_frame_size(Some(MAX_MESSAGE_BYTES));
        let socket =
            WebSocketStream::from_raw_socket(TokioIo::new(connection), Role::Server, Some(config));
        let (sink, messages) = socket.await.split();
        let data = messages
            .try_filter(|it| ready(it.is_binary()))
            .map_ok(Message::into_data)
            .map_err(io::Error::other);
        let sink = sink
            .sink_map_err(io::Error::other)
            .with(|bytes: Bytes| ready(io::Result::Ok(Message::Binary(bytes))));
        self.serve_halves(
            Box::pin(StreamReader::new(data)),
            Box::pin(SinkWriter::new(CopyToBytes::new(sink))),
            origin,
        )
        .await;
    }
}

async fn upgrade(
    State(amqp): State<Amqp>,
    Extension(origin): Extension<Arc<Origin>>,
    request: Request,
) -> Response {
    let Some(key) = request.headers().get(SEC_WEBSOCKET_KEY) else {
        return (StatusCode::UPGRADE_REQUIRED, "this path takes AMQP over a WebSocket\n")
            .into_response();
    };
    let lists = request
        .headers()
        .get_all(SEC_WEBSOCKET_PROTOCOL)
        .into_iter()
        .filter_map(|it| it.to_str().ok());
    let offered = Vec::from_iter(lists.flat_map(|list| list.split(',')).map(str::trim));
    let chosen = SUBPROTOCOLS
        .into_iter()
        .find(|name| offered.contains(name))
        .map(|it| [(SEC_WEBSOCKET_PROTOCOL, it)]);
    let accept = [(SEC_WEBSOCKET_ACCEPT, derive_accept_key(key.as_bytes()))];
    tokio::spawn(async move {
        if let Ok(connection) = hyper::upgrade::on(request).await {
            amqp.serve_websocket(connection, origin).await;
        }
    });
    (
        StatusCode::SWITCHING_PROTOCOLS,
        [(CONNECTION, "Upgrade"), (UPGRADE, "websocket")],
        accept,
        chosen,
        (),
    )
        .into_response()
}
