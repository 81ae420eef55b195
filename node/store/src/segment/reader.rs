//! Reads a segment's frames in order, from whichever copy of each is intact.

use std::io;
use std::ops::Range;

use minicbor::Decode;

use super::buffer::AlignedBuffer;
use super::format::{FrameHead, Listed, SegmentHeader};
use super::payloads::{CHEAP_TO_SKIP, read_blocks};
use super::{FRAME_TARGET, Folder, Location, Patch, SegmentId};
use crate::codec::{damaged, decode};
use crate::disk::{BLOCK, DiskFile, is_bad_sector};

pub(crate) struct Frame<R> {
    pub extent: Range<u64>,
    /// Something that was written before it is beyond reading.
    pub follows_gap: bool,
    pub records: Vec<(R, Option<Location>)>,
    source: Source,
}

/// Where a frame's listing was found intact.
#[derive(Clone, Copy)]
struct Source {
    start: u64,
    head: FrameHead,
    listing_at: u64,
}

/// What can be read of a segment.
pub(crate) struct Contents<R> {
    pub frames: Vec<Frame<R>>,
    /// Where the last of them ends.
    pub end: u64,
    /// The frames complete the segment.
    pub is_full: bool,
    /// A further frame was at least begun.
    pub has_remains: bool,
}

pub(crate) struct SegmentReader {
    pub(super) id: SegmentId,
    pub(super) header: SegmentHeader,
    pub(super) window: Window,
}

impl SegmentReader {
    pub(crate) fn open(folder: &Folder, id: SegmentId) -> io::Result<Self> {
        let open = |file: Option<Box<dyn DiskFile>>| {
            let file = file.ok_or_else(|| damaged("it is missing"))?;
            file.forget_cached()?;
            let mut window = Window { file, start: 0, buffer: AlignedBuffer::default() };
            match SegmentHeader::read(window.view(0, 2 * BLOCK)?)? {
                header if header.number == id.number => Ok(Self { id, header, window }),
                _ => Err(damaged("it holds another segment")),
            }
        };
        open(folder.open_file(id)?).map_err(|error| folder.blame(id, error))
    }

    /// Every frame that can be found in the first `len` bytes.
    pub(crate) fn contents<R: for<'a> Decode<'a, ()>>(
        &mut self,
        len: u64,
    ) -> io::Result<Contents<R>> {
        let (mut frames, mut end, mut has_remains) = (Vec::new(), self.header.end(), false);
        let mut block = end;
        while end < self.header.limit && block < len {
            let (found, is_trace) = self.probe(block, end)?;
            (block, has_remains) = (block + BLOCK as u64, has_remains || is_trace);
            if let Some(source) = found {
                let frame = self.decode(source, source.start > end)?;
                (block, end, has_remains) = (frame.extent.end, frame.extent.end, false);
                frames.push(frame);
            }
        }
        Ok(Contents { frames, end, is_full: end >= self.header.limit, has_remains })
    }

    /// What must be written for the header and for `frames` to have both their copies again.
    pub(crate) fn faded<R>(&mut self, frames: &[Frame<R>]) -> io::Result<Vec<Patch>> {
        let mut patches = Vec::new();
        let mut expect = |window: &mut Window, offset, bytes: Vec<u8>| {
            if window.view(offset, bytes.len())? != bytes {
                patches.push((offset, bytes.into()));
            }
            io::Result::Ok(())
        };
        let mut header = vec![0; self.header.end() as usize];
        self.header.write(&mut header);
        expect(&mut self.window, 0, header)?;
        for &Frame { source: Source { start, head, listing_at }, .. } in frames {
            let Some(mirror_start) = head.mirror_start() else { break };
            let [mut front, mut mirror] = [(); 2].map(|()| vec![0; head.payloads_start()]);
            let listing = self.window.view(listing_at, head.records_len as usize)?;
            head.write_front(listing, &mut front);
            head.write_mirror(listing, &mut mirror);
            expect(&mut self.window, start, front)?;
            expect(&mut self.window, start + mirror_start as u64, mirror)?;
        }
        Ok(patches)
    }

    /// The frame that begins or ends with `block`, and no earlier than `from`. Also says whether
    /// the block looks like either end of such a frame.
    fn probe(&mut self, block: u64, from: u64) -> io::Result<(Option<Source>, bool)> {
        let bytes = self.window.view(block, BLOCK)?;
        let front = FrameHead::read(self.header, bytes).map(|head| Source {
            start: block,
            head,
            listing_at: block + FrameHead::LEN as u64,
        });
        let mirror = FrameHead::read(self.header, &bytes[BLOCK - FrameHead::LEN..]);
        let mirror = mirror.and_then(|head| {
            let start = (block + BLOCK as u64).checked_sub(head.frame_len() as u64)?;
            let listing_at = start + head.mirror_start()? as u64;
            (start >= from).then_some(Source { start, head, listing_at })
        });
        for source @ Source { start, head, listing_at } in front.into_iter().chain(mirror) {
            // An unchecked length must not size a buffer freely.
            if head.payloads_start() <= 4 * FRAME_TARGET
                && head.matches(start, self.window.view(listing_at, head.records_len as usize)?)
            {
                return Ok((Some(source), true));
            }
        }
        Ok((None, self.header.is_mirrored && front.or(mirror).is_some()))
    }

    fn decode<R: for<'a> Decode<'a, ()>>(
        &mut self,
        source: Source,
        follows_gap: bool,
    ) -> io::Result<Frame<R>> {
        let Source { start, head, listing_at } = source;
        let listed: Vec<Listed<R>> =
            decode(self.window.view(listing_at, head.records_len as usize)?)?;
        let mut next_offset = start + head.payloads_start() as u64;
        let mut locate = |(len, checksum): (u32, u32)| {
            let offset = next_offset;
            next_offset += u64::from(len);
            Location { segment: self.id, offset, len, checksum }
        };
        let records = listed.into_iter().map(|item| (item.record, item.payload.map(&mut locate)));
        let extent = start..start + head.frame_len() as u64;
        Ok(Frame { extent, follows_gap, records: records.collect(), source })
    }
}

/// A file with the part that was read last, so that a run of small frames takes few reads.
pub(super) struct Window {
    pub file: Box<dyn DiskFile>,
    start: u64,
    buffer: AlignedBuffer,
}

impl Window {
    fn view(&mut self, offset: u64, len: usize) -> io::Result<&[u8]> {
        let end = self.start + self.buffer.len() as u64;
        if offset < self.start || offset + len as u64 > end {
            let skipped = offset as usize % BLOCK;
            // Small frames follow small frames; after a jump the next frame is likely large too.
            let ahead = if offset <= end { 4 * CHEAP_TO_SKIP } else { BLOCK };
            self.start = offset - skipped as u64;
            let blocks = self.buffer.reset((skipped + len).max(ahead))?;
            // Zeros in its place would pass for the end of the log.
            read_blocks(&*self.file, self.start, blocks).map_err(|error| match error {
                error if is_bad_sector(&error) => damaged(format!("it is damaged: {error}")),
                error => error,
            })?;
        }
        Ok(&self.buffer[(offset - self.start) as usize..][..len])
    }
}
