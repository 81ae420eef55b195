//! The store, on a disk that loses power and rots.

mod damage;
mod mending;
mod power_loss;
mod rig;
mod rows;
mod scrubbing;
mod snapshots;
mod space;
