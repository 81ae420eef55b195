//! Following a hub as a member of a group, with a handler for each partition that it owns.

use std::io::Stdout;
use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use tercet_client::{Client, Partition, ProcessorOptions, Received, ReceivedBatch};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Args, SAVE_INTERVAL, UNFINISHED};
use crate::cli::lockstep::Lockstep;
use crate::cli::printer::Printer;
use crate::cli::process_name;
use crate::interrupt::stop_on_interrupt;

/// How much a partition prints before the next one has its turn, unless one batch is larger.
const TURN_BYTES: usize = 256 << 10;

pub(super) async fn run(client: &Client, args: &Args, group: &str) -> Result<()> {
    let options = ProcessorOptions {
        name: process_name(),
        start: args.from.unwrap_or_default(),
        checkpoint_interval: SAVE_INTERVAL,
        zone: args.zone.clone(),
        ..ProcessorOptions::default()
    };
    let processor = client.processor(&args.hub, group, options).await?;
    let printer = Printer::stdout(args.json, args.count, Lockstep::with_stdout());
    if printer.is_done() {
        return Ok(());
    }
    let (printer, stop) = (Arc::new(Mutex::new(printer)), CancellationToken::new());
    let handler = |partition| print(partition, printer.clone(), stop.clone());
    stop_on_interrupt(processor.run(handler, stop.cancelled()), &stop, UNFINISHED).await.map(drop)
}

/// Marks only what is flushed, so a partition is handed over just after its last line.
async fn print(
    mut partition: Partition,
    printer: Arc<Mutex<Printer<Stdout>>>,
    stop: CancellationToken,
) -> Result<()> {
    while let Some(first) = partition.next_batch().await? {
        let mut printer = tokio::select! {
            printer = printer.clone().lock_owned() => printer,
            () = partition.ended() => break,
        };
        if partition.has_ended() {
            break;
        }
        let run = gather(first, &mut partition)?;
        let printing = move || printer.print_run(run).map(|flushed| (flushed, printer.is_done()));
        let (flushed, is_done) = tokio::task::spawn_blocking(printing).await??;
        flushed.into_iter().for_each(|offset| partition.mark_before(offset));
        if is_done {
            stop.cancel();
            break;
        }
    }
    Ok(())
}

/// `first` and the batches that are ready behind it, which then share one write.
fn gather(
    first: Received<ReceivedBatch>,
    partition: &mut Partition,
) -> Result<Vec<Received<ReceivedBatch>>> {
    let (mut run, mut bytes, mut next) = (Vec::new(), 0, Some(first));
    while let Some(received) = next.take() {
        if let Received::Data(batch) = &received {
            bytes += batch.encoded().len();
        }
        run.push(received);
        if bytes < TURN_BYTES {
            next = partition.next_batch().now_or_never().transpose()?.flatten();
        }
    }
    Ok(run)
}
