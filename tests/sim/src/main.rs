//! A seeded simulation of a Tercet cluster and its clients.
//!
//! The real nodes and the real client run on one thread, over simulated disks, clocks and
//! connections. A seed decides everything, so it replays its failure exactly.
//!
//! ```text
//! scenarios   what happens: a script, or faults at random
//! trial       the workload and the checker of tercet-faults, around a scenario
//! operator    changes of membership
//! world       processes, ticks, faults
//! network     connections                os   clocks and entropy
//! ```
//!
//! Two things are not simulated. RocksDB and the files beside it lie in a real folder, and never
//! tear or rot. Work that would have a thread of its own runs in whole pieces, so races between
//! threads are for the tests of real processes to find.

mod batch;
mod fault;
mod logs;
mod network;
mod operator;
mod os;
mod report;
mod sabotage;
mod scenarios;
mod settings;
mod trial;
mod world;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::process::ExitCode;
use std::thread;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::batch::Batch;
use crate::scenarios::Scenario;
use crate::settings::Settings;
use crate::trial::Trial;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Ends a run in which some task spins, so that simulated time stands still.
const MAX_CPU_SECONDS: u64 = 120;
/// Unoptimised futures are large.
const STACK_BYTES: usize = 64 << 20;

/// Simulates a Tercet cluster under faults, and checks what its clients saw.
#[derive(Parser)]
struct Args {
    /// Run these seeds, and print those that fail
    #[arg(long, value_name = "FROM..UNTIL", value_parser = parse_range, default_value = "0..100")]
    seeds: Range<u64>,
    /// Run this seed, and show its logs
    #[arg(long, conflicts_with = "seeds")]
    seed: Option<u64>,
    /// A scenario, or `scripted` for every script that must pass
    #[arg(long, default_value = "random")]
    scenario: String,
    /// How many seeds run at once [default: one for each core]
    #[arg(long)]
    jobs: Option<NonZeroUsize>,
    /// Which logs `--seed` shows; add `history=info` for what the clients saw
    #[arg(long, value_name = "FILTER", default_value = "tercet=info")]
    log: String,
    #[arg(long, hide = true, requires = "seed")]
    in_this_process: bool,
}

fn parse_range(text: &str) -> Result<Range<u64>> {
    let (from, until) = text.split_once("..").context("write it like 0..100")?;
    let range = from.parse()?..until.parse()?;
    ensure!(!range.is_empty(), "it holds no seed");
    Ok(range)
}

fn main() -> Result<ExitCode> {
    ensure!(cfg!(target_os = "linux"), "the simulation runs on Linux only");
    let Args { seeds, seed, scenario, jobs, log, in_this_process } = Args::parse();
    let (scenarios, filter) = (scenarios::named(&scenario)?, log.parse()?);
    if let (Some(seed), true) = (seed, in_this_process) {
        logs::install(filter);
        return simulate(scenarios[0], seed);
    }
    let batch = Batch {
        scenarios: scenarios.iter().map(|scenario| scenario.name).collect(),
        seeds: seed.map_or(seeds, |seed| seed..seed.saturating_add(1)),
        jobs: if seed.is_some() {
            1
        } else {
            jobs.map_or_else(thread::available_parallelism, Ok)?.get()
        },
        log: seed.map(|_| log),
    };
    Ok(if batch.run()? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Runs on a new thread, whose generators and hash keys have yet to be seeded.
fn simulate(scenario: Scenario, seed: u64) -> Result<ExitCode> {
    setrlimit(
        Resource::Cpu,
        Rlimit { current: Some(MAX_CPU_SECONDS), maximum: Some(MAX_CPU_SECONDS) },
    )?;
    report::fail_on_panic();
    let simulation = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        os::simulate(seed);
        let mut settings = Settings::draw();
        (scenario.adjust)(&mut settings);
        let mut trial = Trial::begin(settings);
        (scenario.script)(&mut trial);
        trial.conclude()
    })?;
    _ = simulation.join();
    unreachable!("a report ends the process")
}
