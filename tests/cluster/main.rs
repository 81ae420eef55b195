//! Stories about real `tercet` processes, each with a cluster of its own.
//!
//! They are one test binary because linking is slow. It is a target of the package `tercet`, which
//! makes Cargo build the program first. No story depends on how fast the machine is.

mod support;

mod authorisation;
mod back_pressure;
mod bad_input;
mod catching_up;
mod command_line;
mod consuming;
mod crashes;
mod data_folder;
mod dev;
mod groups;
mod hubs;
mod leadership;
mod other_languages;
mod producing;
mod retention;
