//! Rounds of episodes, and what comes of them.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fmt, fs};

use futures::FutureExt;
use itertools::Itertools;
use tercet_faults::{Bounds, CaptureFolder, History, Options, Summary, Violation, Workload, check};
use tercet_tests::PATIENCE;
use tokio::time::sleep;

use crate::schedule::{Kind, Schedule};
use crate::{Rig, ballast};

const ROUND: Duration = Duration::from_mins(2);
/// Between episodes, so that the next finds work under way.
const CALM: Duration = Duration::from_secs(1);

/// What a [`Soak`] does.
#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    /// See [`Options::pace`].
    pub pace: Duration,
    /// What the episodes are about, in turn. Not empty.
    pub kinds: Vec<Kind>,
}

/// A cluster, and the faults that are in store for it. It prints them as they happen.
pub struct Soak {
    rig: Rig,
    schedule: Schedule,
    plan: Plan,
    began: Instant,
    report: Report,
}

/// What a soak has done, and checked.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub rounds: u32,
    faults: BTreeMap<Kind, u32>,
    /// How often the workload had to move while a fault lasted.
    progress_under_faults: u32,
    pub checked: Summary,
}

/// Why a round has failed.
pub struct Failure {
    pub violations: Vec<Violation>,
    /// What went wrong besides, such as a cluster that did not become healthy.
    pub mishap: Option<String>,
    /// The cluster's folder, which is kept: the nodes' logs and data, and `history.txt`.
    pub folder: PathBuf,
}

impl Soak {
    /// Starts a cluster of the program `binary`, in a new folder under `parent_dir`.
    pub async fn start(binary: &Path, parent_dir: &Path, plan: Plan) -> Self {
        let rig = Rig::start(binary, parent_dir, plan.seed).await;
        Box::pin(ballast::write(&rig.clients[0])).await.unwrap();
        let (schedule, report) = (Schedule::new(plan.seed, &plan.kinds), Report::default());
        Self { rig, schedule, plan, began: Instant::now(), report }
    }

    /// Does the schedule's faults until `length` has passed, and then ends the episode and the round.
    pub async fn run(&mut self, length: Duration) -> Result<Report, Failure> {
        let end = Instant::now() + length;
        while Instant::now() < end {
            let round_end = end.min(Instant::now() + ROUND);
            let episodes = async |soak: &mut Self, workload: &Workload| {
                while Instant::now() < round_end {
                    soak.play_episode(workload).await;
                }
            };
            self.round(episodes).await?;
        }
        Ok(self.report.clone())
    }

    /// One round, with an episode about each of the plan's kinds.
    pub async fn run_once(&mut self) -> Result<Report, Failure> {
        let episodes = async |soak: &mut Self, workload: &Workload| {
            for _ in 0..soak.plan.kinds.len() {
                soak.play_episode(workload).await;
            }
        };
        self.round(episodes).await.map(|()| self.report.clone())
    }

    /// A round in which `harm` stands in for the schedule.
    pub async fn run_with(
        &mut self,
        harm: impl AsyncFnOnce(&Rig, &Workload),
    ) -> Result<(), Failure> {
        self.round(async |soak, workload| harm(&soak.rig, workload).await).await
    }

    async fn round(
        &mut self,
        faults: impl AsyncFnOnce(&mut Self, &Workload),
    ) -> Result<(), Failure> {
        self.report.rounds += 1;
        let options = self.options();
        let workload = Workload::start(&self.rig.clients, options.clone());
        let workload = attempt(async { workload.await.unwrap() }).await;
        let workload = workload.map_err(|mishap| self.fail(&History::default(), Some(mishap)))?;
        if let Err(mishap) = attempt(Box::pin(faults(self, &workload))).await {
            return Err(self.fail(&workload.history(), Some(mishap)));
        }
        let history = workload.finish_through(&self.rig.pinned_clients().await).await;
        if !check(&history).is_empty() {
            return Err(self.fail(&history, None));
        }
        let ending = attempt(Box::pin(self.end_round(&options))).await;
        ending.map_err(|mishap| self.fail(&history, Some(mishap)))?;
        let summary = history.summary();
        self.say(format_args!("round {} kept every promise. {summary}", self.report.rounds));
        self.report.checked += &summary;
        Ok(())
    }

    fn options(&self) -> Options {
        let prefix = format!("round-{}", self.report.rounds);
        let path = self.rig.cluster.dir().join("capture").join(&prefix);
        Options {
            seed: self.plan.seed.wrapping_add(u64::from(self.report.rounds) << 32),
            capture: Some(CaptureFolder { target: prefix.clone(), path }),
            prefix,
            pace: self.plan.pace,
            largest_body: 32 << 10,
            // Nothing waits for a bound that is kept, so it can allow for a busy machine.
            bounds: Bounds { progress: PATIENCE, ..Bounds::default() },
        }
    }

    async fn play_episode(&mut self, workload: &Workload) {
        let episode = self.schedule.next_episode();
        let tell = |soak: &Self, text: String| {
            soak.say(format_args!("{text}"));
            workload.note(text);
        };
        for (fault, pause) in episode.faults {
            self.rig.assert_no_node_has_failed();
            tell(self, format!("{fault:?}"));
            for detail in self.rig.inject(fault).await {
                tell(self, format!("  {detail}"));
            }
            *self.report.faults.entry(fault.into()).or_default() += 1;
            sleep(pause).await;
        }
        if episode.expects_progress {
            assert!(workload.expect_progress(CALM).await, "the fault has stopped the workload");
            self.report.progress_under_faults += 1;
        }
        self.rig.assert_no_node_has_failed();
        tell(self, "healing".to_owned());
        self.rig.heal().await;
        tell(self, "healthy".to_owned());
        assert!(workload.expect_progress(CALM).await, "the workload has not resumed");
    }

    async fn end_round(&mut self, options: &Options) {
        self.rig.assert_no_node_has_panicked();
        self.rig.reconnect().await;
        self.rig.assert_ballast_is_whole().await;
        options.delete_entities(&self.rig.clients[0]).await.unwrap();
        options.capture.iter().for_each(|folder| fs::remove_dir_all(&folder.path).unwrap());
    }

    fn fail(&mut self, history: &History, mishap: Option<String>) -> Failure {
        let folder = self.rig.cluster.keep_dir().to_owned();
        fs::write(folder.join("history.txt"), history.to_string()).unwrap();
        Failure { violations: check(history), mishap, folder }
    }

    fn say(&self, text: fmt::Arguments) {
        println!("{:7.1} s  {text}", self.began.elapsed().as_secs_f64());
    }
}

/// The message of the panic with which the cluster's methods give up, if they do.
async fn attempt<T>(work: impl Future<Output = T>) -> Result<T, String> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let literal = panic.downcast_ref::<&str>().map(ToString::to_string);
        literal.or_else(|| panic.downcast_ref().cloned()).unwrap_or_default()
    })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rounds, faults, progress_under_faults, checked } = self;
        let kinds = faults.iter().map(|(kind, count)| format!("{count} {kind:?}")).format(", ");
        writeln!(f, "No violation in {rounds} rounds.")?;
        writeln!(f, "{} faults: {kinds}.", faults.values().sum::<u32>())?;
        writeln!(f, "{progress_under_faults} of them lasted until everything had moved.")?;
        write!(f, "{checked}.")
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.violations.iter().try_for_each(|violation| writeln!(f, "{violation}"))?;
        self.mishap.iter().try_for_each(|mishap| writeln!(f, "The round broke off: {mishap}"))?;
        write!(f, "The history, and the nodes' logs and data, are in {}", self.folder.display())
    }
}

/// For `unwrap`.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}
