//! Puts the events of many files in the order in which they were stored. Calls block.
//!
//! Offsets cannot do that: a key changes partition when its hub grows, and a hub that is created
//! again starts them over.

use std::collections::BTreeMap;
use std::iter::{Enumerate, Peekable};
use std::vec;

use tercet_model::{Offset, PartitionId, Result, Timestamp};

use super::{CapturedEvent, open, unreadable};
use crate::format::{Events, Origin};
use crate::store::Entry;

/// Each holds a few megabytes. A further file waits for one to end, though its events are due.
const MAX_OPEN_FILES: usize = 64;

/// Files are merged only with those of the same series.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Series {
    Unknown { file: String },
    Hub { namespace: String, hub: String },
}

/// An event's place in its series.
type Rank = (Timestamp, Option<PartitionId>, Offset);

fn rank(event: &CapturedEvent) -> Rank {
    (event.enqueued, event.partition, event.offset)
}

/// A file, and where its events start.
pub(super) struct Surveyed {
    entry: Entry,
    series: Series,
    first: Rank,
}

impl Surveyed {
    pub(super) fn new(entry: Entry, origin: Option<Origin>, first: &CapturedEvent) -> Self {
        let series = match origin {
            Some(Origin { namespace, hub, .. }) => Series::Hub { namespace, hub },
            None => Series::Unknown { file: entry.name.clone() },
        };
        Self { entry, series, first: rank(first) }
    }
}

struct OpenFile {
    number: usize,
    file: Surveyed,
    rest: Events,
}

pub(super) struct Merge {
    waiting: Peekable<Enumerate<vec::IntoIter<Surveyed>>>,
    /// Each open file with its next event. The file's number tells copies of an event apart.
    heads: BTreeMap<(Rank, usize), (CapturedEvent, Box<OpenFile>)>,
}

impl Merge {
    pub(super) fn new(mut files: Vec<Surveyed>) -> Self {
        files.sort_by(|a, b| {
            (&a.series, a.first, &a.entry.name).cmp(&(&b.series, b.first, &b.entry.name))
        });
        Self { waiting: files.into_iter().enumerate().peekable(), heads: BTreeMap::new() }
    }

    pub(super) fn next_event(&mut self) -> Result<Option<CapturedEvent>> {
        while let Some((number, file)) = self.next_to_open() {
            let (_, rest) =
                open(&file.entry).map_err(|cause| unreadable(&file.entry.name, cause))?;
            self.advance(Box::new(OpenFile { number, file, rest }))?;
        }
        let Some((_, (event, file))) = self.heads.pop_first() else { return Ok(None) };
        self.advance(file).map(|()| Some(event))
    }

    fn next_to_open(&mut self) -> Option<(usize, Surveyed)> {
        let (head, has_room) = (self.heads.first_key_value(), self.heads.len() < MAX_OPEN_FILES);
        self.waiting.next_if(|(_, next)| {
            head.is_none_or(|(&(rank, _), (_, open))| {
                has_room && next.first < rank && next.series == open.file.series
            })
        })
    }

    fn advance(&mut self, mut open: Box<OpenFile>) -> Result<()> {
        let next = open.rest.next().transpose();
        if let Some(event) = next.map_err(|cause| unreadable(&open.file.entry.name, cause))? {
            self.heads.insert((rank(&event), open.number), (event, open));
        }
        Ok(())
    }
}
