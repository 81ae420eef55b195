//! Rebuilds the log from its segments. Reads only those after the purge point, and no payloads
//! but the last frame's, so the time taken does not depend on how much is stored.

use std::io;
use std::sync::Arc;

use super::entries::{Entries, Outline};
use super::record::{Mark, Record};
use crate::codec::damaged;
use crate::segment::{self, Folder, Frame, Kind, SegmentId, SegmentReader, SegmentWriter};

type Frames = Vec<Frame<Record>>;

/// Returns the log as it was synced, and a writer that continues it.
pub(super) fn recover(folder: &Arc<Folder>) -> io::Result<(Entries, Mark, SegmentWriter)> {
    let mut writer = SegmentWriter::new(Arc::clone(folder), Kind::Log);
    let last_number = folder.last_number(Kind::Log);
    let mut tail = Frames::new();
    if last_number > 0 {
        let mut reader = SegmentReader::open(folder, id(last_number))?;
        tail = read_tail(folder, &mut reader).map_err(|e| folder.blame(id(last_number), e))?;
        writer.resume(reader, end_of(&tail))?;
    }

    let mark = match last_mark(&tail) {
        Some(mark) => mark,
        None if last_number > 1 => last_mark(&read_whole(folder, last_number - 1)?)
            .ok_or_else(|| damaged("the log's last frame has no mark"))?,
        None => Mark { incarnation: rand::random(), vote: None, purged: None, first_segment: 1 },
    };

    let mut entries = Entries::default();
    for number in mark.first_segment..last_number {
        replay(&mut entries, &mark, number, read_whole(folder, number)?)?;
    }
    replay(&mut entries, &mark, last_number, tail)?;
    if let (Some(purged), Some(first)) = (mark.purged, entries.first())
        && first.outline.id.index != purged.index + 1
    {
        return Err(damaged(format!("the log lacks entry {}", purged.index + 1)));
    }

    // Seals what was found, and makes a new log's incarnation durable.
    writer.append(&[(Record::Mark(mark), None)])?;
    Ok((entries, mark, writer))
}

/// The frames of the last segment, without the last one if a crash tore it.
fn read_tail(folder: &Folder, reader: &mut SegmentReader) -> io::Result<Frames> {
    let mut frames: Frames = reader.frames()?;
    let end = end_of(&frames);
    if reader.has_frame_after(end)? {
        return Err(damaged(format!("the synced frame at byte {end} is damaged")));
    }
    let records = frames.last().into_iter().flat_map(|frame| &frame.records);
    let locations: Vec<_> = records.filter_map(|(_, location)| *location).collect();
    match segment::read_payloads(folder, &locations) {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            tracing::warn!(%error, "dropping the last write before the crash, which is incomplete");
            frames.pop();
        }
        other => _ = other?,
    }
    Ok(frames)
}

/// The frames of a segment that has a successor, and so must be complete.
fn read_whole(folder: &Folder, number: u64) -> io::Result<Frames> {
    let mut reader = SegmentReader::open(folder, id(number))?;
    let frames = reader.frames().and_then(|frames| match end_of(&frames) {
        end if reader.is_full_at(end) => Ok(frames),
        end => Err(damaged(format!("the synced frame at byte {end} is damaged"))),
    });
    frames.map_err(|error| folder.blame(id(number), error))
}

fn replay(entries: &mut Entries, mark: &Mark, segment: u64, frames: Frames) -> io::Result<()> {
    let first_index = mark.purged.map_or(0, |purged| purged.index + 1);
    for (record, location) in frames.into_iter().flat_map(|frame| frame.records) {
        match record {
            Record::Entry { id, body } if id.index >= first_index => {
                if !entries.accepts(id.index) {
                    return Err(damaged(format!("the log has a hole before entry {}", id.index)));
                }
                let payload_len = location.map(|location| location.len as usize);
                entries.push(Outline { id, body, payload_len }, None);
                entries.place(id, segment, location);
            }
            Record::Truncate(index) => entries.remove_from(index),
            Record::Entry { .. } | Record::Mark(_) | Record::Kept(_) => {}
        }
    }
    Ok(())
}

fn last_mark(frames: &Frames) -> Option<Mark> {
    match frames.last()?.records.last()? {
        (Record::Mark(mark), _) => Some(*mark),
        _ => None,
    }
}

fn end_of(frames: &Frames) -> u64 {
    frames.last().map_or(SegmentReader::START, |frame| frame.extent.end)
}

fn id(number: u64) -> SegmentId {
    SegmentId { kind: Kind::Log, number }
}
