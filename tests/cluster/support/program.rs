//! Runs the `tercet` program to its end.

use std::path::Path;
use std::process::{Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tercet_tests::{Cluster, in_time};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

pub(crate) fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_tercet"))
}

/// A command whose standard streams are pipes.
pub(crate) struct Program(pub Command);

/// `tercet WORDS`, quoted as in a shell, with no connection string.
pub(crate) fn tercet(words: &str) -> Program {
    let mut program = Program::new(binary());
    program.0.args(shell_words::split(words).unwrap());
    program
}

/// `python -m WORDS` in the root of the repository, with the pinned packages. Its first run on a
/// machine installs them, so it must not be given a deadline.
pub(crate) fn python(words: &str) -> Program {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut python = Program::new(root.join("scripts/python-tools"));
    python.0.current_dir(root).args(words.split_whitespace());
    python
}

impl Program {
    pub(crate) fn new(path: impl AsRef<Path>) -> Self {
        let mut command = Command::new(path.as_ref());
        command.env_remove("TERCET_CONNECTION").kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self(command)
    }

    pub(crate) fn path(mut self, path: impl AsRef<Path>) -> Self {
        self.0.arg(path.as_ref());
        self
    }

    pub(crate) fn on(self, cluster: &Cluster) -> Self {
        self.at(cluster.connection_string())
    }

    pub(crate) fn at(mut self, connection: impl ToString) -> Self {
        self.0.env("TERCET_CONNECTION", connection.to_string());
        self
    }

    pub(crate) fn spawn(mut self) -> Child {
        self.0.spawn().unwrap()
    }

    /// Expects success, and returns the standard output.
    pub(crate) async fn succeeds(self) -> String {
        self.succeeds_on("").await
    }

    pub(crate) async fn succeeds_on(self, input: &str) -> String {
        output_of_success(self.feed(input).await)
    }

    /// Expects a failure that is explained in one line, and returns that line.
    pub(crate) async fn fails(self) -> String {
        self.fails_on("").await
    }

    pub(crate) async fn fails_on(self, input: &str) -> String {
        let output = self.feed(input).await;
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code().is_some_and(|code| code != 0), "{}: {errors}", output.status);
        assert_eq!(errors.lines().count(), 1, "{errors}");
        errors
    }

    async fn feed(self, input: &str) -> Output {
        let mut child = self.spawn();
        let mut stdin = child.stdin.take().unwrap();
        let write = async move { stdin.write_all(input.as_bytes()).await };
        let (written, output) = tokio::join!(write, finish(child));
        assert!(written.is_ok(), "{output:?}");
        output
    }
}

/// The output of a command that succeeds.
pub(crate) async fn run(cluster: &Cluster, words: &str) -> String {
    tercet(words).on(cluster).succeeds().await
}

pub(crate) async fn run_on(cluster: &Cluster, words: &str, input: &str) -> String {
    tercet(words).on(cluster).succeeds_on(input).await
}

/// What `tercet WORDS | head -n LINES` prints.
pub(crate) async fn head_of(cluster: &Cluster, words: &str, lines: u32) -> String {
    let mut shell = Program::new("sh");
    shell.0.arg("-c").arg(format!("\"$0\" {words} | head -n {lines}"));
    shell.path(binary()).on(cluster).succeeds().await
}

/// The one object that a command prints.
pub(crate) async fn run_json(cluster: &Cluster, words: &str) -> serde_json::Value {
    run(cluster, &format!("{words} --json")).await.parse().unwrap()
}

/// These `fields` of each object that a command prints, as an array of arrays.
pub(crate) async fn columns(cluster: &Cluster, words: &str, fields: &[&str]) -> serde_json::Value {
    let output = run(cluster, &format!("{words} --json")).await;
    let objects = output.lines().map(|line| line.parse::<serde_json::Value>().unwrap());
    objects.map(|object| Vec::from_iter(fields.iter().map(|&it| object[it].clone()))).collect()
}

pub(crate) async fn assert_fails(cluster: &Cluster, words: &str, cause: &str) {
    assert_mentions(&tercet(words).on(cluster).fails().await, cause);
}

pub(crate) fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_raw(child.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
}

pub(crate) async fn finish(child: Child) -> Output {
    in_time("a program to end", child.wait_with_output()).await.unwrap()
}

#[track_caller]
pub(crate) fn output_of_success(output: Output) -> String {
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}: {errors}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} does not mention {part:?}");
}
