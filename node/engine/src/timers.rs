//! Work that is due later, or is too much for one command.
//!
//! Timers are rows in the order of their times. The leader looks at the first and proposes a tick
//! when it is due, so an idle shard costs one read however many entities it holds.

use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use tercet_model::{HubId, PartitionId, Result, Timestamp};

use crate::groups::{self, GroupKey};
use crate::hubs::{self, BatchRow};
use crate::table::{Key, Table, TableMut, decode};
use crate::{Effect, Stamp, keys};

/// How many rows one command may remove. What is left over waits for the next tick.
pub(crate) struct Budget(usize);

impl Budget {
    pub(crate) fn new() -> Self {
        Self(2048)
    }

    pub(crate) fn spend(&mut self) -> bool {
        self.0.checked_sub(1).map(|left| self.0 = left).is_some()
    }

    /// Accounts for work that could not be divided.
    pub(crate) fn overspend(&mut self, rows: usize) {
        self.0 = self.0.saturating_sub(rows);
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum Timer {
    #[n(0)]
    Retention(#[n(0)] HubId, #[n(1)] PartitionId),
    /// Forgets a producer, unless it has sent since.
    #[n(1)]
    Producer(#[n(0)] HubId, #[n(1)] PartitionId, #[n(2)] u64),
    #[n(2)]
    Sweep(#[n(0)] Sweep),
    /// Ends a membership, unless it has been renewed.
    #[n(3)]
    Member(#[n(0)] GroupKey, #[n(1)] u64),
    /// The same for a direct reader.
    #[n(4)]
    Reader(#[n(0)] GroupKey, #[n(1)] u64),
}

/// Removes the rows of something that has been deleted.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Sweep {
    #[n(0)]
    start: ByteVec,
    #[n(1)]
    end: ByteVec,
    /// The rows are batches, whose payloads go with them.
    #[n(2)]
    batches: bool,
}

impl Timer {
    pub(crate) fn sweep<T>(prefix: Key<T>) -> Self {
        Self::Sweep(Sweep::new(prefix, false))
    }

    pub(crate) fn sweep_batches(prefix: Key<BatchRow>) -> Self {
        Self::Sweep(Sweep::new(prefix, true))
    }

    pub(crate) fn set(self, table: &mut dyn TableMut, due: Timestamp) {
        self.key(due).put(table, &(due, self));
    }

    pub(crate) fn cancel(&self, table: &mut dyn TableMut, due: Timestamp) {
        self.key(due).delete(table);
    }

    fn key(&self, due: Timestamp) -> Key<(Timestamp, Self)> {
        keys::timers().and(due.0.to_be_bytes()).and(match *self {
            Self::Retention(hub, partition) => keys::partition(hub, partition).into_bytes(),
            Self::Producer(hub, partition, id) => keys::producer(hub, partition, id).into_bytes(),
            Self::Sweep(ref sweep) => sweep.start.to_vec(),
            Self::Member(group, id) => keys::member(group, id).into_bytes(),
            Self::Reader(group, id) => keys::reader(group, id).into_bytes(),
        })
    }
}

impl Sweep {
    fn new<T>(prefix: Key<T>, batches: bool) -> Self {
        let keys = prefix.range();
        Self { start: keys.start.into(), end: keys.end.into(), batches }
    }

    fn run(self, table: &mut dyn TableMut, now: Timestamp, budget: &mut Budget) -> Result<()> {
        let rows = table.scan(self.start.to_vec()..self.end.to_vec()).take(budget.0 + 1);
        for (key, row) in rows.collect::<Result<Vec<_>>>()? {
            if !budget.spend() {
                Timer::Sweep(Self { start: key.into(), ..self }).set(table, now);
                break;
            }
            if self.batches {
                table.release_payload(decode::<BatchRow>(&row)?.payload);
            }
            table.delete(key);
        }
        Ok(())
    }
}

/// When a [`Command::Tick`](crate::Command::Tick) will next have something to do.
pub fn next_due(table: &dyn Table) -> Result<Option<Timestamp>> {
    let Some((_, (due, _))) = keys::timers().scan(table).next().transpose()? else {
        return Ok(None);
    };
    // What is due by the shard's own clock is due, whatever the leader's says.
    let is_overdue = keys::clock().get(table)?.is_some_and(|clock| due <= clock);
    Ok(Some(if is_overdue { Timestamp(0) } else { due }))
}

pub(crate) fn fire(
    table: &mut dyn TableMut,
    stamp: Stamp,
    effects: &mut Vec<Effect>,
) -> Result<()> {
    let (now, mut budget) = (stamp.now, Budget::new());
    let is_due =
        |row: &Result<(_, (Timestamp, _))>| !matches!(row, Ok((_, (due, _))) if *due > now);
    let due: Vec<_> = keys::timers().scan(table).take_while(is_due).take(budget.0).collect();
    for row in due {
        let (key, (_, timer)) = row?;
        if !budget.spend() {
            break;
        }
        key.delete(table);
        match timer {
            Timer::Retention(hub, partition) => {
                hubs::on_retention_due(table, now, hub, partition, &mut budget)?;
            }
            Timer::Producer(hub, partition, id) => {
                hubs::on_producer_due(table, now, hub, partition, id)?;
            }
            Timer::Sweep(sweep) => sweep.run(table, now, &mut budget)?,
            Timer::Member(group, id) => {
                groups::on_member_due(table, stamp, group, id, &mut budget, effects)?;
            }
            Timer::Reader(group, id) => {
                groups::on_reader_due(table, now, group, id, &mut budget, effects)?;
            }
        }
    }
    Ok(())
}
