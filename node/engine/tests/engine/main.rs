//! The engine's rules, as stories and against a model.

mod catalog;
mod model;
mod partitions;
mod replica;
