//! Reads the bytes of messages, and lays out those that are to be stored.

use std::ops::{Range, RangeInclusive};

use bytes::Bytes;
use itertools::Itertools;
use tercet_cluster::{Excerpt, Shard, checksum};
use tercet_engine::bodies::{Body, Layout, Piece};
use tercet_engine::queues::Run;
use tercet_engine::{Encoding, query};
use tercet_model::{
    Error, ErrorKind, LockId, LockToken, Message, MessageState, Result, SequenceNumber, Timestamp,
};

use crate::{deadline, encoding};

/// A chunk is the least that is read for one message, and costs a row. So it is large for messages
/// that will be received together, and small for those that will not.
const CHUNK_BYTES: RangeInclusive<usize> = 4 << 10..=32 << 10;
const MAX_CHUNK_ITEMS: usize = 256;

/// Encoded messages, events or session states, back to back.
#[derive(Default)]
pub(crate) struct Items {
    pub bytes: Bytes,
    pub lens: Vec<u32>,
}

impl Items {
    pub(crate) fn new(bytes: Vec<u8>, lens: Vec<u32>) -> Self {
        // The log's cache goes by length, not by capacity.
        Self { bytes: bytes.into_boxed_slice().into(), lens }
    }

    pub(super) fn concat<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let (bytes, lens): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|it| (&it.bytes[..], &it.lens[..])).unzip();
        Self::new(bytes.concat(), lens.concat())
    }

    pub(super) fn each(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        self.lens
            .iter()
            .map(move |&len| rest.split_off(..len as usize).expect("the lengths add up"))
    }

    /// For items that fall into so many `groups` of neighbours that share their fate.
    pub(super) fn layout(&self, groups: usize) -> Layout {
        let chunk_bytes =
            (self.bytes.len() / groups.max(1)).clamp(*CHUNK_BYTES.start(), *CHUNK_BYTES.end());
        let stride = chunk_bytes * self.lens.len() / self.bytes.len().max(1);
        self.layout_with(stride.clamp(1, MAX_CHUNK_ITEMS) as u32)
    }

    pub(super) fn layout_with(&self, stride: u32) -> Layout {
        let mut rest = &self.bytes[..];
        let checksums = self.lens.chunks(stride as usize).map(|lens| {
            checksum(
                rest.split_off(..lens.iter().sum::<u32>() as usize).expect("the lengths add up"),
            )
        });
        Layout { lens: self.lens.clone(), stride, checksums: checksums.collect() }
    }
}

/// Messages with consecutive numbers and all else in common, as a client gets them.
pub struct Delivered {
    pub messages: Range<SequenceNumber>,
    pub encoding: Encoding,
    /// With the changes that rules and settlements have made.
    pub bytes: Bytes,
    pub enqueued: Timestamp,
    pub expiry: Option<Timestamp>,
    pub failures: u32,
    pub state: MessageState,
    pub until: Option<Timestamp>,
    /// Only for its holder.
    pub lock: Option<LockId>,
}

impl Delivered {
    pub fn count(&self) -> u64 {
        self.messages.end - self.messages.start
    }

    /// One for each message, if the caller holds their lock.
    pub fn tokens(&self) -> impl Iterator<Item = LockToken> + use<> {
        let lock = self.lock;
        self.messages.clone().filter_map(move |message| Some(LockToken { lock: lock?, message }))
    }

    /// The messages, whichever protocol brought them.
    pub fn decode(&self) -> Result<Vec<Message>> {
        encoding::messages(self.encoding, self.bytes.clone()).collect()
    }

    /// The same messages, in the form that a receiver's protocol has.
    pub fn into_encoding(self, wanted: Encoding) -> Result<Self> {
        if self.encoding == wanted {
            return Ok(self);
        }
        let Items { bytes, .. } = encoding::convert_messages(self.encoding, self.bytes, wanted)?;
        Ok(Self { encoding: wanted, bytes, ..self })
    }
}

/// A run with its bodies.
pub(super) struct LoadedRun {
    pub run: Run,
    pub items: Items,
}

impl LoadedRun {
    pub(super) fn decode(&self) -> Result<Vec<Message>> {
        let decoded = encoding::messages(self.run.encoding, self.items.bytes.clone());
        decoded.update(|message| message.iter_mut().for_each(|it| self.change(it))).collect()
    }

