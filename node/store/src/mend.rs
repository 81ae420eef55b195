//! Mends damaged payloads from the copies that other replicas have.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use itertools::{Itertools, izip};

use crate::health::Flaw;
use crate::segment::{self, Location, Payload};
use crate::state::locations;
use crate::store::{Parts, Store};

/// Two copies are combined in up to 2^8 ways, each of which passes for the payload by chance once
/// in 2^32 times.
const MAX_STRETCHES: usize = 8;
/// Differences that lie this close count as one: a ruined sector matches here and there.
const SAME_STRETCH: usize = 32;

impl Store {
    /// The damaged payloads that are still needed.
    pub fn flaws(&self) -> io::Result<Vec<Flaw>> {
        let noted = self.parts.health.findings.lock().flaws.clone();
        let mut flaws = Vec::new();
        for (index, location) in noted {
            let flaw = Flaw::at(index, location);
            if self.parts.places_of(flaw)?.is_empty() {
                self.parts.health.findings.lock().flaws.remove(&index);
            } else {
                flaws.push(flaw);
            }
        }
        Ok(flaws)
    }

    /// What this replica has of the payload that `flaw` names, be it whole or not.
    pub fn copy(&self, flaw: Flaw) -> io::Result<Option<Bytes>> {
        if let Some(cached) = self.log().cached(flaw.index).filter(|it| flaw.is_met_by(it)) {
            return Ok(Some(cached.bytes().clone()));
        }
        let _reading = self.parts.reading.read();
        Ok(segment::read_unverified(&self.parts.folder, &self.parts.places_of(flaw)?)?.pop())
    }

    /// Writes whole payloads, each with its index, over their damaged copies, durably.
    pub fn mend(&self, payloads: &[(u64, Payload)]) -> io::Result<()> {
        self.keeper.lock().restore(|parts| {
            let mut patches = Vec::new();
            for (index, payload) in payloads {
                let (len, checksum) = (payload.bytes().len() as u32, payload.checksum());
                let places = parts.places_of(Flaw { index: *index, len, checksum })?.into_iter();
                patches.extend(places.map(|at| (at.segment, (at.offset, payload.bytes().clone()))));
            }
            Ok(patches)
        })?;
        let flaws = &mut self.parts.health.findings.lock().flaws;
        payloads.iter().for_each(|(index, _)| _ = flaws.remove(index));
        Ok(())
    }
}

impl Parts {
    /// Where the log and the state have the payload. The same index in another term is another one.
    pub(crate) fn places_of(&self, flaw: Flaw) -> io::Result<Vec<Location>> {
        let in_log = self.log.location(flaw.index);
        let in_state = locations::get(&self.state.db, flaw.index);
        let places = in_log.into_iter().chain(in_state.map_err(|error| self.health.vital(error))?);
        Ok(places.filter(|&place| Flaw::at(flaw.index, place) == flaw).dedup().collect())
    }
}

impl Flaw {
    /// Finds the payload among `copies`, or puts it together from their undamaged parts.
    pub fn settle(self, copies: &[Bytes]) -> Option<Payload> {
        let copies = copies.iter().filter(|copy| copy.len() == self.len as usize).collect_vec();
        let each = copies.iter().map(|&copy| copy.clone());
        let voted = copies.iter().array_combinations().map(|[a, b, c]| majority(a, b, c));
        let spliced = copies.iter().array_combinations().flat_map(|[a, b]| splices(a, b));
        each.chain(voted).chain(spliced).find_map(|bytes| Payload::verified(bytes, self.checksum))
    }

    fn is_met_by(self, payload: &Payload) -> bool {
        (payload.bytes().len(), payload.checksum()) == (self.len as usize, self.checksum)
    }
}

fn majority(a: &[u8], b: &[u8], c: &[u8]) -> Bytes {
    izip!(a, b, c).map(|(a, b, c)| a & b | a & c | b & c).collect()
}

/// Every way to take each stretch in which the copies differ from one or the other.
fn splices<'a>(a: &'a [u8], b: &'a [u8]) -> impl Iterator<Item = Bytes> + 'a {
    let differences = a.iter().zip(b).positions(|(a, b)| a != b).map(|at| at..at + 1);
    let join = |left: Range<usize>, right: Range<usize>| match right.start - left.end {
        ..SAME_STRETCH => Ok(left.start..right.end),
        _ => Err((left, right)),
    };
    let mut stretches = differences.coalesce(join).take(MAX_STRETCHES + 1).collect_vec();
    if stretches.len() > MAX_STRETCHES {
        stretches.clear();
    }
    stretches.into_iter().powerset().map(|from_b| {
        let mut bytes = a.to_vec();
        from_b.into_iter().for_each(|range| bytes[range.clone()].copy_from_slice(&b[range]));
        bytes.into()
    })
}
