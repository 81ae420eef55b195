//! Printing messages, and then settling them.

use std::collections::VecDeque;
use std::convert::Infallible;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use tercet_client::{
    Client, ErrorKind, Outcome, Properties, ReceivedMessage, Settling, StoredMessage, Timestamp,
};
use tokio_util::sync::CancellationToken;

use crate::cli::message_printer::MessagePrinter;
use crate::cli::output::counted;

/// How many printed messages may wait to be settled, and so come again if this process is killed.
const MAX_UNSETTLED: usize = 5000;

pub(super) struct Handler<'a> {
    client: &'a Client,
    printer: &'a MessagePrinter,
    outcome: Outcome,
    properties: Properties,
    stop: &'a CancellationToken,
    unsettled: VecDeque<Settling>,
    pub printed: u64,
}

impl<'a> Handler<'a> {
    pub(super) fn new(
        client: &'a Client,
        printer: &'a MessagePrinter,
        outcome: Outcome,
        properties: Properties,
        stop: &'a CancellationToken,
    ) -> Self {
        Self { client, printer, outcome, properties, stop, unsettled: VecDeque::new(), printed: 0 }
    }

    /// Settles the messages that it prints, and releases the rest.
    pub(super) async fn handle_locked(&mut self, messages: &[ReceivedMessage]) -> Result<()> {
        let printed = tokio::select! {
            printed = self.printer.print(messages.iter().map(|it| &**it), self.stop) => printed,
            never = keep_locks(self.client, messages) => match never {},
        };
        // Before a failure some were written, but most likely not read.
        let (out, rest) = messages.split_at(printed.as_ref().map_or(0, |&count| count));
        self.unsettled
            .extend(out.iter().map(|it| it.settle(self.outcome, self.properties.clone())));
        // A lock that cannot be released expires.
        join_all(rest.iter().map(ReceivedMessage::release)).await;
        self.printed += printed? as u64;
        self.await_settlements(MAX_UNSETTLED).await
    }

    /// Prints messages that exist nowhere else, and so does not stop.
    pub(super) async fn handle_removed(
        &mut self,
        messages: impl IntoIterator<Item = &StoredMessage>,
    ) -> Result<()> {
        match self.printer.print(messages, &CancellationToken::new()).await {
            Ok(printed) => self.printed += printed as u64,
            // Not as its source, since a closed pipe would pass for a success.
            Err(error) => bail!("{error:#}; the messages that --delete had taken ahead are lost"),
        }
        Ok(())
    }

    /// Waits until no more than `most` settlements are under way.
    pub(super) async fn await_settlements(&mut self, most: usize) -> Result<()> {
        let mut lost = 0;
        for settling in self.unsettled.drain(..self.unsettled.len().saturating_sub(most)) {
            match settling.await {
                Err(error) if error.kind() == ErrorKind::LockLost => lost += 1,
                settled => settled.context("printed messages may be delivered again")?,
            }
        }
        if lost > 0 {
            let messages = counted(lost, "printed message");
            self.printer.warn(format_args!("{messages} may come again, as the lock had ended"));
        }
        Ok(())
    }
}

/// Renews the locks of `messages`, for while the reader of standard output takes its time.
async fn keep_locks(client: &Client, messages: &[ReceivedMessage]) -> Infallible {
    let until = messages.iter().filter_map(|message| message.until).min();
    let renew = async || {
        let renewed = join_all(messages.iter().map(ReceivedMessage::renew)).await;
        renewed.into_iter().flatten().min()
    };
    keep_renewing(client, until, renew).await
}

/// Renews whenever half of what is left of a lock has passed. A lock that is lost all the same
/// comes to light when it is next used.
pub(super) async fn keep_renewing(
    client: &Client,
    mut until: Option<Timestamp>,
    renew: impl AsyncFn() -> Option<Timestamp>,
) -> Infallible {
    while let Some(end) = until {
        tokio::time::sleep(end.since(client.now()) / 2).await;
        until = renew().await;
    }
    std::future::pending().await
}
