//! `tercet apply` and `tercet export`: a cluster's entities as a file.

mod emulator;
mod file;
mod plan;
mod present;
mod rules;
mod settings;
mod step;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use self::file::Manifest;
use self::plan::Plan;
use self::present::Present;
use self::step::Step;
use super::confirm::Confirmation;
use super::output::counted;
use super::{ConnectionArgs, note};
use crate::private_file::write_private;
use crate::server::config::parse_toml;

const CALLS_AT_ONCE: usize = 32;
const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub(crate) struct ApplyArgs {
    /// A file as `tercet export` writes it, or the Config.json of one of Microsoft's emulators;
    /// `-` is standard input
    file: PathBuf,
    /// Print what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also delete whatever the file does not name
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Args)]
pub(crate) struct ExportArgs {
    /// Write this file, for its owner's eyes only, instead of printing
    file: Option<PathBuf>,
    /// Include the policies' keys, and the webhooks
    #[arg(long)]
    with_keys: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(super) async fn export(args: ExportArgs) -> Result<()> {
    if let Some(path) = args.file.as_ref().filter(|path| path.is_file()) {
        args.confirmation.ask(&format!("replaces the file {}", path.display()))?;
    }
    let present = Present::read(&args.connection.connect().await?).await?;
    let text = toml::to_string(&present.to_manifest(args.with_keys))?;
    match args.file {
        Some(path) => write_private(&path, &text),
        None => Ok(io::stdout().write_all(text.as_bytes())?),
    }
}

pub(super) async fn apply(args: ApplyArgs) -> Result<()> {
    let in_file = || args.file.display().to_string();
    let manifest = read(&args.file).with_context(in_file)?;
    let client = &args.connection.connect().await?;
    let Plan { mut steps, deletions, .. } =
        Plan::new(&manifest, &Present::read(client).await?, args.prune).with_context(in_file)?;
    let kept = deletions.first().filter(|_| !args.prune).map_or_else(String::new, |first| {
        let (count, example) = (deletions.len(), &first.subject);
        format!("; keeping {count} that the file does not name, such as {example}, unless --prune")
    });
    if args.prune {
        steps.extend(deletions);
    }
    steps.sort_by_key(Step::phase);

    let count = counted(steps.iter().filter(|step| step.is_shown()).count() as u64, "change");
    if args.dry_run {
        steps
            .iter()
            .filter(|step| step.is_shown())
            .try_for_each(|step| writeln!(io::stdout(), "{step}"))?;
        note(format_args!("{count} to make{kept}"));
        return Ok(());
    }
    let losses = steps.iter().flat_map(|step| &step.losses).collect_vec();
    if !losses.is_empty() {
        let further = if losses.len() > 5 { ", and more that --dry-run shows" } else { "" };
        args.confirmation.ask(&format!("{}{further}", losses.iter().take(5).join(", and ")))?;
    }
    for phase in steps.chunk_by(|a, b| a.phase() == b.phase()) {
        let done = stream::iter(phase).map(async |step| step.take(client).await.map(|()| step));
        let mut done = done.buffered(CALLS_AT_ONCE);
        while let Some(step) = done.try_next().await? {
            // A reader that has gone away must not stop the changes halfway.
            _ = step.is_shown().then(|| writeln!(io::stdout(), "{step}"));
        }
    }
    note(format_args!("{count} made{kept}"));
    Ok(())
}

fn read(path: &Path) -> Result<Manifest> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "the file is larger than 256 MiB");
    let text =
        str::from_utf8(&bytes).context("save the file as UTF-8")?.trim_start_matches('\u{feff}');
    // No TOML file starts so.
    if text.trim_start().starts_with(['{', '/']) {
        emulator::read(text)
    } else {
        parse_toml(text, &[]).map_err(|flaw| {
            anyhow!(
                "{flaw:#}; the file is TOML, with a [[hubs]], [[queues]] or [[topics]] for each"
            )
        })
    }
}
