//! One node of a cluster, and what can be done to it.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tercet_proto::v1::cluster_client::ClusterClient;
use tercet_proto::v1::hubs_client::HubsClient;
use tercet_proto::v1::members_client::MembersClient;

use crate::wait::POLL_INTERVAL;
use crate::{ClusterRpc, HubsRpc, MembersRpc, NodeEntry, PATIENCE, Token, channel};

/// A `tercet serve` process with its files. Dropping it kills it.
pub struct Node {
    id: u32,
    pub(crate) entry: NodeEntry,
    pub(crate) token: Token,
    process: Mutex<Option<Process>>,
}

enum Process {
    StartedByDev(u32),
    Restarted(Child),
}

impl Node {
    /// An `entry` with the pid 0 describes a node that has yet to be started.
    pub(crate) fn new(id: u32, entry: NodeEntry, token: Token) -> Self {
        let process = Mutex::new((entry.pid != 0).then_some(Process::StartedByDev(entry.pid)));
        Self { id, entry, token, process }
    }

    /// Counted from 1.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Its zone.
    pub fn zone(&self) -> &str {
        &self.entry.zone
    }

    /// `HOST:PORT` of its client port.
    pub fn address(&self) -> &str {
        &self.entry.client
    }

    /// `HOST:PORT` of its console port.
    pub fn console(&self) -> &str {
        self.entry.console.as_deref().expect("a node of `tercet dev`")
    }

    /// Its data folder.
    pub fn data_dir(&self) -> &Path {
        &self.entry.data_dir
    }

    /// Its configuration file.
    pub fn config_file(&self) -> PathBuf {
        self.data_dir().with_extension("toml")
    }

    /// Its configuration.
    pub fn config(&self) -> toml::Table {
        fs::read_to_string(self.config_file()).unwrap().parse().unwrap()
    }

    /// Changes its configuration, for the next start.
    pub fn edit_config(&self, edit: impl FnOnce(&mut toml::Table)) {
        let mut config = self.config();
        edit(&mut config);
        // In one step, since the node may be starting.
        let edited = self.config_file().with_extension("edited");
        fs::write(&edited, config.to_string()).unwrap();
        fs::set_permissions(&edited, Permissions::from_mode(0o600)).unwrap();
        fs::rename(edited, self.config_file()).unwrap();
    }

    /// All that it has logged, in every run.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_file()).unwrap_or_default()).into_owned()
    }

    fn log_file(&self) -> PathBuf {
        self.data_dir().with_extension("log")
    }

    /// Its `Hubs` service, over a new connection and with every right.
    pub fn hubs(&self) -> HubsRpc {
        HubsClient::with_interceptor(channel(self.address()), self.token.clone())
    }

    /// Its `Members` service, likewise.
    pub fn members(&self) -> MembersRpc {
        MembersClient::with_interceptor(channel(self.address()), self.token.clone())
    }

    /// Its `Cluster` service, likewise.
    pub fn cluster(&self) -> ClusterRpc {
        ClusterClient::with_interceptor(channel(self.address()), self.token.clone())
    }

    /// Its process id, unless it was stopped.
    pub fn pid(&self) -> Option<u32> {
        self.process.lock().as_ref().map(|process| match process {
            Process::StartedByDev(pid) => *pid,
            Process::Restarted(child) => child.id(),
        })
    }

    /// Freezes it. Its connections stay open, as those of a hung machine do.
    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    /// Ends a [`pause`](Self::pause).
    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    /// `kill -9`. Returns once the process is gone.
    pub fn kill(&self) {
        self.stop_with(Signal::KILL);
    }

    /// Sends `signal` and waits for the process to end.
    pub fn stop_with(&self, signal: Signal) {
        self.signal(signal);
        let deadline = Instant::now() + PATIENCE;
        while !self.has_ended() {
            assert!(Instant::now() < deadline, "node {} outlived {signal:?}", self.id);
            std::thread::sleep(POLL_INTERVAL);
        }
        *self.process.lock() = None;
    }

    /// Sends `signal`, if it runs.
    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = self.pid().filter(|_| !self.has_ended()) {
            // Fails only if the process has ended since.
            _ = kill_process(Pid::from_raw(pid.cast_signed()).expect("a process id"), signal);
        }
    }

    /// Whether its process has ended, for whatever reason.
    pub fn has_ended(&self) -> bool {
        match &mut *self.process.lock() {
            None => true,
            Some(Process::StartedByDev(pid)) => !is_running(*pid),
            Some(Process::Restarted(child)) => child.try_wait().unwrap().is_some(),
        }
    }

    /// Starts a stopped node with the command in `cluster.json`. Does not wait for it to be ready.
    pub fn restart(&self) {
        assert!(self.has_ended(), "node {} is still running", self.id);
        let log = File::options().create(true).append(true).open(self.log_file()).unwrap();
        let child = Command::new(&self.entry.command[0])
            .args(&self.entry.command[1..])
            .arg("--exit-with-stdin")
            .stdin(Stdio::piped())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn();
        *self.process.lock() = Some(Process::Restarted(child.unwrap()));
    }

    /// Kills it and empties its data folder, as if its disk had been replaced.
    pub fn lose_disk(&self) {
        self.kill();
        fs::remove_dir_all(self.data_dir()).unwrap();
        fs::create_dir(self.data_dir()).unwrap();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Whether there is such a process, even one that has ended and that its parent has yet to reap.
fn is_running(pid: u32) -> bool {
    let pid = Pid::from_raw(pid.cast_signed()).expect("a process id");
    rustix::process::test_kill_process(pid).is_ok()
}
