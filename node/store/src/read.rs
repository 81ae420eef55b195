//! Reads payloads, from the log's cache or from wherever they lie.

use std::io;
use std::sync::atomic::Ordering;

use bytes::Bytes;

use crate::segment::{self, Excerpt, Location, Payload};
use crate::state::locations;
use crate::store::{Holder, Parts, Store};

impl Store {
    /// The payloads with `indexes`, if all are in memory. Does not block.
    pub fn cached_payloads(&self, holder: Holder, indexes: &[u64]) -> Option<Vec<Payload>> {
        let in_log_from = self.in_log_from(holder);
        let cached = |&index| self.log().cached(index).filter(|_| index >= in_log_from);
        indexes.iter().map(cached).collect()
    }

    /// The payloads with `indexes`; `None` for one that `holder` no longer has. An error
    /// names the [flaws](crate::Flaw::behind) that caused it.
    pub fn payloads(&self, holder: Holder, indexes: &[u64]) -> io::Result<Vec<Option<Payload>>> {
        let verify = |_, place: Location, bytes| Payload::verified(bytes, place.checksum);
        self.gather(holder, indexes, |_, payload| payload, |_, place| place, verify)
    }

    /// Parts of payloads that the state has kept, if all are in memory. Does not block.
    pub fn cached_excerpts(&self, excerpts: &[Excerpt]) -> Option<Vec<Bytes>> {
        let indexes: Vec<_> = excerpts.iter().map(|excerpt| excerpt.index).collect();
        let payloads = self.cached_payloads(Holder::State, &indexes)?;
        Some(excerpts.iter().zip(&payloads).map(|(excerpt, payload)| excerpt.of(payload)).collect())
    }

    /// Parts of payloads, without reading the rest; `None` for one that the state no longer has.
    pub fn excerpts(&self, excerpts: &[Excerpt]) -> io::Result<Vec<Option<Bytes>>> {
        self.gather(
            Holder::State,
            &excerpts.iter().map(|excerpt| excerpt.index).collect::<Vec<_>>(),
            |at, payload| excerpts[at].of(&payload),
            |at, place| excerpts[at].within(place),
            |at, _, bytes| excerpts[at].verified(bytes),
        )
    }

    /// Finds each payload, and takes it from memory, or reads the `wanted` part of it and has that
    /// verified. All three get its position among `indexes`.
    fn gather<T>(
        &self,
        holder: Holder,
        indexes: &[u64],
        from_memory: impl Fn(usize, Payload) -> T,
        wanted: impl Fn(usize, Location) -> Location,
        verify: impl Fn(usize, Location, Bytes) -> Option<T>,
    ) -> io::Result<Vec<Option<T>>> {
        let Parts { folder, log, state, health, reading, .. } = &*self.parts;
        let _reading = reading.read();
        let (in_log_from, mut found, mut places) =
            (self.in_log_from(holder), Vec::new(), Vec::new());
        // A payload moves from the cache to the log's index to RocksDB, and is in the next place
        // before it leaves the last. Looking in that order cannot miss it.
        for (at, &index) in indexes.iter().enumerate() {
            let may_be_in_log = index >= in_log_from;
            found.push(log.cached(index).filter(|_| may_be_in_log).map(|it| from_memory(at, it)));
            if found[at].is_none() {
                let mut place = log.location(index).filter(|_| may_be_in_log);
                if place.is_none() && holder == Holder::State {
                    place = locations::get(&state.db, index).map_err(|it| health.vital(it))?;
                }
                places.extend(place.map(|place| (at, place)));
            }
        }
        let parts: Vec<_> = places.iter().map(|&(at, place)| wanted(at, place)).collect();
        let mut flawed = Vec::new();
        for ((at, place), bytes) in
            places.into_iter().zip(segment::read_unverified(folder, &parts)?)
        {
            found[at] = verify(at, place, bytes);
            flawed.extend(found[at].is_none().then_some((indexes[at], place)));
        }
        health.report(folder, &flawed)?;
        Ok(found)
    }

    fn in_log_from(&self, holder: Holder) -> u64 {
        match holder {
            Holder::Log => 0,
            Holder::State => self.parts.applied_here_from.load(Ordering::Acquire),
        }
    }
}
