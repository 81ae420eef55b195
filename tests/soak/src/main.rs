//! `make soak`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs, io};

use clap::Parser;
use strum::VariantArray;
use tercet_soak::{Kind, Plan, Soak};

/// Harms a cluster of the `tercet` beside this program, and checks its promises.
#[derive(Parser)]
struct Args {
    /// How long to do faults for.
    #[arg(long, default_value_t = 30)]
    minutes: u32,
    /// Fixes the faults. Default: a random one.
    #[arg(long)]
    seed: Option<u64>,
    /// The mean pause of each producer. A shorter one makes more load.
    #[arg(long, default_value = "50ms", value_parser = humantime::parse_duration)]
    pace: Duration,
    /// Has every episode be about one of these faults. Default: all.
    #[arg(long, value_delimiter = ',')]
    only: Vec<Kind>,
    /// Where the cluster's folder goes. It is kept after a failure.
    #[arg(long, default_value = "target/soak")]
    dir: PathBuf,
}

#[tokio::main]
async fn main() -> io::Result<ExitCode> {
    let Args { minutes, seed, pace, only, dir } = Args::parse();
    let seed = seed.unwrap_or_else(|| rand::random::<u32>().into());
    let binary = env::current_exe()?.with_file_name("tercet");
    fs::create_dir_all(&dir)?;
    println!("Soaking for {minutes} minutes with seed {seed}.");

    let kinds = if only.is_empty() { Kind::VARIANTS.to_vec() } else { only };
    let mut soak = Soak::start(&binary, &dir.canonicalize()?, Plan { seed, pace, kinds }).await;
    // Dropping the soak ends its processes, paused ones too.
    let outcome = tokio::select! {
        outcome = soak.run(Duration::from_mins(minutes.into())) => outcome,
        () = interruption()? => return Ok(ExitCode::FAILURE),
    };
    match &outcome {
        Ok(report) => println!("{report}"),
        Err(failure) => println!("{failure}\n`make soak SEED={seed}` does the same faults again."),
    }
    Ok(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn interruption() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = tokio::signal::ctrl_c() => {}
            _ = terminate.recv() => {}
        }
    })
}
