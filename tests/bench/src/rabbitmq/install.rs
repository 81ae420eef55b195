//! Finds or installs `rabbitmq-server`.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::peer::run;

const PINNED: &str = "4.2.5";
const PROGRAM: &str = "rabbitmq-server";

/// A `rabbitmq-server`, with the Erlang that it runs on.
pub(crate) struct RabbitServer {
    /// A PATH that leads to both.
    search_path: OsString,
}

impl RabbitServer {
    /// The pinned one, which micromamba installs under `cache_dir` on first use, or else the one
    /// on the PATH. Says which, or how to get one.
    pub(crate) fn find_or_install(cache_dir: &Path) -> Option<Self> {
        let dir = cache_dir.join(format!("{PROGRAM}-{PINNED}"));
        let mut folders = vec![dir.join("bin")];
        folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        if find(PROGRAM, &folders[..1]).is_none() && find("micromamba", &folders).is_some() {
            eprintln!("Installing {PROGRAM} {PINNED} in {}", dir.display());
            install(&dir).unwrap_or_else(|error| eprintln!("{error:#}"));
        }
        let Some(program) = find(PROGRAM, &folders) else {
            eprintln!(
                "Going on without RabbitMQ. To have it, put micromamba on the PATH, or else \
                 {PROGRAM} 4 and its Erlang"
            );
            return None;
        };
        eprintln!("RabbitMQ is {}", program.display());
        Some(Self { search_path: env::join_paths(folders).ok()? })
    }

    /// Runs one of its programs, with none of the user's settings for RabbitMQ or Erlang.
    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", &self.search_path).env("LANG", "C.UTF-8");
        command
    }
}

fn find(program: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    folders.iter().map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn install(dir: &Path) -> Result<()> {
    run(Command::new("micromamba")
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"])
        .arg("--prefix")
        .arg(dir)
        .arg(format!("{PROGRAM}={PINNED}")))
}
