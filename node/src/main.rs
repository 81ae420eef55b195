//! The `tercet` command: the server and its command-line client.
//!
//! ```text
//! server   `serve`, `dev` and `init`: configuration, ports, and the wiring of the other crates
//! cli      the commands that use a cluster, through the Rust client
//! bench    `bench`, which runs the workloads
//! ```

mod bench;
mod cli;
mod interrupt;
mod private_file;
mod server;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Event hubs, queues and topics, replicated over three zones.
#[derive(Parser)]
#[command(name = "tercet", version)]
enum Command {
    /// Run a whole cluster on this machine, to try Tercet or to develop against it
    Dev(server::dev::Args),
    /// Write the configurations, certificates and key of a cluster on several hosts
    Init(server::init::Args),
    /// Run one node of a cluster
    Serve(server::serve::Args),
    #[command(flatten)]
    Client(Box<cli::Command>),
    /// Measure a cluster under a workload, in a hub that is removed afterwards
    Bench(bench::Args),
    /// Print the script with which a shell completes these commands
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    cli::hide_connection_argument();
    let outcome = match Command::parse() {
        Command::Init(args) => server::init::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "tercet", &mut script);
            io::stdout().write_all(&script).map_err(Into::into)
        }
        Command::Dev(args) => server::dev::run(args),
        Command::Serve(args) => server::serve::run(args),
        Command::Client(command) => cli::run(*command),
        Command::Bench(args) => bench::run(args),
    };
    match outcome {
        Err(error) if !is_closed_pipe(&error) => {
            cli::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// A reader that has seen enough, as `head` does, is no failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_command_has_options_that_clash() {
        super::Command::command().debug_assert();
    }
}
