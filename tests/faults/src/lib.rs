//! The workload and the checker that every fault test shares, simulated or not.
//!
//! A [`Workload`] uses every kind of entity at once, and writes what its clients see into a
//! [`History`]. [`check()`] says which promises that history breaks.
//!
//! ```text
//! producers ─▶ hub events ─▶ readers, capture
//!                  └▶ members ──┐
//! senders ─▶ queue jobs ────────┼─ transactions ─▶ hub audit, queue invoices
//!         ─▶ sessions of chats ─┘                                   ▲
//!         ─▶ topic news ─▶ a subscription that forwards every other ┘
//!                       ─▶ a subscription that takes all
//! ```
//!
//! ```no_run
//! # use tercet_faults::{Options, Workload, check};
//! # async fn example(clients: &[tercet_client::Client]) -> tercet_client::Result<()> {
//! let workload = Workload::start(clients, Options { seed: 7, ..Options::default() }).await?;
//! workload.note("node 2 is killed");
//! workload.note("node 2 is back");
//! workload.expect_progress(std::time::Duration::ZERO).await;
//! let history = workload.finish().await;
//! assert_eq!(check(&history), []);
//! # Ok(()) }
//! ```
//!
//! The workload reads no clock but tokio's, draws on no randomness but its seed's, and starts no
//! thread, except to read capture files. A history takes some 40 bytes each time that an event is
//! seen, so a long test runs one workload after another.

mod check;
mod history;
mod item;
mod layout;
mod workload;

pub use check::{Rule, Violation, check};
pub use history::{Bounds, History, Operation, OperationId, Summary};
pub use workload::{CaptureFolder, Options, RETRY_DEADLINES, Workload};
