//! Rebuilds the log from its segments. Reads only those after the purge point, and no payloads
//! but the last frame's, so the time taken does not depend on how much is stored.
//!
//! It writes nothing until it knows that nothing needed is lost.

use std::io;
use std::sync::Arc;

use super::entries::{Entries, Outline};
use super::record::{LogId, Mark, Record, Tally, Witness};
use crate::codec::{damaged, is_damage};
use crate::segment::{self, Contents, Folder, Frame, Kind, SegmentId, SegmentReader};
use crate::segment::{Payload, SegmentWriter};

/// What the rest of the store knows of the log.
pub(crate) struct Evidence {
    pub witnesses: Vec<Witness>,
    /// The first entry that the state has not applied.
    pub needed_from: u64,
}

/// Returns the log as it was synced, and a writer that continues it.
pub(super) fn recover(
    folder: &Arc<Folder>,
    evidence: &Evidence,
) -> io::Result<(Entries, Mark, SegmentWriter)> {
    let last = id(folder.last_number(Kind::Log));
    let mut tail = (last.number > 0).then(|| read(folder, last)).transpose()?;
    let torn = tail.as_mut().map(|(_, contents)| drop_torn_frame(folder, contents, evidence));
    let torn = torn.transpose()?.flatten();

    let mut mark = match tail.as_ref().and_then(|(_, contents)| contents.frames.last()) {
        Some(frame) => mark_of(frame)?,
        None if last.number > 1 => match read(folder, id(last.number - 1))?.1 {
            Contents { frames, is_full: true, .. } => mark_of(&frames[frames.len() - 1])?,
            _ => return Err(folder.blame(id(last.number - 1), damaged("its end is damaged"))),
        },
        None if evidence.witnesses.is_empty() => Mark::new(rand::random()),
        None => return Err(damaged("the log that this state was built from is missing")),
    };
    if !evidence.witnesses.iter().all(|witness| mark.witness().covers(witness)) {
        return Err(folder.blame(last, damaged("the synced end of the log is damaged or missing")));
    }

    let mut replay = Replay::new(folder, mark);
    (mark.first_segment..last.number).try_for_each(|number| replay.segment(id(number)))?;
    let mut writer = SegmentWriter::new(Arc::clone(folder), Kind::Log);
    if let Some((reader, contents)) = tail {
        replay.frames(last, contents.frames)?;
        writer.resume(reader, contents.end)?;
    }
    let entries = replay.finish()?;
    if evidence.needed_from < mark.first_index() {
        let lacking = evidence.needed_from;
        return Err(damaged(format!("the state is damaged: it lacks the purged entry {lacking}")));
    }

    let next_index = entries.last().map_or(0, |slot| slot.outline.id.index + 1);
    mark.tally.get_or_insert(Tally { records: 0, next_index });
    mark.doubt = mark.doubt.max(torn);
    // Seals what was found, and makes a new log's incarnation durable.
    writer.append(&[(Record::Mark(mark), None)])?;
    Ok((entries, mark, writer))
}

fn read(folder: &Folder, id: SegmentId) -> io::Result<(SegmentReader, Contents<Record>)> {
    let mut reader = SegmentReader::open(folder, id)?;
    let contents = reader.contents(folder.len(id)).map_err(|error| folder.blame(id, error))?;
    Ok((reader, contents))
}

/// Leaves out the last write if it is incomplete, and returns the last entry that it may have held.
/// A crash tears a write before it is confirmed, but rot after the confirmation looks the same.
fn drop_torn_frame(
    folder: &Folder,
    tail: &mut Contents<Record>,
    evidence: &Evidence,
) -> io::Result<Option<LogId>> {
    if tail.has_remains {
        tracing::warn!("dropping the last write before the crash, which is unreadable");
        return Ok(Some(LogId::UNKNOWN));
    }
    let Some(frame) = tail.frames.last() else { return Ok(None) };
    let written = mark_of(frame)?.witness();
    let locations: Vec<_> = frame.records.iter().filter_map(|(_, location)| *location).collect();
    let mut payloads = locations.iter().zip(segment::read_unverified(folder, &locations)?);
    if payloads.all(|(location, bytes)| Payload::verified(bytes, location.checksum).is_some())
        || evidence.witnesses.iter().any(|seen| seen.records >= written.records.max(1))
    {
        return Ok(None);
    } else if frame.follows_gap {
        return Err(damaged("the last two writes to the log are damaged"));
    }
    tracing::warn!("dropping the last write before the crash, which is incomplete");
    let last = frame.records.iter().filter_map(|(record, _)| record.entry_id()).max();
    tail.end = frame.extent.start;
    tail.frames.pop();
    Ok(last)
}

