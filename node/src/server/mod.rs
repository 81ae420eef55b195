//! Running nodes, and setting them up.

mod authority;
pub(crate) mod config;
pub(crate) mod dev;
mod fronts;
pub(crate) mod init;
mod logging;
mod ports;
pub(crate) mod serve;
