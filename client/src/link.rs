//! The connection to one node, and its circuit breaker.

use std::error::Error as _;
use std::iter::successors;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::{Stream, stream};
use tercet_framing::Incoming;
use tercet_model::{Error, ErrorKind, Result};
use tercet_proto::path;
use tercet_proto::v1::access_client::AccessClient;
use tercet_proto::v1::backups_client::BackupsClient;
use tercet_proto::v1::cluster_client::ClusterClient;
use tercet_proto::v1::entities_client::EntitiesClient;
use tercet_proto::v1::hubs_client::HubsClient;
use tercet_proto::v1::members_client::MembersClient;
use tercet_proto::v1::messaging_client::MessagingClient;
use tercet_proto::v1::{ConsumeRequest, ConsumeResponse, GetTopologyRequest, Topology};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, ConnectError, Status};

use crate::dialer::Dialer;
use crate::token::Signer;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A node that has been silent this long is pinged, and given up after [`PING_TIMEOUT`] more.
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(4);

/// What a node may send on a stream that is not being read, unless the link has its own window.
pub(crate) const STREAM_WINDOW_BYTES: u32 = 4 << 20;
/// Far above the stream window, so that stalled consumers do not starve the other calls.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;
const FRAME_BYTES: u32 = 2 << 20;
/// Deferred messages come up to 3 MiB at a time, and then with what settlements have added.
const MAX_RESPONSE_BYTES: usize = 128 << 20;

type Transport = InterceptedService<Channel, Signer>;

/// Connects on first use, and again after a break.
///
/// The breaker opens when the transport fails and closes when the node answers a
/// [probe](Self::probe), so callers' requests are not spent on finding out that it is back.
#[derive(Clone)]
pub(crate) struct Link {
    address: Arc<str>,
    transport: Transport,
    breaker_open: Arc<AtomicBool>,
}

impl Link {
    pub(crate) fn new(address: &str, dialer: &Dialer, stream_window_bytes: u32) -> Result<Self> {
        let endpoint = Endpoint::from_shared(format!("http://{address}"))
            .map_err(|_| Error::invalid(format!("{address:?} is not a HOST:PORT")))?
            .tcp_nodelay(true)
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(stream_window_bytes)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES);
        Ok(Self {
            address: address.into(),
            transport: InterceptedService::new((dialer.connector)(endpoint), dialer.signer.clone()),
            breaker_open: Arc::default(),
        })
    }

    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    pub(crate) fn access(&self) -> AccessClient<Transport> {
        AccessClient::new(self.transport.clone())
    }

    pub(crate) fn hubs(&self) -> HubsClient<Transport> {
        HubsClient::new(self.transport.clone())
    }

    pub(crate) fn members(&self) -> MembersClient<Transport> {
        MembersClient::new(self.transport.clone())
    }

    pub(crate) fn entities(&self) -> EntitiesClient<Transport> {
        EntitiesClient::new(self.transport.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES)
    }

    pub(crate) fn messaging(&self) -> MessagingClient<Transport> {
        MessagingClient::new(self.transport.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES)
    }

    /// Opens a stream whose batches are not copied.
    pub(crate) async fn stream<Response: prost::Message + Default>(
        &self,
        path: &'static str,
        requests: impl Stream<Item: prost::Message + 'static> + Send + 'static,
    ) -> Result<Incoming<Response>, Status> {
        tercet_framing::call(self.transport.clone(), path, requests).await
    }

    pub(crate) async fn consume(
        &self,
        request: ConsumeRequest,
    ) -> Result<Incoming<ConsumeResponse>, Status> {
        self.stream(path::CONSUME, stream::iter([request])).await
    }

    pub(crate) fn cluster(&self) -> ClusterClient<Transport> {
        ClusterClient::new(self.transport.clone())
    }

    pub(crate) fn backups(&self) -> BackupsClient<Transport> {
        BackupsClient::new(self.transport.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES)
    }

    pub(crate) fn is_up(&self) -> bool {
        !self.breaker_open.load(Ordering::Relaxed)
    }

    /// Asks the node what it knows of the cluster, and sets the breaker by whether it tells.
    pub(crate) async fn probe(&self, limit: Duration) -> Result<Topology> {
        let answer = self.within(limit, self.cluster().get_topology(GetTopologyRequest {})).await;
        self.breaker_open.store(answer.is_err(), Ordering::Relaxed);
        answer.map(tonic::Response::into_inner)
    }

    /// The result of a call to this node, if it comes within `limit`.
    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T> {
        let answer = tokio::time::timeout(limit, call).await.map_err(|_| self.silence())?;
        answer.map_err(|status| self.failure(&status))
    }

    /// The error that `status` stands for. Opens the breaker if the transport is to blame.
    pub(crate) fn failure(&self, status: &Status) -> Error {
        if let Some(reported) = tercet_proto::from_status(status) {
            return reported;
        }
        let address = &self.address;
        if status.code() == Code::Unimplemented {
            return Error::invalid(format!("the server at {address} does not know this call"));
        }
        self.breaker_open.store(true, Ordering::Relaxed);
        let causes = || successors(status.source(), |&cause| cause.source());
        let root = causes().last().map_or_else(|| status.message().to_owned(), ToString::to_string);
        if causes().any(|cause| cause.is::<ConnectError>()) {
            Error::unavailable(format!("cannot connect to {address}: {root}"))
        } else {
            Error::new(
                ErrorKind::OutcomeUnknown,
                format!("lost the connection to {address}: {root}"),
            )
        }
    }

    /// The error for an answer that is overdue.
    pub(crate) fn silence(&self) -> Error {
        let message =
            format!("{} did not answer in time; a majority of zones may be down", self.address);
        Error::new(ErrorKind::OutcomeUnknown, message)
    }

    /// The error for a stream that the node ended with work left.
    pub(crate) fn hang_up(&self) -> Error {
        Error::new(ErrorKind::OutcomeUnknown, format!("{} ended the stream early", self.address))
    }
}
