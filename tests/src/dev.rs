//! A `tercet dev` process, and the file in which it describes its cluster.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use tempfile::NamedTempFile;

use crate::wait_for;

/// The contents of `cluster.json`.
#[derive(Clone, Debug, Deserialize)]
pub struct ClusterFile {
    pub connection_string: String,
    pub ca_file: PathBuf,
    pub nodes: Vec<NodeEntry>,
}

/// One node in `cluster.json`.
#[derive(Clone, Debug, Deserialize)]
pub struct NodeEntry {
    pub zone: String,
    pub pid: u32,
    pub data_dir: PathBuf,
    pub command: Vec<String>,
    pub client: String,
    pub console: Option<String>,
}

/// A running `tercet dev`. Dropping it stops it and its nodes.
pub struct Dev {
    process: Child,
    cluster_file: PathBuf,
    output: NamedTempFile,
}

impl Dev {
    /// Starts `tercet dev --dir DIR --random-ports ARGS`.
    pub fn spawn(binary: &Path, dir: &Path, args: &[&str]) -> Self {
        let output = NamedTempFile::new().unwrap();
        let process = Command::new(binary)
            .args(["dev", "--random-ports", "--dir"])
            .arg(dir)
            .args(args)
            .stdin(Stdio::null())
            .stdout(output.as_file().try_clone().unwrap())
            .stderr(output.as_file().try_clone().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {}: {error}", binary.display()));
        Self { process, cluster_file: dir.join("cluster.json"), output }
    }

    /// Waits until the cluster accepts writes.
    pub async fn ready(&mut self) -> ClusterFile {
        // The file alone could be left over from an earlier run.
        wait_for("tercet dev to say how to connect", async || {
            if let Some(status) = self.process.try_wait().unwrap() {
                panic!("tercet dev ended with {status}: {}", self.output());
            }
            self.output().contains("Endpoint=").then_some(())
        })
        .await;
        serde_json::from_slice(&fs::read(&self.cluster_file).unwrap()).unwrap()
    }

    /// Everything it has printed, to either stream.
    pub fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Waits until it has ended.
    pub async fn exit_status(&mut self) -> ExitStatus {
        wait_for("tercet dev to end", async || self.process.try_wait().unwrap()).await
    }
}

impl Drop for Dev {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            self.signal(Signal::TERM);
        }
        _ = self.process.wait();
    }
}
