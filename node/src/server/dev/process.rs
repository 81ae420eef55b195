//! One `tercet serve` process.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::process::{Child, ChildStdin, Command};

use super::folder::Folder;
use crate::server::config::Config;

/// A node that takes longer to stop is killed, which loses nothing that was acknowledged.
pub(super) const STOP_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct NodeProcess {
    pub config: Config,
    pub pid: u32,
    /// Starts the node again.
    pub command: Vec<String>,
    child: Child,
    /// The node exits when this closes, which the kernel sees to however this process ends.
    lifeline: Option<ChildStdin>,
    log_file: PathBuf,
    /// Where this run's part of the log begins.
    log_start: u64,
}

impl NodeProcess {
    /// Each of the `overrides` is a `KEY=VALUE` for this run alone.
    pub(super) fn spawn(folder: &Folder, config: Config, overrides: Vec<String>) -> Result<Self> {
        let mut command = vec![
            utf8(std::env::current_exe()?)?,
            "serve".to_owned(),
            "--config".to_owned(),
            utf8(folder.config_file(config.node))?,
        ];
        command.splice(2..2, overrides.into_iter().flat_map(|it| ["--set".to_owned(), it]));
        let log_file = folder.log_file(config.node);
        let log = File::options().create(true).append(true).open(&log_file);
        let log = log.with_context(|| format!("cannot write {}", log_file.display()))?;
        let log_start = log.metadata()?.len();
        let mut child = Command::new(&command[0])
            .args(&command[1..])
            .arg("--exit-with-stdin")
            .stdin(Stdio::piped())
            .stdout(log.try_clone()?)
            .stderr(log)
            // Ctrl-C then reaches `tercet dev` alone, which would otherwise report three deaths.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start node {}", config.node))?;
        let pid = child.id().expect("not yet waited for");
        // `Child::wait` would close it.
        let lifeline = child.stdin.take();
        Ok(Self { config, pid, command, child, lifeline, log_file, log_start })
    }

    /// Waits for the node to die, and says why it could not start.
    pub(super) async fn last_words(&mut self) -> String {
        let ending = self.ending().await;
        let cause = self.last_log_line().unwrap_or(ending);
        let (node, log) = (self.config.node, self.log_file.display());
        format!("node {node} could not start: {} (see {log})", cause.trim_start_matches("error: "))
    }

    /// Waits for the node to die, and says how to bring it back.
    pub(super) async fn obituary(&mut self) -> String {
        let ending = self.ending().await;
        let (node, log) = (self.config.node, self.log_file.display());
        let command = shell_words::join(&self.command);
        format!("node {node} stopped ({ending}; see {log}). To start it again:\n  {command}")
    }

    pub(super) async fn stop(mut self) {
        drop(self.lifeline.take());
        if tokio::time::timeout(STOP_TIMEOUT, self.child.wait()).await.is_err() {
            _ = self.child.kill().await;
        }
    }

    async fn ending(&mut self) -> String {
        self.child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string())
    }

    fn last_log_line(&self) -> Option<String> {
        let mut log = File::open(&self.log_file).ok()?;
        log.seek(SeekFrom::Start(self.log_start)).ok()?;
        BufReader::new(log).lines().map_while(Result::ok).last()
    }
}

/// JSON cannot hold other paths.
fn utf8(path: PathBuf) -> Result<String> {
    let text = path.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()));
    text.map(str::to_owned)
}
