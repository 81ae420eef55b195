//! Stories about real `tercet` processes, each with a cluster of its own.
//!
//! They are one test binary because linking is slow. It is a target of the package `tercet`, which
//! makes Cargo build the program first. No story depends on how fast the machine is.

mod support;

mod access;
mod authorisation;
mod back_pressure;
mod backup;
mod bad_input;
mod capture;
mod catching_up;
mod client_commands;
mod client_reading;
mod client_throttling;
mod command_line;
mod compaction;
mod console;
mod consuming;
mod crashes;
mod data_folder;
mod dev;
mod direct_readers;
mod entity_commands;
mod failover;
mod groups;
mod growth;
mod hubs;
mod leadership;
mod manifest;
mod members;
mod membership;
mod message_commands;
mod messaging;
mod mishaps;
mod observe;
mod other_languages;
mod patterns;
mod processor;
mod processor_crowd;
mod producing;
mod receive_command;
mod retention;
mod sdk;
mod setup;
mod soak;
mod storage;
mod throttling;
mod webhooks;
