//! Reads back, a step at a time, all that a restart or a reader may need: the log, the live
//! payloads and RocksDB's files. What nothing needs is not read.
//!
//! A step pins nothing, so it holds nobody up. What it finds counts only if it is still in place
//! afterwards.

use std::io;

use minicbor::{Decode, Encode};

use crate::cleaner;
use crate::codec::is_damage;
use crate::health::Flaw;
use crate::log::Record;
use crate::segment::{self, Kind, Location, SegmentId, SegmentReader, checksum};
use crate::state::{db, locations};
use crate::store::Store;

const STEP_BYTES: u64 = 8 << 20;

/// How far a pass has come. It ends where the store ended when each stage began.
#[derive(Clone, PartialEq, Encode, Decode)]
pub(crate) enum Progress {
    #[n(0)]
    Begun,
    /// The next segment and the last.
    #[n(1)]
    Log(#[n(0)] u64, #[n(1)] u64),
    /// The next index and the end.
    #[n(2)]
    Payloads(#[n(0)] u64, #[n(1)] u64),
    /// The next key.
    #[n(3)]
    Rows(#[cbor(n(0), with = "minicbor::bytes")] Vec<u8>),
}

/// What a step of the scrubber has done.
#[derive(Clone, Copy, Debug)]
pub struct Scrubbed {
    pub bytes: u64,
    pub ends_pass: bool,
}

impl Store {
    /// Takes the next step of a pass, which a restart does not interrupt. What it finds shows in
    /// [`Self::flaws`] and [`Self::ruin`].
    pub fn scrub(&self) -> io::Result<Scrubbed> {
        let mut note = self.scrubbed.lock();
        let last_segment = self.parts.folder.log_end().0.number;
        let (bytes, next) = match note.get().cloned().unwrap_or(Progress::Begun) {
            Progress::Begun => self.scrub_log(0, last_segment),
            Progress::Log(next, last) => self.scrub_log(next, last.min(last_segment)),
            Progress::Payloads(next, end) => self.scrub_payloads(next, end),
            Progress::Rows(next) => db::verify(&self.parts.state.db, &next, STEP_BYTES)
                .map(|(bytes, rest)| (bytes, rest.map_or(Progress::Begun, Progress::Rows))),
        }
        .map_err(|error| self.parts.health.vital(error))?;
        let ends_pass = next == Progress::Begun;
        note.set(next)?;
        Ok(Scrubbed { bytes, ends_pass })
    }

    /// Checks the rest of a segment in which damage has turned up, if there is one. Returns how
    /// much it read.
    pub fn scrub_suspect(&self) -> io::Result<u64> {
        let findings = &self.parts.health.findings;
        let Some(id) = findings.lock().suspects.first().copied() else { return Ok(0) };
        let scrub = || {
            let in_state = self.verify(&cleaner::live_locations(&self.parts, id)?)?;
            let is_replayed =
                id.kind == Kind::Log && id.number >= self.log().first_needed_segment();
            Ok(in_state + if is_replayed { self.scrub_log_segment(id)? } else { 0 })
        };
        let bytes = scrub().map_err(|error| self.parts.health.vital(error));
        findings.lock().suspects.remove(&id);
        bytes
    }

    fn scrub_log(&self, next: u64, last: u64) -> io::Result<(u64, Progress)> {
        let number = next.max(self.log().first_needed_segment());
        if number > last {
            return self.scrub_payloads(0, self.applied().next_index());
        }
        let bytes = self.scrub_log_segment(SegmentId { kind: Kind::Log, number })?;
        Ok((bytes, Progress::Log(number + 1, last)))
    }

    /// Frames that are beyond repair are still in memory, and the purge soon passes them. Only the
    /// segment being written must stay readable, since recovery starts from its last frame.
    fn scrub_log_segment(&self, id: SegmentId) -> io::Result<u64> {
        let folder = &self.parts.folder;
        let (last, log_end) = folder.log_end();
        let survey = SegmentReader::open(folder, id).and_then(|mut reader| {
            let contents =
                reader.contents::<Record>(if id == last { log_end } else { folder.len(id) });
            let contents = contents.map_err(|error| folder.blame(id, error))?;
            Ok((contents.end, reader.faded(&contents.frames)?))
        });
        match survey {
            Ok((end, patches)) => {
                self.keeper
                    .lock()
                    .restore(|_| Ok(patches.into_iter().map(|it| (id, it)).collect()))?;
                if id == last && end < log_end {
                    self.log().repeat_mark();
                }
            }
            Err(error) if is_damage(&error) && id != folder.log_end().0 => {}
            // A restart would not find what is confirmed from now on, so the store must stop.
            Err(error) if is_damage(&error) => self.keeper.lock().restore(|_| Err(error))?,
            Err(error) => return Err(error),
        }
        self.verify(&self.log().locations_in(id))
    }

    fn scrub_payloads(&self, next: u64, end: u64) -> io::Result<(u64, Progress)> {
        let (mut step, mut bytes, mut progress) = (Vec::new(), 0, Progress::Rows(Vec::new()));
        for row in locations::from(&self.parts.state.db, next) {
            let (index, location) = row?;
            if index >= end {
                break;
            } else if bytes >= STEP_BYTES {
                progress = Progress::Payloads(index, end);
                break;
            }
            bytes += locations::size(location);
            step.push((index, location));
        }
        Ok((self.verify(&step)?, progress))
    }

    /// Notes which of the payloads are damaged, and returns their size.
    fn verify(&self, payloads: &[(u64, Location)]) -> io::Result<u64> {
        let mut flawed = Vec::new();
        for portion in cleaner::portions(payloads) {
            let places: Vec<_> = portion.iter().map(|&(_, place)| place).collect();
            let read = segment::read_unverified(&self.parts.folder, &places)?;
            for (&(index, place), bytes) in portion.iter().zip(read) {
                if checksum(&bytes) != place.checksum
                    && self.parts.places_of(Flaw::at(index, place))?.contains(&place)
                {
                    flawed.push((index, place));
                }
            }
        }
        if let Err(error) = self.parts.health.report(&self.parts.folder, &flawed) {
            tracing::warn!(%error, "the scrubber has found damage");
        }
        Ok(payloads.iter().map(|&(_, place)| locations::size(place)).sum())
    }
}
