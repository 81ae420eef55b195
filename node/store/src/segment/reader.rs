//! Reads frames in order, and payloads by location.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use minicbor::Decode;

use super::buffer::{AlignedBuffer, HUGE_PAGE};
use super::format::{FrameHead, Listed, SegmentHeader};
use super::{FRAME_TARGET, Folder, Location, Payload, SegmentId};
use crate::codec::{damaged, decode};
use crate::disk::{BLOCK, DiskFile};

/// Reading this much that is not wanted costs less than another read.
const CHEAP_TO_SKIP: usize = 64 << 10;

pub(crate) struct Frame<R> {
    pub extent: Range<u64>,
    pub records: Vec<(R, Option<Location>)>,
}

pub(crate) struct SegmentReader {
    pub(super) id: SegmentId,
    pub(super) header: SegmentHeader,
    pub(super) file: Box<dyn DiskFile>,
    window: Window,
}

impl SegmentReader {
    /// Where a segment's first frame lies.
    pub(crate) const START: u64 = BLOCK as u64;

    pub(crate) fn open(folder: &Folder, id: SegmentId) -> io::Result<Self> {
        let file = folder.open_file(id)?;
        let mut window = Window::default();
        let header = window.view(&*file, 0, BLOCK).and_then(SegmentHeader::read);
        match header.map_err(|error| folder.blame(id, error))? {
            header if header.number == id.number => Ok(Self { id, header, file, window }),
            _ => Err(folder.blame(id, damaged("it holds another segment"))),
        }
    }

    /// The frames from the start up to the first that is not valid.
    pub(crate) fn frames<R: for<'a> Decode<'a, ()>>(&mut self) -> io::Result<Vec<Frame<R>>> {
        let mut frames = Vec::new();
        let mut start = Self::START;
        while !self.is_full_at(start)
            && let Some((head, listing)) = self.valid_frame_at(start)?
        {
            let listed: Vec<Listed<R>> = decode(listing)?;
            let mut next_offset = start + head.payloads_start() as u64;
            let mut locate = |(len, checksum): (u32, u32)| {
                let offset = next_offset;
                next_offset += u64::from(len);
                Location { segment: self.id, offset, len, checksum }
            };
            let records =
                listed.into_iter().map(|item| (item.record, item.payload.map(&mut locate)));
            let end = start + head.frame_len() as u64;
            frames.push(Frame { extent: start..end, records: records.collect() });
            start = end;
        }
        Ok(frames)
    }

    /// Whether frames that end at `end` complete the segment.
    pub(crate) fn is_full_at(&self, end: u64) -> bool {
        end >= self.header.limit
    }

    /// Whether a valid frame starts anywhere after `offset`.
    pub(crate) fn has_frame_after(&mut self, offset: u64) -> io::Result<bool> {
        for start in (offset..self.header.limit).step_by(BLOCK).skip(1) {
            if self.valid_frame_at(start)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn valid_frame_at(&mut self, start: u64) -> io::Result<Option<(FrameHead, &[u8])>> {
        let head = FrameHead::read(self.window.view(&*self.file, start, BLOCK)?);
        // An unchecked length must not size a buffer freely.
        let Some(head) = head.filter(|head| head.payloads_start() <= 4 * FRAME_TARGET) else {
            return Ok(None);
        };
        let listing =
            &self.window.view(&*self.file, start, head.payloads_start())?[FrameHead::LEN..];
        Ok(head.matches(&self.header, start, listing).then_some((head, listing)))
    }
}

/// The part of a file that was read last, so that a run of small frames takes few reads.
#[derive(Default)]
struct Window {
    start: u64,
    buffer: AlignedBuffer,
}

impl Window {
    fn view(&mut self, file: &dyn DiskFile, start: u64, len: usize) -> io::Result<&[u8]> {
        let end = self.start + self.buffer.len() as u64;
        if start < self.start || start + len as u64 > end {
            // Small frames follow small frames; after a jump the next frame is likely large too.
            let ahead = if start <= end { 4 * CHEAP_TO_SKIP } else { BLOCK };
            read_blocks(file, start, self.buffer.reset(len.max(ahead))?)?;
            self.start = start;
        }
        Ok(&self.buffer[(start - self.start) as usize..][..len])
    }
}

/// Past the end of the file lie zeros, which fail any checksum.
fn read_blocks(file: &dyn DiskFile, start: u64, buffer: &mut [u8]) -> io::Result<()> {
    let mut filled = 0;
    while filled < buffer.len() {
        let read = file.read_at(&mut buffer[filled..], start + filled as u64)?;
        filled += read;
        if read == 0 || read % BLOCK != 0 {
            break;
        }
    }
    buffer[filled..].fill(0);
    Ok(())
}

/// Reads and verifies payloads.
pub(crate) fn read_payloads(folder: &Folder, locations: &[Location]) -> io::Result<Vec<Payload>> {
    read_verified(folder, locations, |at, bytes| Payload::verified(bytes, locations[at].checksum))
}

/// Reads `locations`, with one read for those that lie close together. `verify` gets the position of
/// each and its bytes, and returns `None` if they are damaged.
pub(crate) fn read_verified<T>(
    folder: &Folder,
    locations: &[Location],
    verify: impl Fn(usize, Bytes) -> Option<T>,
) -> io::Result<Vec<T>> {
    let mut verified = Vec::with_capacity(locations.len());
    for in_segment in locations.chunk_by(|a, b| a.segment == b.segment) {
        let id = in_segment[0].segment;
        let file = folder.open_file(id)?;
        let mut rest = in_segment;
        while !rest.is_empty() {
            let run = rest.split_off(..run_len(rest)).expect("a run is a prefix");
            let read = read_run(&*file, run).map_err(|error| folder.blame(id, error))?;
            for (Location { offset, .. }, bytes) in run.iter().zip(read) {
                let flaw = || {
                    folder.blame(id, damaged(format!("the payload at byte {offset} is damaged")))
                };
                verified.push(verify(verified.len(), bytes).ok_or_else(flaw)?);
            }
        }
    }
    Ok(verified)
}

fn end_of(location: &Location) -> u64 {
    location.offset + u64::from(location.len)
}

fn run_len(locations: &[Location]) -> usize {
    let joins = |pair: &&[Location]| {
        let gap = pair[1].offset.checked_sub(end_of(&pair[0]));
        gap.is_some_and(|gap| gap <= CHEAP_TO_SKIP as u64)
            && end_of(&pair[1]) - locations[0].offset <= (HUGE_PAGE - BLOCK) as u64
    };
    1 + locations.windows(2).take_while(joins).count()
}

fn read_run(file: &dyn DiskFile, run: &[Location]) -> io::Result<Vec<Bytes>> {
    let start = run[0].offset - run[0].offset % BLOCK as u64;
    let mut buffer = AlignedBuffer::default();
    read_blocks(file, start, buffer.reset((end_of(&run[run.len() - 1]) - start) as usize)?)?;
    let (capacity, blocks) = (buffer.capacity(), Bytes::from_owner(buffer));
    // A slice keeps the whole buffer alive, which is worth it only when much of it is wanted.
    let is_dense = run.iter().map(|at| at.len as usize).sum::<usize>() >= capacity / 3;
    let cut = |location: &Location| {
        let bytes = &blocks[(location.offset - start) as usize..][..location.len as usize];
        if is_dense { blocks.slice_ref(bytes) } else { Bytes::copy_from_slice(bytes) }
    };
    Ok(run.iter().map(cut).collect())
}
