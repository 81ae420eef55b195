//! Finds out what a stopped replica can still give.

use std::io;
use std::sync::Arc;

use itertools::Itertools;
use roaring::RoaringTreemap;

use crate::cleaner;
use crate::health::Flaw;
use crate::segment::{self, Location, Payload};
use crate::state::{db, locations};
use crate::store::Store;

const LOCATIONS_AT_ONCE: usize = 16 << 10;

/// The live payloads of a replica.
#[derive(Default)]
pub struct Stock {
    whole: RoaringTreemap,
    /// How many of the whole ones had to be mended.
    pub mended: u64,
    /// How many are not whole.
    pub damaged: u64,
}

impl Stock {
    pub fn has(&self, index: u64) -> bool {
        self.whole.contains(index)
    }
}

impl Store {
    /// Reads all rows and live payloads, and mends those payloads that `others`, replicas of the same
    /// shard, have copies of. Fails if the rows are damaged. Nothing may be applied meanwhile.
    pub fn take_stock(&self, others: &[Arc<Self>]) -> io::Result<Stock> {
        let (end, state) = (self.checkpoint()?.next_index(), &self.parts.state);
        let rows = state.staging_space().other_rows().all();
        db::scan(rows, |options| state.db.raw_iterator_opt(options))
            .try_for_each(|row| row.map(drop))?;

        let mut stock = Stock::default();
        // Later ones came with a snapshot that this replica never installed.
        let live = locations::from(&state.db, 0).filter_ok(|&(index, _)| index < end);
        for some in &live.chunks(LOCATIONS_AT_ONCE) {
            let some: Vec<_> = some.try_collect()?;
            cleaner::portions(&some).try_for_each(|it| self.check(it, others, &mut stock))?;
        }
        Ok(stock)
    }

    fn check(
        &self,
        portion: &[(u64, Location)],
        others: &[Arc<Self>],
        stock: &mut Stock,
    ) -> io::Result<()> {
        let places = portion.iter().map(|&(_, place)| place).collect_vec();
        let read = segment::read_unverified(&self.parts.folder, &places)?;
        for (&(index, place), own) in portion.iter().zip(read) {
            if Payload::verified(own.clone(), place.checksum).is_none() {
                let flaw = Flaw::at(index, place);
                // The others may be damaged in any way.
                let copies = others.iter().filter_map(|other| other.copy(flaw).ok()?);
                let Some(payload) = flaw.settle(&copies.chain([own]).collect_vec()) else {
                    stock.damaged += 1;
                    continue;
                };
                self.mend(&[(index, payload)])?;
                stock.mended += 1;
            }
            stock.whole.insert(index);
        }
        Ok(())
    }
}
