//! A file of lines through the `tercet` command, and back.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tercet_workloads::Meter;
use tokio::process::Command;

use super::stage::{Kind, Stage};
use crate::run::with_cpu;
use crate::table::Row;

const LINES: u64 = 200_000;
const LINE_BYTES: usize = 100;

pub(super) async fn round_trip(stage: &Stage<'_>, kind: Kind) -> Result<Vec<Row>> {
    stage.create(kind).await?;
    let lines = (0..LINES).map(|number| format!("{number:0LINE_BYTES$}")).join("\n");
    let file = stage.cluster.nodes().dir().join("lines.txt");
    std::fs::write(&file, &lines)?;
    let (write, read, left) = match kind {
        Kind::Hub => ("produce", "consume", LINES),
        Kind::Queue => ("send", "receive", 0),
    };

    let (writing, _) =
        run(stage, write, &[file.to_str().context("the path is not UTF-8")?]).await?;
    stage.require_stored(kind, LINES).await?;
    let (reading, printed) = run(stage, read, &["--count", LINES.to_string().as_str()]).await?;
    ensure!(
        printed.lines().sorted().eq(lines.lines()),
        "{read} printed other lines than were sent"
    );
    stage.require_stored(kind, left).await?;
    Ok(vec![writing, reading])
}

/// Times a command on the stage's entity, and returns what it printed too.
async fn run(stage: &Stage<'_>, verb: &str, args: &[&str]) -> Result<(Row, String)> {
    let mut command = Command::new(stage.program);
    command.args([verb, stage.name]).args(args).kill_on_drop(true);
    command.env("TERCET_CONNECTION", stage.cluster.nodes().connection_string());
    let mut printed = Vec::new();
    let measurement = async {
        let (meter, began) = (Meter::start(LINE_BYTES), Instant::now());
        let output = command.output().await?;
        let complaint = String::from_utf8_lossy(&output.stderr).into_owned();
        ensure!(output.status.success(), "{verb} failed: {complaint}");
        meter.record(began, LINES);
        printed = output.stdout;
        anyhow::Ok(meter.finish())
    };
    let sample = with_cpu(stage.cluster, measurement).await?;
    Ok((stage.row(verb, sample), String::from_utf8(printed)?))
}
