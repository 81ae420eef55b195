//! Appends frames, moving to a new segment when one is full.

use std::io;
use std::sync::Arc;

use bytes::BufMut;
use minicbor::Encode;

use super::buffer::AlignedBuffer;
use super::folder::OpenSegment;
use super::format::{FrameHead, Listed};
use super::reader::Window;
use super::{Folder, Kind, Location, Payload, SegmentId, SegmentReader};
use crate::codec::encode;

/// The first write to a block makes its sync wait for the file system's journal. A small frame
/// that has to pay that writes this many zeros behind itself, so that the frames after it do not.
const WEAR_AHEAD: u64 = 4 << 20;
const SMALL_FRAME: usize = 32 << 10;

pub(crate) struct SegmentWriter {
    folder: Arc<Folder>,
    kind: Kind,
    last_number: u64,
    open: Option<OpenSegment>,
    buffer: AlignedBuffer,
}

impl SegmentWriter {
    /// A writer whose first frame starts a new segment.
    pub(crate) fn new(folder: Arc<Folder>, kind: Kind) -> Self {
        let last_number = folder.last_number(kind);
        Self { folder, kind, last_number, open: None, buffer: AlignedBuffer::default() }
    }

    /// Continues the last segment at `end`.
    pub(crate) fn resume(&mut self, segment: SegmentReader, end: u64) -> io::Result<()> {
        let SegmentReader { id, header, window: Window { file, .. } } = segment;
        // What a killed process wrote can be read back without being durable.
        file.sync()?;
        self.open = Some(OpenSegment { id, header, file, end, worn_to: end });
        Ok(())
    }

    /// The segment that the last frame went to, unless it has been closed.
    pub(crate) fn current(&self) -> Option<SegmentId> {
        self.open.as_ref().map(|segment| segment.id)
    }

    /// Writes no more to the current segment.
    pub(crate) fn close(&mut self) {
        self.open = None;
        self.buffer = AlignedBuffer::default();
    }

    /// Writes and syncs one frame, and says where each record's payload lies. After an error the
    /// writer must not be used: a failed sync may have lost the bytes and will not say so twice.
    pub(crate) fn append<R: Encode<()>>(
        &mut self,
        records: &[(R, Option<Payload>)],
    ) -> io::Result<Vec<Option<Location>>> {
        let segment = match &mut self.open {
            Some(segment) if segment.end < segment.header.limit => segment,
            full => {
                self.last_number += 1;
                let id = SegmentId { kind: self.kind, number: self.last_number };
                full.insert(self.folder.create(id).map_err(|error| self.folder.blame(id, error))?)
            }
        };

        let describe = |payload: &Payload| (payload.bytes.len() as u32, payload.checksum);
        let listed: Vec<_> = records
            .iter()
            .map(|(record, payload)| Listed { record, payload: payload.as_ref().map(describe) })
            .collect();
        let payloads_len = listed.iter().filter_map(|item| item.payload).map(|(len, _)| len).sum();
        let listing = encode(&listed);
        let head = FrameHead::new(segment.header, segment.end, &listing, payloads_len);

        let frame_end = segment.end + head.frame_len() as u64;
        let is_small = self.kind == Kind::Log && head.frame_len() <= SMALL_FRAME;
        let write_end = if is_small && frame_end > segment.worn_to {
            (frame_end + WEAR_AHEAD).min(segment.header.limit).max(frame_end)
        } else {
            frame_end
        };

        let blocks = self.buffer.reset((write_end - segment.end) as usize)?;
        head.write_front(&listing, blocks);
        let mut out = &mut blocks[head.payloads_start()..];
        let mut next_offset = segment.end + head.payloads_start() as u64;
        let mut place = |payload: &Payload| {
            let ((len, checksum), offset) = (describe(payload), next_offset);
            out.put_slice(&payload.bytes);
            next_offset += u64::from(len);
            Location { segment: segment.id, offset, len, checksum }
        };
        let locations =
            records.iter().map(|(_, payload)| payload.as_ref().map(&mut place)).collect();
        out.fill(0);
        if let Some(mirror_start) = head.mirror_start() {
            head.write_mirror(&listing, &mut blocks[mirror_start..]);
        }

        let written = segment.file.write_all_at(&self.buffer, segment.end);
        written.and_then(|()| segment.file.sync()).map_err(|e| self.folder.blame(segment.id, e))?;
        if write_end > frame_end {
            // A quiet log would otherwise hold megabytes of zeros for good.
            self.buffer = AlignedBuffer::default();
        }
        segment.end = frame_end;
        segment.worn_to = segment.worn_to.max(write_end);
        self.folder.grew(segment.id, write_end);
        self.folder.synced(segment.id, frame_end);
        Ok(locations)
    }
}
