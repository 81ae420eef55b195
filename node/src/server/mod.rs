//! The commands that run nodes.

pub(crate) mod config;