    /// The items with the run's changes, and with what `edit` then does.
    pub(super) fn revised(&self, edit: impl Fn(&mut Message)) -> Result<Items> {
        let Run { encoding, changes, .. } = &self.run;
        encoding::revise_messages(*encoding, self.items.bytes.clone(), changes.as_deref(), edit)
    }

    fn change(&self, message: &mut Message) {
        self.run.changes.iter().for_each(|changes| changes.apply_to(message));
    }

    pub(super) fn deliver(self, lock: Option<LockId>) -> Result<Delivered> {
        let changed = self.run.changes.is_some().then(|| self.revised(|_| {})).transpose()?;
        let Self { run, items } = self;
        Ok(Delivered {
            encoding: run.encoding,
            bytes: changed.unwrap_or(items).bytes,
            enqueued: run.enqueued,
            expiry: run.expiry(),
            failures: run.failures,
            state: run.state.public(),
            until: run.state.until(),
            messages: run.messages,
            lock,
        })
    }
}

/// The bodies of `runs`, but for runs of which any has been released since they were read.
pub(super) async fn load(shard: &Shard, runs: Vec<Run>) -> Result<Vec<LoadedRun>> {
    let wanted: Vec<_> = runs.iter().map(|run| (run.body, run.count())).collect();
    let loaded = runs.into_iter().zip(read(shard, &wanted).await?);
    Ok(loaded.filter_map(|(run, items)| Some(LoadedRun { run, items: items? })).collect())
}

/// Each so many items from a first one on; `None` where any of them has been released.
pub(super) async fn read(shard: &Shard, wanted: &[(Body, u64)]) -> Result<Vec<Option<Items>>> {
    let locate = || shard.ask(query::locate(wanted.to_vec()));
    let mut located = locate().await?;
    loop {
        let missing = match read_pieces(shard, &located).await? {
            Ok(items) => return Ok(items),
            Err(missing) => missing,
        };
        // It has been repacked or released. A snapshot leaves such payloads out even before this
        // replica has applied that.
        Box::pin(shard.catch_up(deadline())).await?;
        located = locate().await?;
        if located.iter().flatten().flatten().any(|piece| piece.payload == missing) {
            return Err(Error::new(ErrorKind::StorageFault, "this node lacks the messages"));
        }
    }
}

/// The items, or else a payload that is no longer there.
async fn read_pieces(
    shard: &Shard,
    located: &[Option<Vec<Piece>>],
) -> Result<Result<Vec<Option<Items>>, u64>> {
    let place = |piece: &Piece| (piece.payload, piece.bytes.start);
    let pieces = located.iter().flatten().flatten().sorted_by_key(|piece| place(piece));
    let mut excerpts = Vec::<Excerpt>::new();
    for piece in pieces.dedup_by(|a, b| place(a) == place(b)) {
        let chunk = (piece.bytes.end - piece.bytes.start, piece.checksum);
        match excerpts.last_mut().filter(|last| (last.index, last.bytes.end) == place(piece)) {
            Some(last) => {
                last.bytes.end = piece.bytes.end;
                last.chunks.push(chunk);
            }
            None => excerpts.push(Excerpt {
                index: piece.payload,
                bytes: piece.bytes.clone(),
                chunks: vec![chunk],
            }),
        }
    }
    let starts: Vec<_> = excerpts.iter().map(|it| (it.index, it.bytes.start)).collect();
    let read = shard.excerpts(excerpts).await?;

    // Items that are held lie back to back, so each stretch of them is in one excerpt.
    let cut = |pieces: &Vec<Piece>| {
        let at = starts.partition_point(|&start| start <= place(&pieces[0])) - 1;
        let excerpt = read[at].as_ref().ok_or(starts[at].0)?;
        let lens: Vec<_> = pieces.iter().flat_map(|piece| piece.lens.iter().copied()).collect();
        let start = (pieces[0].bytes.start - starts[at].1 + pieces[0].skip) as usize;
        Ok(Items { bytes: excerpt.slice(start..start + lens.iter().sum::<u32>() as usize), lens })
    };
    Ok(located.iter().map(|pieces| pieces.as_ref().map(cut).transpose()).collect())
}
