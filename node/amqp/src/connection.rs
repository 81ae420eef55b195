//! Moves a connection's bytes between its socket and its [`Wire`], and its events to the links' tasks.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures::future::OptionFuture;
use tercet_broker::{Broker, Origin};
use tercet_model::AccessKey;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::fault::Fault;
use crate::link::{Input, Link, Shared, Ticket};
use crate::links;
use crate::wire::{Event, IDLE_TIMEOUT, LinkId, SaslOutcome, Wire};

const IDLE_READ_BYTES: usize = 1 << 10;
const BUSY_READ_BYTES: usize = 256 << 10;
/// A client that has sent this much which is not yet dealt with is not read from.
const MAX_PENDING_BYTES: usize = 16 << 20;
const MAX_PENDING_BYTES_OF_STRANGER: usize = 256 << 10;
/// What any delivery or settlement counts as at least.
const MIN_WEIGHT: usize = 256;
/// Nor is one that leaves this much unread.
const MAX_UNREAD_BYTES: usize = 4 << 20;
/// For the links to finish what the client asked for last, and again for the last frames to leave.
const TIME_TO_CLOSE: Duration = Duration::from_secs(2);

type Reader = Pin<Box<dyn AsyncRead + Send>>;
type Writer = Pin<Box<dyn AsyncWrite + Send>>;

/// Serves AMQP for one node.
#[derive(Clone)]
pub struct Amqp {
    pub broker: Arc<Broker>,
    /// Sends every client to another node.
    pub closing: CancellationToken,
}

impl Amqp {
    /// Serves a connection until it ends.
    pub async fn serve(
        self,
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
        origin: Arc<Origin>,
    ) {
        let (reader, writer) = tokio::io::split(stream);
        self.serve_halves(Box::pin(reader), Box::pin(writer), origin).await;
    }

    pub(crate) async fn serve_halves(self, reader: Reader, writer: Writer, origin: Arc<Origin>) {
        let shared = Arc::new(Shared::new(self.broker, Arc::clone(&origin)));
        let pending = Arc::new(Semaphore::new(MAX_PENDING_BYTES_OF_STRANGER));
        let mut dispatcher = Dispatcher {
            shared: &shared,
            origin,
            pending,
            is_trusted: false,
            tickets: 0,
            links: HashMap::new(),
            tasks: TaskTracker::new(),
        };
        let reading = async {
            let fault = tokio::select! {
                fault = dispatcher.read(reader) => fault,
                fault = shared.failure() => Some(fault),
                () = self.closing.cancelled() => Some(Fault::go_elsewhere("the node is stopping; connect again")),
            };
            dispatcher.finish().await;
            shared.finish(fault.as_ref());
            sleep(TIME_TO_CLOSE).await;
        };
        tokio::select! {
            () = reading => {}
            _ = write(&shared, writer) => {}
        }
        shared.finish(None);
    }
}

struct Dispatcher<'a> {
    shared: &'a Arc<Shared>,
    origin: Arc<Origin>,
    /// A permit for each byte.
    pending: Arc<Semaphore>,
    is_trusted: bool,
    tickets: u64,
    links: HashMap<LinkId, mpsc::UnboundedSender<Input>>,
    tasks: TaskTracker,
}

