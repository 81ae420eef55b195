//! The store, on a disk that loses power and rots.

mod damage;
mod power_loss;
mod rig;
mod rows;
mod snapshots;
mod space;
