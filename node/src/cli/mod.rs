//! The commands that use a cluster. Data goes to standard output, all else to standard error.

mod connection;
mod token;

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;

pub(crate) use self::connection::ConnectionArgs;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print a token for the `authorization` metadata of gRPC calls
    Token(token::Args),
}

pub(crate) fn run(command: Command) -> Result<()> {
    match command {
        Command::Token(args) => token::run(args),
    }
}

/// Prints a line on standard error. Unlike `eprintln!`, it survives a closed pipe.
pub(crate) fn note(line: impl Display) {
    _ = writeln!(io::stderr(), "{line}");
}