/// Gathers the entries, across any damage that has cost none of those after the purge point.
struct Replay<'a> {
    folder: &'a Folder,
    last_mark: Mark,
    entries: Entries,
    /// How many records the log had taken by the last frame that was read.
    records: Option<u64>,
    /// Why something since that frame could not be read.
    gap: Option<io::Error>,
    /// The last gap in which records may have been lost. No entry from before it is trusted.
    loss: Option<io::Error>,
}

impl<'a> Replay<'a> {
    fn new(folder: &'a Folder, last_mark: Mark) -> Self {
        Self {
            folder,
            last_mark,
            entries: Entries::default(),
            records: None,
            gap: None,
            loss: None,
        }
    }

    /// Replays a segment that has a successor, and so was complete.
    fn segment(&mut self, id: SegmentId) -> io::Result<()> {
        match read(self.folder, id) {
            Ok((_, Contents { frames, end, is_full, .. })) => {
                self.frames(id, frames)?;
                if !is_full {
                    self.gap = Some(self.gap_in(id, format!("from byte {end}")));
                }
            }
            Err(error) if is_damage(&error) => self.gap = Some(error),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn frames(&mut self, segment: SegmentId, frames: Vec<Frame<Record>>) -> io::Result<()> {
        for frame in frames {
            if frame.follows_gap {
                self.gap =
                    Some(self.gap_in(segment, format!("before byte {}", frame.extent.start)));
            }
            let after = mark_of(&frame)?.tally.map(|tally| tally.records);
            let before = std::mem::replace(&mut self.records, after);
            // The mark itself does not count.
            let expected = before.map(|before| before + frame.records.len() as u64 - 1);
            if let Some(gap) = self.gap.take().filter(|_| after.is_none() || after != expected) {
                (self.entries, self.loss) = (Entries::default(), Some(gap));
            }
            for (record, location) in frame.records {
                match record {
                    Record::Entry { id, body } if id.index >= self.last_mark.first_index() => {
                        if !self.entries.accepts(id.index) {
                            return Err(damaged(format!("the log lacks entry {}", id.index - 1)));
                        }
                        let payload_len = location.map(|location| location.len as usize);
                        self.entries.push(Outline { id, body, payload_len }, None);
                        self.entries.place(id, segment.number, location);
                    }
                    Record::Truncate(index) => self.entries.remove_from(index),
                    Record::Entry { .. } | Record::Mark(_) | Record::Kept(_) => {}
                }
            }
        }
        Ok(())
    }

    fn finish(self) -> io::Result<Entries> {
        let Self { last_mark: mark, entries, loss, .. } = self;
        let is_whole = match entries.first().map(|slot| slot.outline.id.index) {
            Some(first) => first == mark.first_index() || (mark.purged.is_none() && loss.is_none()),
            None => {
                loss.is_none() || mark.tally.is_some_and(|it| it.next_index <= mark.first_index())
            }
        };
        let hole = || damaged(format!("the log lacks entry {}", mark.first_index()));
        if is_whole { Ok(entries) } else { Err(loss.unwrap_or_else(hole)) }
    }

    fn gap_in(&self, id: SegmentId, place: String) -> io::Error {
        self.folder.blame(id, damaged(format!("synced frames {place} are damaged")))
    }
}

fn mark_of(frame: &Frame<Record>) -> io::Result<Mark> {
    match frame.records.last() {
        Some((Record::Mark(mark), _)) => Ok(*mark),
        _ => Err(damaged("a frame of the log has no mark")),
    }
}

fn id(number: u64) -> SegmentId {
    SegmentId { kind: Kind::Log, number }
}
