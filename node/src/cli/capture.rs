//! `tercet capture`.

use std::pin::pin;

use anyhow::Result;
use futures::TryStreamExt;
use tercet_capture::CapturedEvent;

use super::json::event::StoredEvent;
use super::lockstep::Lockstep;
use super::printer::Printer;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Print captured events, one a line, as `consume` does
    Read {
        /// A file, a folder, or an s3:// or az:// URL, for which the AWS_* or AZURE_* variables give
        /// the endpoint and the keys
        #[arg(value_name = "PATH_OR_URL")]
        location: String,
        /// Print each event as an object, with its offset, key and properties
        #[arg(long)]
        json: bool,
    },
}

pub(super) async fn run(Action::Read { location, json }: Action) -> Result<()> {
    let mut printer = Printer::stdout(json, None, Lockstep::default());
    let mut chunks = pin!(tercet_capture::read(&location));
    let mut next = chunks.try_next().await;
    while let Some(chunk) = next? {
        // A blocked standard output must not stall the connections to an object store. The next
        // chunk is decoded meanwhile.
        let printing = tokio::task::spawn_blocking(move || {
            printer.print_events(chunk.into_iter().map(Ok))?;
            printer.flush().map(|()| printer)
        });
        next = chunks.try_next().await;
        printer = printing.await??;
    }
    Ok(())
}

impl From<CapturedEvent> for StoredEvent {
    fn from(CapturedEvent { partition, offset, enqueued, event }: CapturedEvent) -> Self {
        Self { partition, offset, enqueued, event: event.into() }
    }
}
