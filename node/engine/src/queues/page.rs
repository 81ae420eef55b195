//! As many messages as are worth handling at once.

use tercet_model::Result;
use tercet_model::limits::MAX_BATCH_BYTES;

use super::Run;
use crate::bodies;
use crate::table::Table;

const MAX_RUNS: usize = 1024;
/// Bounds the rows that one page passes over.
const MAX_VISITS: usize = 4096;
/// About what a protocol adds to each run that it delivers.
const RUN_BYTES: u64 = 64;

/// The first message is on the page even if it exceeds `bytes`.
#[derive(Clone, Copy)]
pub struct PageSize {
    pub count: u64,
    pub bytes: u64,
}

impl From<u32> for PageSize {
    /// That many messages, or a batch's worth.
    fn from(count: u32) -> Self {
        Self { count: count.into(), bytes: MAX_BATCH_BYTES as u64 }
    }
}

pub(super) struct Page {
    /// Stored runs, each with the number of its first messages that are on the page.
    pub runs: Vec<(Run, u64)>,
    /// The first message that the page has neither taken nor passed over, if it has stopped short.
    pub next: Option<u64>,
}

impl Page {
    /// The first of the `runs` that `suit`: as many messages as fit, but at least one.
    pub(super) fn of(
        table: &dyn Table,
        runs: impl Iterator<Item = Result<Run>>,
        PageSize { count: mut count_left, bytes: mut bytes_left }: PageSize,
        suit: impl Fn(&Run) -> bool,
    ) -> Result<Self> {
        let mut page = Self { runs: Vec::new(), next: None };
        for (visits, run) in (1..).zip(runs) {
            let run = run?;
            let mut next = run.messages.end;
            if suit(&run) {
                bytes_left = bytes_left.saturating_sub(RUN_BYTES);
                let fitting = fitting(table, &run, count_left, &mut bytes_left)?;
                let count =
                    if page.runs.is_empty() { fitting.max(count_left.min(1)) } else { fitting };
                (next, count_left) = (run.messages.start + count, count_left - count);
                page.runs.extend((count > 0).then_some((run, count)));
            }
            if count_left == 0
                || bytes_left == 0
                || page.runs.len() == MAX_RUNS
                || visits == MAX_VISITS
            {
                page.next = Some(next);
                break;
            }
        }
        Ok(page)
    }

    /// The runs, cut to what is on the page.
    pub(super) fn into_runs(self) -> Vec<Run> {
        let cut = |(run, count): (Run, u64)| run.within(&(0..run.messages.start + count));
        self.runs.into_iter().filter_map(cut).collect()
    }
}

/// How many of the run's first messages, `max_count` at most, fit in `bytes_left`, which they use up.
/// Nothing is left once one does not fit.
pub(super) fn fitting(
    table: &dyn Table,
    run: &Run,
    max_count: u64,
    bytes_left: &mut u64,
) -> Result<u64> {
    let (mut count, added) = (0, run.changes.as_ref().map_or(0, |changes| changes.size() as u64));
    for piece in bodies::locate(table, run.body, run.count().min(max_count))? {
        for len in piece?.expect("a run holds its bodies").lens {
            let Some(left) = bytes_left.checked_sub(u64::from(len) + added) else {
                *bytes_left = 0;
                return Ok(count);
            };
            (*bytes_left, count) = (left, count + 1);
        }
    }
    Ok(count)
}
