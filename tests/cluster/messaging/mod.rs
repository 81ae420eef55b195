//! Queues and topics, through the client library.

mod bad_input;
mod entities;
mod failover;
mod forwarding;
mod handlers;
mod receiving;
mod redrive;
mod sending;
mod sessions;
mod settling;
mod topics;
mod transactions;
