//! The workload for queues, and the parts from which other loads on them are put together.

mod cycle;
mod ledger;
mod system;
mod tercet;
#[cfg(test)]
mod tests;

pub use cycle::QueueCycle;
pub use ledger::{Entry, Ledger};
pub use system::{QueueReceiver, QueueSender, QueueSystem, Window};
pub use tercet::{BatchSender, SettlingReceiver};