impl Dispatcher<'_> {
    /// Returns when the connection must end, and why if the client should be told.
    async fn read(&mut self, mut reader: Reader) -> Option<Fault> {
        let (mut input, mut was_busy) = (BytesMut::new(), false);
        loop {
            if input.is_empty() && !was_busy {
                input = BytesMut::new();
            }
            if input.capacity() - input.len() < IDLE_READ_BYTES {
                input.reserve(if was_busy && self.is_trusted {
                    BUSY_READ_BYTES
                } else {
                    IDLE_READ_BYTES.max(input.len())
                });
            }
            let Ok(read) = timeout(2 * IDLE_TIMEOUT, reader.read_buf(&mut input)).await else {
                return Some(Fault::go_elsewhere("the connection has been silent for too long"));
            };
            was_busy = read.ok().filter(|&len| len > 0)? >= IDLE_READ_BYTES;
            self.lift_limits();
            while let Some(event) = self.shared.with(|wire| wire.next_event(&mut input)) {
                self.dispatch(event).await;
            }
            if self.shared.with(|wire| wire.is_ending()) {
                return None;
            }
            self.shared.note_room();
            let limit =
                if self.is_trusted { MAX_UNREAD_BYTES } else { MAX_PENDING_BYTES_OF_STRANGER };
            self.shared.until(|wire| wire.output_bytes() < limit).await;
        }
    }

    fn lift_limits(&mut self) {
        if !self.is_trusted && self.origin.is_authenticated() {
            self.is_trusted = true;
            self.pending.add_permits(MAX_PENDING_BYTES - MAX_PENDING_BYTES_OF_STRANGER);
            self.shared.with(Wire::note_authenticated);
        }
    }

    async fn dispatch(&mut self, event: Event) {
        let (id, input) = match event {
            Event::Credentials { user, password } => {
                let outcome = match self
                    .shared
                    .requester
                    .present_key(&AccessKey::new(user, password), None)
                    .await
                {
                    Ok(()) => SaslOutcome::Accepted,
                    Err(error) if error.kind().is_transient() => SaslOutcome::TryAgain,
                    Err(_) => SaslOutcome::Refused,
                };
                self.lift_limits();
                return self.shared.with(|wire| wire.conclude_sasl(outcome));
            }
            Event::Attach(id, attach) => {
                let (sender, inbox) = mpsc::unbounded_channel();
                self.links.retain(|_, link| !link.is_closed());
                self.links.insert(id, sender);
                self.tasks
                    .spawn(links::serve(Link::new(Arc::clone(self.shared), id, inbox), attach));
                return;
            }
            Event::Detached(id) => return drop(self.links.remove(&id)),
            Event::Flow(id) => (id, Input::Flow(self.ticket(0, false).await)),
            Event::Delivery(id, delivery) => {
                let ticket =
                    self.ticket(delivery.payload.len(), delivery.transaction.is_some()).await;
                (id, Input::Delivery(delivery, ticket))
            }
            Event::Disposition(id, disposition) => {
                let ticket = self.ticket(disposition.state.details.len(), true).await;
                (id, Input::Disposition(disposition, ticket))
            }
        };
        if let Some(link) = self.links.get(&id) {
            _ = link.send(input);
        }
    }

    async fn ticket(&mut self, bytes: usize, holds_up_requests: bool) -> Ticket {
        let room = Arc::clone(&self.pending).acquire_many_owned((bytes + MIN_WEIGHT) as u32).await;
        self.tickets += 1;
        let turn = holds_up_requests.then(|| self.shared.turns.take(self.tickets));
        Ticket { _room: room.ok(), place: self.tickets, turn }
    }

    /// So that what a client did before it closed has taken effect when that is confirmed.
    async fn finish(&mut self) {
        self.links.clear();
        self.tasks.close();
        _ = timeout(TIME_TO_CLOSE, self.tasks.wait()).await;
    }
}

/// Returns when the last frame has left.
async fn write(shared: &Shared, mut writer: Writer) -> std::io::Result<()> {
    let mut spare = Vec::new();
    loop {
        let (mut bytes, heartbeat, is_last) = shared.take_output(std::mem::take(&mut spare));
        if !bytes.is_empty() {
            writer.write_all(&bytes).await?;
            writer.flush().await?;
            bytes.clear();
            spare = bytes;
        } else if is_last {
            return writer.shutdown().await;
        } else {
            drop(bytes);
            tokio::select! {
                () = shared.has_output() => {}
                Some(()) = OptionFuture::from(heartbeat.map(sleep)) => shared.with(Wire::heartbeat),
            }
        }
    }
}
