//! The bytes of messages: stored once, and kept while anything holds them.
//!
//! The items in one entry's payload are a *bundle*. It is cut into *chunks*, each with a checksum,
//! so that a message can be read without the rest. A chunk counts the holders of each of its items.
//! The payload goes with its last item, or is replaced by a smaller one once it is mostly dead.

use std::ops::Range;
use std::time::Duration;

use minicbor::{Decode, Encode};
use tercet_model::{Result, Timestamp};

use crate::context::Context;
use crate::table::Table;
use crate::timers::Timer;
use crate::{Task, keys};

/// A bundle that is being worked off dies within this time, and needs no repacking.
const PATIENCE: Duration = Duration::from_secs(5);
/// Repacking costs a block of the log.
const MIN_SAVING: u32 = 4 << 10;

/// Names an item for good, wherever its bytes come to lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Body {
    /// The index of the entry that brought it.
    #[n(0)]
    pub bundle: u64,
    #[n(1)]
    pub position: u32,
}

/// How a payload divides into items, which lie back to back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Layout {
    #[n(0)]
    pub lens: Vec<u32>,
    /// Items in each chunk but the last.
    #[n(1)]
    pub stride: u32,
    /// Of each chunk.
    #[n(2)]
    pub checksums: Vec<u32>,
}

#[derive(Encode, Decode)]
pub(crate) struct BundleRow {
    /// The index of the entry whose payload holds it now.
    #[n(0)]
    pub payload: u64,
    #[n(1)]
    item_count: u32,
    #[n(2)]
    stride: u32,
    #[n(3)]
    len: u32,
    #[n(4)]
    live_len: u32,
    /// Set from when it is found mostly dead until it has been repacked.
    #[n(5)]
    repack_at: Option<Timestamp>,
}

/// Present while any of its items is held.
#[derive(Encode, Decode)]
pub(crate) struct ChunkRow {
    #[n(0)]
    offset: u32,
    #[n(1)]
    checksum: u32,
    #[n(2)]
    lens: Vec<u32>,
    #[n(3)]
    holders: Vec<u32>,
}

/// A chunk to read, and the items that are wanted of it.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Piece {
    #[n(0)]
    pub payload: u64,
    #[n(1)]
    pub bytes: Range<u32>,
    #[n(2)]
    pub checksum: u32,
    /// Where the first of them starts within the chunk.
    #[n(3)]
    pub skip: u32,
    #[n(4)]
    pub lens: Vec<u32>,
}

/// What a bundle holds, for repacking it.
pub struct Survivors {
    pub payload: u64,
    pub stride: u32,
    pub item_count: u32,
    /// The positions of the items that are held.
    pub positions: Vec<Range<u32>>,
}

impl Layout {
    pub(crate) fn total_len(&self) -> u64 {
        self.lens.iter().copied().map(u64::from).sum()
    }

    /// Each chunk's number and row, with no holders.
    fn chunks(&self) -> impl Iterator<Item = (u32, ChunkRow)> {
        let mut end = 0;
        let chunks = self.lens.chunks(self.stride as usize).zip(&self.checksums);
        (0..).zip(chunks.map(move |(lens, &checksum)| {
            let offset = end;
            end += lens.iter().sum::<u32>();
            ChunkRow { offset, checksum, lens: lens.to_vec(), holders: Vec::new() }
        }))
    }
}

impl ChunkRow {
    fn live_len(&self) -> u32 {
        self.lens.iter().zip(&self.holders).map(|(&len, &holders)| len * holders.min(1)).sum()
    }
}

impl BundleRow {
    /// The chunks that hold `count` items from `first` on, each with their places in it.
    fn spans(&self, first: Body, count: u64) -> impl Iterator<Item = (u32, Range<usize>)> + use<> {
        let (stride, start, end) = (self.stride, first.position, first.position + count as u32);
        (start / stride..end.div_ceil(stride)).map(move |chunk| {
            let base = chunk * stride;
            (chunk, (start.max(base) - base) as usize..(end.min(base + stride) - base) as usize)
        })
    }

    fn save(mut self, cx: &mut Context<'_>, bundle: u64) {
        let is_sparse = self.live_len < self.len / 2 && self.len - self.live_len >= MIN_SAVING;
        if is_sparse && self.repack_at.is_none() {
            let due = *self.repack_at.insert(cx.now() + PATIENCE);
            Timer::Begin(Task::Repack(bundle)).set_new(cx.table, due);
        }
        keys::bundle(bundle).put(cx.table, &self);
    }

    fn give_up_payload(&mut self, cx: &mut Context<'_>, bundle: u64) {
        cx.table.release_payload(self.payload);
        if let Some(due) = self.repack_at.take() {
            Timer::Begin(Task::Repack(bundle)).cancel(cx.table, due);
            if due <= cx.now() {
                Task::Repack(bundle).end(cx);
            }
        }
    }
}

