//! Connecting, and calls of one request and one response.

use std::fmt;
use std::time::Duration;

use tercet_model::{ConnectionString, Error, ErrorKind, Result, ShardId, Timestamp};
use tercet_proto::v1::ProducerSequence;
use tonic::{Response, Status};

use crate::caller::Callers;
use crate::dialer::{self, Connector, Dialer};
use crate::link::Link;
use crate::retry::{Retry, leaves_doubt, restate, verdict};
use crate::router::Router;

/// How a [`Client`] behaves.
#[derive(Clone, Debug)]
pub struct ClientOptions {
    /// How long a call or a stream may go without progress before it fails. Waits
    /// that throttling asks for do not count. Default: 60 seconds.
    pub retry_deadline: Duration,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self { retry_deadline: Duration::from_secs(60) }
    }
}

/// A cluster. Clones are cheap, and share one connection to each node.
#[derive(Clone)]
pub struct Client {
    pub(crate) router: Router,
    pub(crate) callers: Callers,
    options: ClientOptions,
}

impl Client {
    /// Connects with the default options.
    ///
    /// The string has the form
    /// `Endpoint=sb://HOST:PORT;SharedAccessKeyName=…;SharedAccessKey=…` (see [`ConnectionString`]),
    /// and may list several endpoints, separated by commas. One live endpoint is enough. Fails
    /// without retrying if there is none, or if the key is wrong.
    pub async fn connect(connection_string: &str) -> Result<Self> {
        Self::connect_with(&connection_string.parse()?, ClientOptions::default()).await
    }

    /// Like [`connect`](Self::connect), with options.
    pub async fn connect_with(
        connection: &ConnectionString,
        options: ClientOptions,
    ) -> Result<Self> {
        Self::connect_through(connection, options, dialer::connector(connection)?).await
    }

    /// Like [`connect_with`](Self::connect_with), over a transport of the caller's own, such as a
    /// tunnel or a simulated network. TLS is then up to that.
    pub async fn connect_through(
        connection: &ConnectionString,
        options: ClientOptions,
        connector: Connector,
    ) -> Result<Self> {
        Ok(Self {
            router: Router::discover(connection, Dialer::new(connection, connector)?).await?,
            callers: Callers::default(),
            options,
        })
    }

    /// The cluster's time, by which locks expire and scheduled messages become active. It is this
    /// machine's, unless the nodes' answers have shown that to be wrong.
    #[inline]
    pub fn now(&self) -> Timestamp {
        self.router.clock.now()
    }

    /// The same cluster over new connections, which the present runtime drives.
    pub(crate) fn reconnected(&self, stream_window_bytes: u32) -> Self {
        Self { router: self.router.reconnected(stream_window_bytes), ..self.clone() }
    }

    pub(crate) fn retry(&self) -> Retry {
        Retry::new(self.options.retry_deadline)
    }

    /// Makes a call that changes nothing.
    pub(crate) async fn read<R: Clone, T, F: Call<T>>(
        &self,
        request: R,
        call: impl Fn(Link, R) -> F,
    ) -> Result<T> {
        self.attempt(ShardId::CATALOG, request, call).await.map_err(Failed::into_read_error)
    }

    /// Makes a change that is harmless to repeat.
    pub(crate) async fn write<R: Clone, T, F: Call<T>>(
        &self,
        request: R,
        call: impl Fn(Link, R) -> F,
    ) -> Result<T> {
        self.attempt(ShardId::CATALOG, request, call).await.map_err(Failed::into_write_error)
    }

    /// Makes a change that `shard` recognises by its sequence, and so makes once.
    pub(crate) async fn write_once<R: Clone, T, F: Call<T>>(
        &self,
        shard: ShardId,
        request: impl FnOnce(Option<ProducerSequence>) -> R,
        call: impl Fn(Link, R) -> F,
    ) -> Result<T> {
        use ErrorKind::{Conflict, LockLost, MessageNotFound, NotOwner, SessionLockLost};
        let mut caller = self.callers.lend();
        let outcome = self.attempt(shard, request(Some(caller.next())), call).await;
        outcome.map_err(|failed| match failed.last.kind() {
            // The shard has seen no earlier attempt, and would refuse a straggler likewise.
            Conflict | LockLost | MessageNotFound | NotOwner | SessionLockLost => failed.last,
            _ => failed.into_write_error(),
        })
    }

    /// Deletes something. To find it `gone` after an attempt with an unknown outcome is success.
    pub(crate) async fn delete<R: Clone, T, F: Call<T>>(
        &self,
        gone: ErrorKind,
        request: R,
        call: impl Fn(Link, R) -> F,
    ) -> Result<()> {
        match self.attempt(ShardId::CATALOG, request, call).await {
            Ok(_) => Ok(()),
            Err(Failed { last, in_doubt: true }) if last.kind() == gone => Ok(()),
            Err(failed) => Err(failed.into_write_error()),
        }
    }

    /// Makes a call at the leader of `shard`, as often as it takes.
    pub(crate) async fn attempt<R: Clone, T, F: Call<T>>(
        &self,
        shard: ShardId,
        request: R,
        call: impl Fn(Link, R) -> F,
    ) -> Result<T, Failed> {
        let (mut retry, mut in_doubt) = (self.retry(), false);
        loop {
            let link = self.router.pick(shard.into(), retry.detours());
            let attempt = link.within(retry.attempt_timeout(), call(link.clone(), request.clone()));
            match self.router.unless_silent(shard, &link, attempt).await {
                Ok(response) => return Ok(response.into_inner()),
                Err(failure) => {
                    in_doubt |= leaves_doubt(&failure);
                    retry.pause(failure).await.map_err(|last| Failed { last, in_doubt })?;
                }
            }
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("options", &self.options).finish_non_exhaustive()
    }
}

/// A gRPC call under way.
pub(crate) trait Call<T>: Future<Output = Result<Response<T>, Status>> {}

impl<T, F: Future<Output = Result<Response<T>, Status>>> Call<T> for F {}

pub(crate) struct Failed {
    pub last: Error,
    /// Some attempt may have taken effect.
    pub in_doubt: bool,
}

impl Failed {
    pub(crate) fn into_read_error(self) -> Error {
        verdict(&self.last, false)
    }

    pub(crate) fn into_write_error(self) -> Error {
        if !self.in_doubt {
            return self.last;
        }
        let message = format!("{}; the change may or may not have been made", self.last);
        restate(&self.last, ErrorKind::OutcomeUnknown, message)
    }
}
