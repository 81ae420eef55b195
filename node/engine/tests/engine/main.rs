//! The engine's rules, as stories and against a model.

mod blobs;
mod capture;
mod catalog;
mod compaction;
mod kafka;
mod map;
mod members;
mod model;
mod partitions;
mod queues;
mod readers;
mod replica;
mod salvage;
