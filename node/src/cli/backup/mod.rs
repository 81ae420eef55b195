//! `tercet backup`, `restore` and `recover`.

mod progress;
mod survivors;

use std::path::PathBuf;

use anyhow::{Context, Result};
use tercet_backup::{Backup, Contents, Place, Source};
use tercet_cluster::NewFolder;

use self::progress::Bar;
use self::survivors::SurvivorArgs;
use super::confirm::Confirmation;
use super::output::{Text, Time, size};
use super::{ConnectionArgs, note};
use crate::interrupt::Interrupts;
use crate::server::config::Sources;
use crate::server::serve::cluster_config;

#[derive(clap::Args)]
pub(crate) struct BackupArgs {
    /// A new or empty folder, or an s3:// or az:// URL, for which the AWS_* or AZURE_* variables give
    /// the endpoint and the keys
    #[arg(value_name = "DIR_OR_URL")]
    place: String,
    /// Read this data folder of a stopped node instead of a running cluster; may be repeated
    #[arg(long, value_name = "DATA_DIR")]
    from: Vec<PathBuf>,
    #[command(flatten)]
    survivors: SurvivorArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Args)]
pub(crate) struct RestoreArgs {
    /// Where `tercet backup` wrote
    #[arg(value_name = "DIR_OR_URL")]
    place: String,
    /// The configuration of a new node, which is not running and whose data folder is empty
    #[arg(long, value_name = "FILE", required_unless_present = "verify")]
    config: Option<PathBuf>,
    /// Only read the whole backup, and say whether it is sound
    #[arg(long, conflicts_with = "config")]
    verify: bool,
}

#[derive(clap::Args)]
pub(crate) struct RecoverArgs {
    /// The data folders of the surviving nodes, which are stopped. They are only read
    #[arg(value_name = "DATA_DIR", required = true)]
    folders: Vec<PathBuf>,
    /// The configuration of a new node, which is not running and whose data folder is empty
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    #[command(flatten)]
    survivors: SurvivorArgs,
    #[command(flatten)]
    confirmation: Confirmation,
}

pub(super) async fn back_up(args: BackupArgs) -> Result<()> {
    let place = Place::parse(&args.place)?;
    let contents = if args.from.is_empty() {
        tercet_backup::back_up(&args.connection.connect().await?, &place, &Bar::new()).await?
    } else {
        interruptible(async {
            let salvaged = args.survivors.open(&args.from).await?;
            Ok(tercet_backup::copy(&salvaged, &place, &Bar::new()).await?)
        })
        .await?
    };
    note(format_args!("backed up {} to {}", describe(&contents), Text(place.to_string())));
    Ok(())
}

pub(super) async fn restore(args: RestoreArgs) -> Result<()> {
    let backup = Backup::open(Place::parse(&args.place)?).await?;
    let Some(config) = args.config else {
        tercet_backup::verify(&backup, &Bar::new()).await?;
        note(format_args!("the backup is sound: {}", describe(backup.contents())));
        return Ok(());
    };
    NewNode::reserve(config)?.fill(&backup).await
}

pub(super) async fn recover(args: RecoverArgs) -> Result<()> {
    let node = NewNode::reserve(args.config)?;
    let RecoverArgs { folders, survivors, confirmation, .. } = args;
    interruptible(async {
        let salvaged = survivors.open(&folders).await?;
        let does = "starts a new cluster without what only the lost nodes had";
        // Not on the runtime, which would wait for an answer after Ctrl-C.
        let (answer, answered) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || _ = answer.send(confirmation.ask(does)));
        answered.await??;
        node.fill(&salvaged).await
    })
    .await?;
    note("keep the lost nodes off: they cannot join this cluster, but would serve the old one");
    Ok(())
}

/// Has Ctrl-C drop `work`, and with it the survivors' scratch copies.
async fn interruptible<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    Interrupts::catch()?.unless(Box::pin(work)).await.context("interrupted")?
}

/// For `tercet dev`.
pub(crate) async fn restore_nodes(place: &str, files: impl Iterator<Item = PathBuf>) -> Result<()> {
    let backup = Backup::open(Place::parse(place)?).await?;
    let nodes: Vec<_> = files.map(NewNode::reserve).collect::<Result<_>>()?;
    for node in nodes {
        tercet_backup::restore(&backup, node.folder, &Bar::new()).await?;
    }
    Ok(())
}

struct NewNode {
    file: PathBuf,
    is_alone: bool,
    folder: NewFolder,
}

impl NewNode {
    fn reserve(file: PathBuf) -> Result<Self> {
        let sources = Sources::file_and_environment(file.clone());
        let config = cluster_config(&sources.load()?, sources)?;
        Ok(Self { file, is_alone: config.members.len() == 1, folder: NewFolder::reserve(config)? })
    }

    async fn fill(self, source: &impl Source) -> Result<()> {
        tercet_backup::restore(source, self.folder, &Bar::new()).await?;
        note(format_args!("restored {}", describe(source.contents())));
        let file = Text(self.file.display().to_string());
        let others = if self.is_alone { "" } else { "; a first start needs every node" };
        note(format_args!("start the node with `tercet serve --config {file}`{others}"));
        Ok(())
    }
}

fn describe(contents: &Contents) -> String {
    let (cluster, time) = (Text(contents.cluster.clone()), Time(contents.time()));
    format!("cluster {cluster} as of {time} ({})", size(contents.bytes()))
}
