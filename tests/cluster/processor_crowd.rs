//! Twenty member processes that come, go, die and freeze, and what their journal must then show.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, process};

use futures::TryStreamExt;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use tercet_client::{Client, Event, GroupProgress, Partition, ProcessorOptions, Received, Result};
use tercet_tests::{Cluster, wait_until};
use tokio::io::AsyncReadExt;
use tokio::process::Child;
use tokio_util::sync::CancellationToken;

use crate::support::*;

const MEMBERS: usize = 20;
const PARTITIONS: u32 = 64;
const GROUP: &str = "$Default";
const JOURNAL: &str = "CROWD_JOURNAL";
const SEED: u64 = 1;
/// A heartbeat must be answered within a sixth of this. Members that miss that rejoin, which adds to
/// the load that made them miss it, and the shares never settle.
const SESSION_TIMEOUT: Duration = Duration::from_secs(15);

/// A line of the file to which every member appends, and which so orders their deeds in time.
#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    pid: u32,
    partition: u32,
    epoch: u64,
    deed: Deed,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Deed {
    Began,
    Handled(u64),
    AskedToCheckpoint,
    Checkpointed(u64),
    WasRefused,
}

/// Runs until its standard input closes.
#[tokio::test]
#[ignore = "the member process that the story starts"]
async fn member() {
    let Some(journal) = env::var_os(JOURNAL) else { return };
    let client = Client::connect(&env::var("TERCET_CONNECTION").unwrap()).await.unwrap();
    let (name, session_timeout) = (process::id().to_string(), SESSION_TIMEOUT);
    let options = ProcessorOptions { name, session_timeout, ..ProcessorOptions::default() };
    let processor = client.processor("orders", GROUP, options).await.unwrap();
    let open = || File::options().append(true).open(&journal).unwrap();
    processor.run(|events| handle(events, open()), tokio::io::stdin().read_u8()).await.unwrap();
}

async fn handle(mut events: Partition, journal: File) -> Result<()> {
    let (pid, partition, epoch) = (process::id(), events.id(), events.epoch());
    let log = |deed| {
        let line = serde_json::to_string(&Entry { pid, partition, epoch, deed }).unwrap() + "\n";
        (&journal).write_all(line.as_bytes()).unwrap();
    };
    let checkpoint = async |events: &mut Partition, next| {
        log(Deed::AskedToCheckpoint);
        events.checkpoint().await.inspect_err(|_| log(Deed::WasRefused))?;
        log(Deed::Checkpointed(next));
        Result::Ok(())
    };
    log(Deed::Began);
    let mut next = 0;
    while let Some(Received::Data(event)) = events.try_next().await? {
        log(Deed::Handled(event.offset));
        next = event.offset + 1;
        if next % 4 == 0 {
            checkpoint(&mut events, next).await?;
        }
    }
    checkpoint(&mut events, next).await
}

struct Crowd<'a> {
    cluster: &'a Cluster,
    client: Client,
    journal: PathBuf,
    members: Vec<Child>,
    random: StdRng,
}

impl Crowd<'_> {
    fn fill_up(&mut self) {
        self.members.resize_with(MEMBERS, || {
            let mut member = Program::new(env::current_exe().unwrap()).on(self.cluster);
            member.0.args(["--exact", "processor_crowd::member", "--ignored"]);
            member.0.env(JOURNAL, &self.journal);
            member.spawn()
        });
    }

    fn take_any(&mut self) -> Child {
        self.members.swap_remove(self.random.random_range(0..self.members.len()))
    }

    /// Waits until the group consists of `members`, with even shares that they have begun to read.
    async fn settle(&self) {
        let pids: BTreeSet<_> =
            self.members.iter().map(|it| it.id().unwrap().to_string()).collect();
        wait_until("even shares", async || {
            let GroupProgress { members, partitions, .. } =
                self.client.group_progress("orders", GROUP).await.unwrap();
            let have_begun = |names: &BTreeMap<_, String>| {
                let readers = latest_readers(&self.journal);
                partitions.iter().all(|it| readers.get(&it.partition) == names.get(&it.owner))
            };
            let names: BTreeMap<_, _> =
                members.into_iter().map(|it| (Some(it.id), it.name)).collect();
            let shares = partitions.iter().counts_by(|it| it.owner);
            names.values().sorted().eq(&pids)
                && shares.keys().sorted().eq(names.keys())
                && shares
                    .values()
                    .all(|share| share.abs_diff(PARTITIONS as usize / pids.len()) <= 1)
                && have_begun(&names)
        })
        .await;
    }

    /// Two members leave, two are killed, and two are frozen until others have their partitions.
    async fn upheaval(&mut self) {
        let [leaving, killed, frozen] = [(); 3].map(|()| [self.take_any(), self.take_any()]);
        frozen.iter().for_each(|member| signal(member, Signal::STOP));
        drop(killed);
        dismiss(leaving).await;
        self.settle().await;

        let before = read(&self.journal).len();
        for member in &frozen {
            signal(member, Signal::CONT);
            let is_refusal =
                |it: &Entry| Some(it.pid) == member.id() && it.deed == Deed::WasRefused;
            let was_refused = async || read(&self.journal)[before..].iter().any(is_refusal);
            wait_until("a former owner's checkpoint to be refused", was_refused).await;
        }
        self.members.extend(frozen);
        self.fill_up();
        self.settle().await;
    }
}

