//! The AMQP 1.0 front end, as Azure's SDKs for Event Hubs and Service Bus speak it. It translates, and
//! nothing else.
//!
//! ```text
//! connection   reads and writes a socket or a WebSocket, and gives each link a task
//! wire         the protocol's state machine, without I/O
//! link         a task's handle on that
//! links        what each kind of link does: send, read a hub, receive, transact, request
//! management   the operations of `$cbs` and `$management`
//! ```
//!
//! # Invariants
//!
//! - A delivery is accepted, and a settlement confirmed, only once the broker has committed it.
//! - What fails for want of a leader is tried again here, under the same request number. If that goes
//!   on too long, the client gets an error that every SDK retries.
//! - A request to `$management` and a commit take effect after the settlements that came before them.

mod address;
mod annotate;
mod connection;
mod fault;
mod link;
mod links;
mod management;
mod outgoing;
mod settling;
mod turns;
mod websocket;
mod wire;

pub use connection::Amqp;
#[cfg(feature = "fuzzing")]
pub use wire::fuzzing;
