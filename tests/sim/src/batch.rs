//! Runs each seed in a process of its own, and sums up their reports.

use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::report::{self, Counts, Report};

/// RocksDB's syncs cost nothing there.
const MEMORY_FOLDER: &str = "/dev/shm";

pub(crate) struct Batch {
    pub scenarios: Vec<&'static str>,
    pub seeds: Range<u64>,
    pub jobs: usize,
    /// The filter for logs, if they are shown.
    pub log: Option<String>,
}

#[derive(Default)]
struct Totals {
    runs: u64,
    failures: u64,
    simulated: Duration,
    fingerprint: u64,
    counts: Counts,
}

impl Batch {
    /// Returns whether every run passed.
    pub(crate) fn run(&self) -> Result<bool> {
        let runs = Mutex::new(self.seeds.clone().cartesian_product(&self.scenarios));
        let (totals, started) = (Mutex::<Totals>::default(), Instant::now());
        let next = || runs.lock().next();
        let job = || {
            while let Some((seed, scenario)) = next() {
                let report = self.run_one(scenario, seed)?;
                if let Some(violation) = &report.violation {
                    let seconds = report.simulated_millis as f64 / 1e3;
                    println!(
                        "FAILED --scenario {scenario} --seed {seed} at {seconds} s: {violation}"
                    );
                }
                totals.lock().add(report);
            }
            anyhow::Ok(())
        };
        thread::scope(|scope| {
            let jobs = (0..self.jobs).map(|_| scope.spawn(job)).collect_vec();
            jobs.into_iter().try_for_each(|job| job.join().expect("a job does not panic"))
        })?;
        let totals = totals.into_inner();
        totals.print(started.elapsed());
        Ok(totals.failures == 0)
    }

    fn run_one(&self, scenario: &str, seed: u64) -> Result<Report> {
        let memory = Path::new(MEMORY_FOLDER);
        let parent = if memory.is_dir() { memory.to_owned() } else { std::env::temp_dir() };
        let folder = tempfile::TempDir::with_prefix_in("tercet-sim-", parent)?;
        let output = Command::new(std::env::current_exe()?)
            .args(["--in-this-process", "--scenario", scenario, "--seed", &seed.to_string()])
            .args(["--log", self.log.as_deref().unwrap_or("off")])
            .current_dir(&folder)
            .env("TMPDIR", folder.path())
            .stderr(if self.log.is_some() { Stdio::inherit() } else { Stdio::null() })
            .output()?;
        Ok(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| Report {
            violation: Some(format!("the run ended without a report, by {}", output.status)),
            ..Report::default()
        }))
    }
}

impl Totals {
    fn add(&mut self, report: Report) {
        self.runs += 1;
        self.failures += u64::from(report.violation.is_some());
        self.simulated += Duration::from_millis(report.simulated_millis);
        self.fingerprint ^= report.fingerprint;
        for (heading, counts) in &report.counts {
            for (name, &times) in counts {
                report::add(&mut self.counts, heading, name, times);
            }
        }
    }

    fn print(&self, taken: Duration) {
        let Self { runs, failures, simulated, fingerprint, counts } = self;
        for (heading, counts) in counts {
            println!("{heading}");
            counts.iter().for_each(|(name, times)| println!("{times:>12}  {name}"));
        }
        println!("fingerprint {fingerprint:016x}");
        println!("{failures} of {runs} runs failed; {simulated:.0?} simulated in {taken:.1?}");
    }
}
