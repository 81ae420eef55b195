//! `tercet bench`: one workload against any cluster, in a hub or queue that it removes afterwards.

mod load;

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tercet_workloads::Report;

use self::load::{AnyTrial, Load};
use crate::cli::{ConnectionArgs, note};
use crate::interrupt::Interrupts;

/// Opens the connections and touches the buffers before anything is measured.
const WARM_UP: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The load to put on the cluster
    workload: Load,

    /// How long to measure, after a second of warm-up
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=86_400))]
    seconds: u32,

    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connection: ConnectionArgs,
}

// One thread, to leave the other cores to nodes on the same machine.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(args: Args) -> Result<()> {
    let client = args.connection.connect().await?;
    let mut interrupts = Interrupts::catch()?;
    let mut trial = AnyTrial::new(&client, args.workload);
    let (noun, name) = trial.entity();
    note(format_args!("running {} for {} s in {noun} {name}", args.workload, args.seconds));

    let interrupted = || Err(anyhow!("interrupted"));
    let measured = interrupts.unless(measure(&mut trial, &args)).await.unwrap_or_else(interrupted);
    let removed = interrupts.unless(trial.clean_up()).await.unwrap_or_else(interrupted);
    let left_behind = format!("run `tercet {noun} delete {name}` to clean up");
    match (measured, removed) {
        (Ok(()), removed) => removed.context(left_behind),
        (Err(error), Ok(())) => Err(error),
        (Err(error), Err(_)) => Err(anyhow!("{error:#}; {left_behind}")),
    }
}

async fn measure(trial: &mut AnyTrial<'_>, args: &Args) -> Result<()> {
    trial.prepare().await?;
    trial.measure(WARM_UP).await?;
    let report = trial.measure(Duration::from_secs(args.seconds.into())).await?;
    print(&report, args.json)
}

fn print(report: &Report, as_json: bool) -> Result<()> {
    let line = if as_json { serde_json::to_string(report)? } else { report.to_string() };
    Ok(writeln!(io::stdout(), "{line}")?)
}
