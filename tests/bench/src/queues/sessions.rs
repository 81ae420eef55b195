//! Many short sessions, sent round by round, so that no two neighbours share one.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tercet_client::{Field, HandlerOptions, Inbox, ReceivedMessage, Settings};
use tokio::sync::mpsc;

use super::stage::Stage;
use crate::figures::node_memory;
use crate::servers::Servers;
use crate::table::Row;

const QUEUE: &str = "sessions";
const MESSAGES_PER_SESSION: u64 = 3;
const HELD_AT_ONCE: usize = 256;

pub(super) async fn run(stage: &Stage, sessions: u64) -> Result<Vec<Row>> {
    let inbox = stage.queue(QUEUE, Settings { sessions: true, ..Settings::default() }).await?;
    let count = sessions * MESSAGES_PER_SESSION;
    let sending = stage.send_with(QUEUE, count, |message, place| {
        message.with(Field::SessionId, (place % sessions).to_string())
    });
    let sent = stage.rate("sessions sent, messages/s", count, sending).await?;
    let working = work_off(stage, &inbox, sessions);
    let handled = stage.rate("sessions handled, messages/s", count, working).await?;
    stage.require_all_back(QUEUE).await?;
    Ok(vec![sent, handled, node_memory("sessions", stage.cluster.peak_memory_bytes()?)])
}

/// Through the client's own processor, which completes each message before it hands out the next
/// of that session. Fails if one comes in another session, or out of its order.
async fn work_off(stage: &Stage, inbox: &Inbox, sessions: u64) -> Result<()> {
    let (handled, mut arrivals) = mpsc::unbounded_channel();
    let handler = move |received: Arc<ReceivedMessage>| {
        let session = received.session().and_then(|session| session.id().parse::<u64>().ok());
        std::future::ready(handled.send((session, received.message.body.clone())))
    };
    let mut check = async || {
        let mut next_rounds = vec![0; sessions as usize];
        while stage.ledger.outstanding() > 0 {
            let (held, body) = arrivals.recv().await.context("the processor has ended")?;
            let number = stage.ledger.redeem(&body)?.number;
            let (session, round) = (number % sessions, number / sessions);
            ensure!(held == Some(session), "a message of session {session} came in {held:?}");
            let next_round = &mut next_rounds[session as usize];
            ensure!(round == *next_round, "session {session} is out of order");
            *next_round += 1;
        }
        Ok(())
    };
    let options = HandlerOptions { concurrency: HELD_AT_ONCE, ..HandlerOptions::default() };
    let mut verdict = Ok(());
    inbox.process(options, handler, async { verdict = check().await }).await?;
    verdict
}
