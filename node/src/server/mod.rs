//! The commands that run nodes.

pub(crate) mod config;
pub(crate) mod dev;
pub(crate) mod serve;
