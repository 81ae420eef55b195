//! Queues and topics: the stories in `scripts`, and random histories against a model.

mod histories;
mod leader;
mod losses;
mod model;
mod receiver;
mod script;
mod shard;
mod stage;
mod steps;
mod webhooks;