fn signal(member: &Child, signal: Signal) {
    kill_process(Pid::from_raw(member.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
}

async fn dismiss(members: impl IntoIterator<Item = Child>) {
    // Waiting for a child closes its standard input.
    for output in futures::future::join_all(members.into_iter().map(finish)).await {
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
}

fn read(journal: &Path) -> Vec<Entry> {
    let text = fs::read_to_string(journal).unwrap();
    let whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole_lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// By partition, who began its latest epoch. A slow member may log an earlier one after that.
fn latest_readers(journal: &Path) -> BTreeMap<u32, String> {
    let began = read(journal).into_iter().filter(|entry| entry.deed == Deed::Began);
    began.sorted_by_key(|it| it.epoch).map(|it| (it.partition, it.pid.to_string())).collect()
}

/// Sends an event to every partition, round after round, and returns the number of rounds.
async fn produce(client: Client, stop: CancellationToken) -> u64 {
    let (producer, mut rounds) = (client.buffered_producer("orders").await.unwrap(), 0);
    while !stop.is_cancelled() {
        for partition in 0..PARTITIONS {
            producer.send_to(partition, &Event::new("")).await.unwrap();
        }
        producer.flush().await.unwrap();
        rounds += 1;
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    rounds
}

/// Takes one partition's entries.
fn assert_one_owner_at_a_time(entries: &[Entry]) {
    let mut owners = BTreeMap::new();
    // By epoch, whether a later one had begun when its last checkpoint was asked for.
    let mut asked_late = BTreeMap::new();
    for entry in entries {
        assert_eq!(*owners.entry(entry.epoch).or_insert(entry.pid), entry.pid, "{entry:?}");
        match entry.deed {
            Deed::AskedToCheckpoint => {
                asked_late.insert(entry.epoch, owners.keys().any(|&epoch| epoch > entry.epoch));
            }
            Deed::Checkpointed(next) => {
                assert!(!asked_late[&entry.epoch], "a former owner checkpointed: {entry:?}");
                let mut later = entries.iter().filter(|other| other.epoch > entry.epoch);
                let repeat =
                    later.find(|it| matches!(it.deed, Deed::Handled(offset) if offset < next));
                assert!(repeat.is_none(), "{repeat:?} goes back before {entry:?}");
            }
            _ => {}
        }
    }
}

fn handled(entries: &[Entry]) -> BTreeSet<(u32, u64)> {
    let place = |entry: &Entry| match entry.deed {
        Deed::Handled(offset) => Some((entry.partition, offset)),
        _ => None,
    };
    entries.iter().filter_map(place).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn no_event_is_missed_and_no_former_owner_checkpoints_whoever_fails() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", PARTITIONS).await;
    let client = Client::connect(&cluster.connection_string()).await.unwrap();
    let journal = cluster.dir().join("journal");
    File::create(&journal).unwrap();
    let stop = CancellationToken::new();
    let producing = tokio::spawn(produce(client.clone(), stop.clone()));
    let random = StdRng::seed_from_u64(SEED);
    let mut crowd = Crowd { cluster: &cluster, client, journal, members: Vec::new(), random };
    crowd.fill_up();
    crowd.settle().await;

    crowd.upheaval().await;
    // The first partition's shard also holds the group.
    hub.leader(&cluster, 0).await.kill();
    crowd.upheaval().await;

    stop.cancel();
    let all: BTreeSet<_> = (0..PARTITIONS).cartesian_product(0..producing.await.unwrap()).collect();
    wait_until("every event to be handled", async || handled(&read(&crowd.journal)) == all).await;
    dismiss(crowd.members).await;
    for entries in read(&crowd.journal).into_iter().into_group_map_by(|it| it.partition).values() {
        assert_one_owner_at_a_time(entries);
    }
}
