//! Opens the folders of stopped nodes, and says what they lack.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;
use tercet_backup::{Salvaged, Source};
use tercet_cluster::Survivors;

use super::describe;
use crate::cli::note;
use crate::cli::output::Text;

const WHAT_MAY_BE_LOST: &str = "\
Unless they are those of a majority of zones, they may lack what the other zones had acknowledged:
  - the last events, messages, checkpoints and changes of settings are then lost, and their offsets
    and numbers are given out again
  - messages that were completed may be delivered again
  - a transaction or a forwarded message may be lost in part, or repeated";

#[derive(clap::Args)]
pub(super) struct SurvivorArgs {
    /// Go on even if no folder holds some shard; its partitions and queues then start empty
    #[arg(long)]
    allow_missing_shards: bool,
    /// Go on without the events and messages of which no folder holds an undamaged copy
    #[arg(long)]
    drop_damaged: bool,
}

impl SurvivorArgs {
    pub(super) async fn open(&self, folders: &[PathBuf]) -> Result<Salvaged> {
        let salvaged = Salvaged::open(folders).await?;
        let Survivors { missing, unusable, mended, damaged, findings, .. } = &salvaged.survivors;
        unusable.iter().for_each(|cause| note(Text(cause.clone())));
        let lack = format!("no folder holds a replica of shard {}", missing.iter().join(", "));
        ensure!(
            missing.is_empty() || self.allow_missing_shards,
            "{lack}; name the folder of every surviving node, or pass --allow-missing-shards"
        );
        if *mended > 0 {
            note(format_args!("damaged batches that other replicas have mended: {mended}"));
        }
        note(format_args!(
            "The folders hold {}.\n{WHAT_MAY_BE_LOST}",
            describe(salvaged.contents())
        ));
        let mut known =
            (!missing.is_empty()).then_some(&lack).into_iter().chain(findings).peekable();
        if known.peek().is_some() {
            note("This much is known:");
            known.for_each(|finding| note(format_args!("  - {}", Text(finding.clone()))));
        }
        ensure!(
            *damaged == 0 || self.drop_damaged,
            "no folder holds an undamaged copy of {damaged} of the batches; name more folders, or \
             pass --drop-damaged to go on without them"
        );
        Ok(salvaged)
    }
}
