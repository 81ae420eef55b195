//! The transaction coordinator. A transaction's work is gathered here, and goes to the broker whole.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tercet_amqp_codec::Sections;
use tercet_broker::retry::{Numbers, persist_change};
use tercet_broker::{Encoding, SettleStep, Target, TransactionRequest};
use tercet_model::limits::{MAX_SETTLED_MESSAGES, MAX_TRANSACTION_BYTES};
use tercet_model::{PartitionId, SessionLock, Settlement, Source};
use tokio::time::Instant;

use crate::fault::{Fault, Result};
use crate::link::{Link, LinkEnd};
use crate::wire::{Answer, LinkId, Terms};

const DECLARE: u64 = 0x31;
const DISCHARGE: u64 = 0x32;
const NAMES: [(u64, &str); 2] =
    [(DECLARE, "amqp:declare:list"), (DISCHARGE, "amqp:discharge:list")];
/// Azure's.
const LIFETIME: Duration = Duration::from_mins(2);
/// These two are for one connection.
const MAX_OPEN: usize = 1000;
const MAX_OPEN_BYTES: usize = 8 * MAX_TRANSACTION_BYTES;
const SETTLEMENT_BYTES: usize = MAX_TRANSACTION_BYTES / MAX_SETTLED_MESSAGES as usize / 4;

#[derive(Default)]
pub(crate) struct Transactions(Mutex<HashMap<Vec<u8>, Open>>);

struct Open {
    coordinator: LinkId,
    began: Instant,
    /// A part that was refused must not be left out silently, so it fails the commit.
    work: Result<TransactionRequest>,
    bytes: usize,
}

impl Transactions {
    pub(super) fn send(
        &self,
        id: &[u8],
        target: &Target,
        partition: Option<PartitionId>,
        bytes: Bytes,
    ) -> Result<()> {
        self.add(id, bytes.len(), |work| match target {
            Target::Hub(hub) => {
                work.produces.push((hub.name.clone().into(), partition, Encoding::Amqp, bytes))
            }
            Target::Entity(it) => work.sends.push((it.path.name.clone(), Encoding::Amqp, bytes)),
        })
    }

    pub(crate) fn settle(
        &self,
        id: &[u8],
        source: &Source,
        settlements: Vec<Settlement>,
        state: Option<(SessionLock, Option<Bytes>)>,
    ) -> Result<()> {
        let settled: usize = settlements
            .iter()
            .map(|it| SETTLEMENT_BYTES + it.changes.as_ref().map_or(0, |it| it.size()))
            .sum();
        let bytes = settled
            + state
                .as_ref()
                .map_or(0, |(_, state)| SETTLEMENT_BYTES + state.as_ref().map_or(0, Bytes::len));
        self.add(id, bytes, |work| {
            work.settles.push(SettleStep { source: source.clone(), settlements, state })
        })
    }

    pub(crate) fn doom(&self, id: &[u8], fault: &Fault) {
        if let Some(open) = self.0.lock().get_mut(id) {
            (open.work, open.bytes) = (Err(fault.clone()), 0);
        }
    }

    fn add(
        &self,
        id: &[u8],
        bytes: usize,
        add: impl FnOnce(&mut TransactionRequest),
    ) -> Result<()> {
        let mut all = self.0.lock();
        let in_all = all.values().map(|open| open.bytes).sum::<usize>() + bytes;
        let open = all.get_mut(id).ok_or_else(unknown)?;
        open.bytes += bytes;
        if open.bytes > 2 * MAX_TRANSACTION_BYTES || in_all > MAX_OPEN_BYTES {
            let description = format!(
                "a transaction holds at most {MAX_TRANSACTION_BYTES} bytes, and a connection's {MAX_OPEN_BYTES}"
            );
            (open.work, open.bytes) = (Err(Fault::too_many(description)), 0);
        }
        open.work.as_mut().map(add).map_err(|fault| fault.clone())
    }

    fn declare(&self, coordinator: LinkId) -> Result<Vec<u8>> {
        let mut all = self.0.lock();
        all.retain(|_, open| open.began.elapsed() < LIFETIME);
        if all.len() >= MAX_OPEN {
            return Err(Fault::too_many(format!(
                "a connection has at most {MAX_OPEN} open transactions"
            )));
        }
        let id = rand::random::<[u8; 16]>().to_vec();
        all.insert(
            id.clone(),
            Open {
                coordinator,
                began: Instant::now(),
                work: Ok(TransactionRequest::default()),
                bytes: 0,
            },
        );
        Ok(id)
    }
}

pub(super) async fn coordinate(link: &mut Link) -> Result<()> {
    let (end, mut numbers) = (link.end.clone(), Numbers::default());
    end.requester().require_transactions()?;
    end.accept(&Terms::default());
    while let Some((delivery, ticket)) = link.next_delivery().await {
        let answer = control(&end, &delivery.payload, ticket.place, &mut numbers).await;
        end.settle(delivery.id, &answer.unwrap_or_else(Answer::Failed));
    }
    end.shared.transactions.0.lock().retain(|_, open| open.coordinator != end.id);
    Ok(())
}

async fn control(
    end: &LinkEnd,
    message: &[u8],
    place: u64,
    numbers: &mut Numbers,
) -> Result<Answer> {
    let command = Sections::read(message).map_err(Fault::malformed)?.value();
    let [id, fails] = command.fields();
    match command.described_as(&NAMES) {
        Some(DECLARE) if id.is_null() => {
            return end.shared.transactions.declare(end.id).map(Answer::Declared);
        }
        Some(DISCHARGE) => end.shared.turns.await_those_before(place).await,
        _ => {
            return Err(Fault::unsupported(
                "the coordinator declares and discharges local transactions, and does nothing else",
            ));
        }
    }
    let Open { began, work, .. } = end
        .shared
        .transactions
        .0
        .lock()
        .remove(id.bytes().unwrap_or_default())
        .ok_or_else(unknown)?;
    if fails.flag() == Some(true) {
        return Ok(Answer::ACCEPTED);
    } else if began.elapsed() >= LIFETIME {
        return Err(Fault::new(
            "amqp:transaction:timeout",
            408,
            "the transaction took more than two minutes, and is rolled back",
        ));
    }
    let work = TransactionRequest { request: numbers.issue(), ..work.map_err(rolled_back)? };
    if work.settles.len() + work.sends.len() + work.produces.len() > 0 {
        let committed =
            persist_change(|| end.requester().transact(work.clone())).await.map_err(Fault::from);
        // An attempt that failed for want of a leader may have been committed.
        committed.map_err(|fault| if fault.is_transient() { fault } else { rolled_back(fault) })?;
    }
    Ok(Answer::ACCEPTED)
}

fn rolled_back(cause: Fault) -> Fault {
    Fault::new(
        "amqp:transaction:rollback",
        cause.status,
        format!("the transaction is rolled back: {}", cause.description),
    )
}

fn unknown() -> Fault {
    Fault::new(
        "amqp:transaction:unknown-id",
        404,
        "there is no such transaction on this connection; it may have timed out",
    )
}
