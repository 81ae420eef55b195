//! Reads payloads by location, and writes over damaged bytes.

use std::io;

use bytes::Bytes;

use super::buffer::{AlignedBuffer, HUGE_PAGE};
use super::{Folder, Location, SegmentId};
use crate::disk::{BLOCK, DiskFile, is_bad_sector};

/// Reading this much that is not wanted costs less than another read.
pub(super) const CHEAP_TO_SKIP: usize = 64 << 10;

/// Past the end of the file lie zeros, which fail any checksum.
pub(super) fn read_blocks(file: &dyn DiskFile, start: u64, buffer: &mut [u8]) -> io::Result<()> {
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

/// The same, with zeros for each block that the device cannot read.
pub(super) fn salvage_blocks(file: &dyn DiskFile, start: u64, buffer: &mut [u8]) -> io::Result<()> {
    match read_blocks(file, start, buffer) {
        Err(error) if !is_bad_sector(&error) => return Err(error),
        Err(_) if buffer.len() == BLOCK => buffer.fill(0),
        Err(_) => {
            for (block, start) in buffer.chunks_mut(BLOCK).zip((start..).step_by(BLOCK)) {
                salvage_blocks(file, start, block)?;
            }
        }
        Ok(()) => {}
    }
    Ok(())
}

/// What lies at `locations`, unchecked, with one read for those that lie close together. Whatever
/// is missing or unreadable comes back as zeros.
pub(crate) fn read_unverified(folder: &Folder, locations: &[Location]) -> io::Result<Vec<Bytes>> {
    let mut read = Vec::with_capacity(locations.len());
    for mut rest in locations.chunk_by(|a, b| a.segment == b.segment) {
        let id = rest[0].segment;
        let Some(file) = folder.open_file(id)? else {
            read.extend(rest.iter().map(|location| Bytes::from(vec![0; location.len as usize])));
            continue;
        };
        while !rest.is_empty() {
            let run = rest.split_off(..run_len(rest)).expect("a run is a prefix");
            read.extend(read_run(&*file, run).map_err(|error| folder.blame(id, error))?);
        }
    }
    Ok(read)
}

fn end_of(location: &Location) -> u64 {
    location.offset + u64::from(location.len)
}

fn block_of(offset: u64) -> u64 {
    offset - offset % BLOCK as u64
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
    let start = block_of(run[0].offset);
    let mut buffer = AlignedBuffer::default();
    salvage_blocks(file, start, buffer.reset((end_of(&run[run.len() - 1]) - start) as usize)?)?;
    let (capacity, blocks) = (buffer.capacity(), Bytes::from_owner(buffer));
    // A slice keeps the whole buffer alive, which is worth it only when much of it is wanted.
    let is_dense = run.iter().map(|at| at.len as usize).sum::<usize>() >= capacity / 3;
    let cut = |location: &Location| {
        let bytes = &blocks[(location.offset - start) as usize..][..location.len as usize];
        if is_dense { blocks.slice_ref(bytes) } else { Bytes::copy_from_slice(bytes) }
    };
    Ok(run.iter().map(cut).collect())
}

/// What was once synced at an offset in a segment.
pub(crate) type Patch = (u64, Bytes);

/// Puts `patches` back, durably, and returns how many were needed. Only blocks that differ are
/// written, so a crash meanwhile can harm none that was whole.
pub(crate) fn restore(folder: &Folder, id: SegmentId, patches: &[Patch]) -> io::Result<u64> {
    let file = folder.open_or_replace(id)?;
    let (mut buffer, mut needed) = (AlignedBuffer::default(), 0);
    for (offset, bytes) in patches {
        let (start, end) = (block_of(*offset), offset + bytes.len() as u64);
        salvage_blocks(&*file, start, buffer.reset((end - start) as usize)?)?;
        let found = buffer.to_vec();
        buffer[(offset - start) as usize..][..bytes.len()].copy_from_slice(bytes);
        let blocks = buffer.chunks(BLOCK).zip(found.chunks(BLOCK)).zip((start..).step_by(BLOCK));
        for ((block, _), start) in blocks.filter(|((block, found), _)| block != found) {
            file.write_all_at(block, start)?;
        }
        needed += u64::from(*buffer != *found);
        folder.grew(id, start + buffer.len() as u64);
    }
    file.sync()?;
    Ok(needed)
}
