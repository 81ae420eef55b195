//! AMQP 1.0's types and messages.
//!
//! Nothing is decoded into a tree. An [`Item`] borrows from its input, and a [`Writer`] copies the
//! parts that are passed on, so a message keeps every section and type that it came with.
//!
//! # Invariants
//!
//! - Reading allocates nothing, and takes time in proportion to the input.
//! - Whatever [`Item::read`] accepts is whole: lengths add up, text is UTF-8, and it is nested no
//!   deeper than [`MAX_DEPTH`].

mod code;
mod item;
mod neutral;
mod sections;
#[cfg(test)]
mod tests;
mod writer;

pub use item::{Flaw, Item, MAX_DEPTH};
pub use neutral::{PARTITION_KEY, SCHEDULED, own_form, to_value};
pub use sections::{Section, Sections};
pub use writer::Writer;
