//! The only place that looks inside a batch, whichever protocol's form it has.
//!
//! A batch is stored as it arrived. A reader of another protocol gets it converted.

mod amqp;
mod events;
pub(crate) mod kafka;
mod messages;

pub use self::events::EventRun;
pub(crate) use self::events::{LoadedBatch, split_events, validate};
pub(crate) use self::messages::{
    accept_messages, convert_messages, in_message, messages, revise_messages,
};
