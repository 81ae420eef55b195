//! Capture files: a partition's events as Avro or Parquet, in a folder or an object store.
//!
//! ```text
//! Roots ──resolve──▶ Target ──file──▶ File ──create──▶ Writer ──append…, finish
//!                                      └────probe───▶ Presence
//! ```
//!
//! [`read()`] gives the events back.
//!
//! # Invariants
//!
//! - Every file lies under one of the [`Roots`]. Credentials come from the node, never from a
//!   client, and appear in no message.
//! - Files of different hubs, partitions or seconds have different names.
//! - A file under its name is whole. It is durable once [`Writer::finish`] succeeds or
//!   [`File::probe`] finds it.
//! - A file ends with its [id](FileSpec::id). Writing it again, even at the same time, succeeds and
//!   leaves one file; a file with another id is not replaced.
//! - Encoding, hashing and I/O happen on other threads than the caller's.
//!
//! The crate does not decide which events go into which file, and retries only briefly: the
//! message of a failed attempt is one line that stays the same for as long as the cause does.

mod file;
mod format;
mod location;
mod pattern;
mod read;
mod roots;
mod store;
#[cfg(test)]
mod tests;

pub use file::{Batch, File, FileSpec, Presence, Target, Writer};
pub use read::{CapturedEvent, read};
pub use roots::{RootConfig, Roots};
pub use store::Place;

/// Why something failed, as a clause. Whoever knows the file makes an error of it.
type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Runs `work` on a thread that may block.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Cause> + Send + 'static,
) -> Result<T, Cause> {
    joined(tercet_threads::spawn_blocking(tercet_threads::Need::Other, work)).await
}

async fn joined<T>(task: tokio::task::JoinHandle<Result<T, Cause>>) -> Result<T, Cause> {
    task.await.map_err(|error| match error.is_panic() {
        true => "the work ended in a panic",
        false => "the process is shutting down",
    })?
}
