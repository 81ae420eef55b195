//! Moving a consumer group behind the printer, and never ahead of it.

use anyhow::{Context, Result};
use tercet_client::Checkpointer;
use tokio::sync::watch;

use super::SAVE_INTERVAL;
use crate::cli::printer::Offsets;

pub(super) struct Checkpoints<'a> {
    checkpointer: Checkpointer,
    group: &'a str,
    printed: watch::Receiver<Offsets>,
    saved: Offsets,
}

impl<'a> Checkpoints<'a> {
    pub(super) fn new(
        checkpointer: Checkpointer,
        group: &'a str,
        printed: watch::Receiver<Offsets>,
    ) -> Self {
        Self { checkpointer, group, printed, saved: Offsets::new() }
    }

    /// Saves at intervals until the printer is gone. A save is never cut short, as it could then
    /// land after a later one.
    pub(super) async fn follow_printer(&mut self) -> Result<()> {
        loop {
            let printer_gone = async { while self.printed.changed().await.is_ok() {} };
            if tokio::time::timeout(SAVE_INTERVAL, printer_gone).await.is_ok() {
                return Ok(());
            }
            self.save().await?;
        }
    }

    /// Saves the partitions that have moved.
    pub(super) async fn save(&mut self) -> Result<()> {
        let mut moved = self.printed.borrow().clone();
        moved.retain(|partition, next| self.saved.get(partition) != Some(next));
        if !moved.is_empty() {
            let saving = self.checkpointer.save(moved.clone());
            saving.await.with_context(|| format!("cannot checkpoint group {}", self.group))?;
            self.saved.extend(moved);
        }
        Ok(())
    }
}