/// Keeps the payload of the entry being applied, given each item's number of `holders`. No item is
/// empty. Returns the size of those that have any.
pub(crate) fn store(cx: &mut Context<'_>, layout: &Layout, holders: &[u32]) -> u64 {
    if holders.iter().all(|&holders| holders == 0) {
        return 0;
    }
    let (bundle, stride, mut live_len) = (cx.stamp.index, layout.stride, 0);
    for ((number, chunk), holders) in layout.chunks().zip(holders.chunks(stride as usize)) {
        let chunk = ChunkRow { holders: holders.to_vec(), ..chunk };
        if chunk.live_len() > 0 {
            live_len += chunk.live_len();
            keys::chunk(bundle, number).insert(cx.table, &chunk);
        }
    }
    cx.table.keep_payload(bundle);
    let (len, item_count) = (layout.total_len() as u32, layout.lens.len() as u32);
    let row = BundleRow { payload: bundle, item_count, stride, len, live_len, repack_at: None };
    keys::bundle(bundle).insert(cx.table, &row);
    if live_len < len {
        row.save(cx, bundle);
    }
    live_len.into()
}

/// Changes the number of holders of `count` held items. Returns the size of those left with none.
pub(crate) fn hold(cx: &mut Context<'_>, first: Body, count: u64, change: i32) -> Result<u64> {
    let mut row = keys::bundle(first.bundle).get(cx.table)?.expect("a held item has its bundle");
    let mut freed = 0;
    for (number, places) in row.spans(first, count) {
        let key = keys::chunk(first.bundle, number);
        let mut chunk = key.get(cx.table)?.expect("a held item has its chunk");
        let before = chunk.live_len();
        chunk.holders[places].iter_mut().for_each(|it| *it = it.strict_add_signed(change));
        freed += before - chunk.live_len();
        match chunk.live_len() {
            0 => key.delete(cx.table),
            _ => key.put(cx.table, &chunk),
        }
        cx.budget.overspend(1);
    }
    row.live_len -= freed;
    if row.live_len == 0 {
        row.give_up_payload(cx, first.bundle);
        keys::bundle(first.bundle).delete(cx.table);
    } else if freed > 0 {
        row.save(cx, first.bundle);
    }
    Ok(freed.into())
}

/// Where `count` items from `first` on lie. `None` stands for a chunk in which any is no longer held.
pub fn locate(
    table: &dyn Table,
    first: Body,
    count: u64,
) -> Result<impl Iterator<Item = Result<Option<Piece>>>> {
    let row = keys::bundle(first.bundle).get(table)?;
    let gone = row.is_none().then_some(Ok(None));
    let piece = move |payload, (number, places): (u32, Range<usize>)| {
        let chunk = keys::chunk(first.bundle, number).get(table)?;
        let chunk = chunk.filter(|chunk| !chunk.holders[places.clone()].contains(&0));
        Ok(chunk.map(|ChunkRow { offset, checksum, lens, .. }| Piece {
            payload,
            bytes: offset..offset + lens.iter().sum::<u32>(),
            checksum,
            skip: lens[..places.start].iter().sum(),
            lens: lens[places].to_vec(),
        }))
    };
    let pieces =
        move |row: BundleRow| row.spans(first, count).map(move |it| piece(row.payload, it));
    Ok(row.into_iter().flat_map(pieces).chain(gone))
}

/// `None` once the bundle is gone.
pub fn survivors(table: &dyn Table, bundle: u64) -> Result<Option<Survivors>> {
    let Some(BundleRow { payload, item_count, stride, .. }) = keys::bundle(bundle).get(table)?
    else {
        return Ok(None);
    };
    let mut positions = Vec::<Range<u32>>::new();
    for number in 0..item_count.div_ceil(stride) {
        let holders = keys::chunk(bundle, number).get(table)?.into_iter().flat_map(|it| it.holders);
        for (position, _) in (number * stride..).zip(holders).filter(|&(_, holders)| holders > 0) {
            let start = positions.pop_if(|run| run.end == position).map_or(position, |it| it.start);
            positions.push(start..position + 1);
        }
    }
    Ok(Some(Survivors { payload, stride, item_count, positions }))
}

/// Moves a bundle into the payload of the entry being applied, whose `layout` has every item in its
/// place, and the dead ones empty. Does nothing unless the bundle still lies in `replaces`.
pub(crate) fn repack(
    cx: &mut Context<'_>,
    bundle: u64,
    replaces: u64,
    layout: &Layout,
) -> Result<()> {
    let row = keys::bundle(bundle).get(cx.table)?;
    let Some(mut row) = row.filter(|row| row.payload == replaces) else { return Ok(()) };
    for (number, moved) in layout.chunks().filter(|(_, it)| it.lens.iter().any(|&len| len > 0)) {
        let key = keys::chunk(bundle, number);
        if let Some(ChunkRow { holders, .. }) = key.get(cx.table)? {
            key.put(cx.table, &ChunkRow { holders, ..moved });
        }
    }
    row.give_up_payload(cx, bundle);
    cx.table.keep_payload(cx.stamp.index);
    BundleRow { payload: cx.stamp.index, len: layout.total_len() as u32, ..row }.save(cx, bundle);
    Ok(())
}
