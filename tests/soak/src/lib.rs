//! Does to real `tercet` processes every harm that they promise to survive, under the workload of
//! [`tercet_faults`]. It needs no privileges.
//!
//! One cluster lives through a whole [`Soak`]. The soak goes in *rounds*, each with a workload and
//! a history of its own, so memory and disk do not grow with its length. A round is a series of
//! *episodes* from the schedule: a few faults that overlap, their healing, and the wait for a
//! healthy cluster and for progress.
//!
//! A seed fixes the faults and the workload's choices, but not how they interleave.

mod ballast;
mod damage;
mod operator;
mod rig;
mod schedule;
mod soak;

pub use rig::Rig;
pub use schedule::{Fault, Kind};
pub use soak::{Failure, Plan, Report, Soak};
