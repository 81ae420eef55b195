//! Questions about a queue. They change nothing.

use std::ops::Range;

use itertools::Itertools;
use minicbor::{Decode, Encode};
use tercet_model::limits::MAX_BATCH_MESSAGES;
use tercet_model::{
    Counts, EntityKind, MessageState, Result, SequenceNumber, SessionInfo, SubQueue, Timestamp,
    WebhookHealth,
};

use super::lanes::{Lanes, Track};
use super::page::Page;
use super::{QueueKey, QueueRow, Run, SessionRow};
use crate::keys;
use crate::table::Table;

/// Which messages to show.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Peek {
    #[n(0)]
    pub sub_queue: SubQueue,
    #[n(1)]
    pub from: SequenceNumber,
    #[n(2)]
    pub max_count: u32,
    #[n(3)]
    pub states: Vec<MessageState>,
    #[n(4)]
    pub session: Option<String>,
}

/// The stored runs that have any of the `wanted` messages.
pub fn runs_in(
    table: &dyn Table,
    key: QueueKey,
    sub_queue: SubQueue,
    wanted: &Range<SequenceNumber>,
) -> Result<Vec<Run>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    } else if let Some(run) = keys::run(key, sub_queue, wanted.end - 1).get(table)?
        && run.messages.start <= wanted.start
    {
        return Ok(vec![run]);
    }
    let mut runs = Vec::new();
    // No run is longer than a batch. Without an end, a search for messages that are gone would pass
    // over every deleted row after them.
    let lasts = wanted.start..wanted.end.saturating_add(MAX_BATCH_MESSAGES as u64);
    for row in keys::runs(key, sub_queue).scan_numbers(table, lasts) {
        let (_, run) = row?;
        let is_last = run.messages.end >= wanted.end;
        runs.extend((run.messages.start < wanted.end).then_some(run));
        if is_last {
            break;
        }
    }
    Ok(runs)
}

/// A page of messages in the order of their numbers, and where the next one starts.
pub fn peek(
    table: &dyn Table,
    key: QueueKey,
    peek: &Peek,
) -> Result<(Vec<Run>, Option<SequenceNumber>)> {
    let Peek { sub_queue, from, max_count, ref states, ref session } = *peek;
    let row = QueueRow::load(table, key)?;
    let track = row.track(sub_queue, session.as_deref());
    let stored = track.session.map(|id| keys::session(key, id).get(table)).transpose()?;
    let runs: Box<dyn Iterator<Item = Result<Run>>> = match &stored {
        Some(None) => return Ok((Vec::new(), None)),
        Some(Some(session)) => Box::new(in_order(table, track, &session.lanes, states, from)),
        None => candidates(table, &row, sub_queue, states, from),
    };
    let runs = runs.filter_map_ok(|run| run.within(&(from..SequenceNumber::MAX)));
    let suits = |run: &Run| {
        states.contains(&run.state.public())
            && (session.is_none() || run.traits.session == *session)
    };
    let page = Page::of(table, runs, max_count.into(), suits)?;
    let next = page.next;
    Ok((page.into_runs(), next))
}

/// The runs from `from` on that have any of the `states`, in order. With sessions, whose lanes are
/// too many to merge, the others come too.
pub(super) fn candidates<'a>(
    table: &'a dyn Table,
    row: &QueueRow,
    sub_queue: SubQueue,
    states: &[MessageState],
    from: SequenceNumber,
) -> Box<dyn Iterator<Item = Result<Run>> + 'a> {
    let lanes = row.lanes(sub_queue);
    if row.has_sessions(sub_queue) && states.iter().any(|&state| lanes.count(state) > 0) {
        let starts = lanes.starts().filter(|(lane, _)| states.contains(&lane.state()));
        let first = starts.map(|(_, start)| start).min().unwrap_or(0);
        return Box::new(all_runs(table, row.key, sub_queue, first.max(from)));
    }
    Box::new(in_order(table, row.track(sub_queue, None), lanes, states, from))
}

fn all_runs(
    table: &dyn Table,
    key: QueueKey,
    sub_queue: SubQueue,
    from: SequenceNumber,
) -> impl Iterator<Item = Result<Run>> {
    keys::runs(key, sub_queue).scan_numbers(table, from..u64::MAX).map(|row| Ok(row?.1))
}

/// The runs with any of the `states`, merged from their lanes.
fn in_order<'a>(
    table: &'a dyn Table,
    track: Track<'a>,
    lanes: &Lanes,
    states: &[MessageState],
    from: SequenceNumber,
) -> impl Iterator<Item = Result<Run>> + use<'a> {
    let chosen = lanes.starts().filter(|(lane, _)| states.contains(&lane.state()));
    let lanes: Vec<_> =
        chosen.map(|(lane, start)| track.runs(table, lane, start.max(from))).collect();
    let number = |run: &Result<Run>| run.as_ref().map_or(0, Run::last);
    lanes.into_iter().kmerge_by(move |a, b| number(a) < number(b))
}

fn oldest(mut runs: impl Iterator<Item = Result<Run>>) -> Result<Option<Timestamp>> {
    Ok(runs.next().transpose()?.map(|run| run.enqueued))
}

/// Adds what one partition holds. The age of the oldest message costs a search.
pub fn add_counts(
    table: &dyn Table,
    key: QueueKey,
    with_age: bool,
    counts: &mut Counts,
) -> Result<()> {
    use MessageState::{Active, Deferred, Delayed, Locked, Scheduled};
    /// In an entity with sessions, this many scheduled runs at the front hide the age.
    const MAX_PASSED: usize = 1024;

    let row = QueueRow::load(table, key)?;
    let main = row.lanes(SubQueue::Main);
    counts.active += main.count(Active);
    counts.locked += main.count(Locked);
    counts.delayed += main.count(Delayed);
    counts.deferred += main.count(Deferred);
    counts.scheduled += main.count(Scheduled);
    counts.dead_letters += row.lanes(SubQueue::DeadLetters).total();
    counts.transfer_dead_letters += row.lanes(SubQueue::TransferDeadLetters).total();
    counts.in_transfer += row.in_transfer;
    counts.sessions += row.session_count;
    if row.kind != EntityKind::Subscription {
        counts.bytes += row.intake.bytes;
        counts.unmatched += row.intake.unmatched;
    }
    if let Some(redrive) = &row.redrive {
        let total = counts.redrive.get_or_insert_default();
        total.is_running |= redrive.progress.is_running;
        total.moved += redrive.progress.moved;
        total.skipped += redrive.progress.skipped;
    }
    if let Some(health) = row.webhook_health() {
        let badness = |it: &WebhookHealth| (it.state, it.failures_in_a_row);
        counts.webhook = counts.webhook.take().into_iter().chain([health]).max_by_key(badness);
    }
    let waiting = [Active, Locked, Delayed, Deferred];
    if with_age {
        let runs = candidates(table, &row, SubQueue::Main, &waiting, 0).take(MAX_PASSED);
        let first = oldest(runs.filter_ok(|run| waiting.contains(&run.state.public())))?;
        counts.oldest = counts.oldest.into_iter().chain(first).min();
    }
    Ok(())
}

/// The dead letters that the system topic has yet to hear of, by their place among all so far.
pub fn dead_lettered(table: &dyn Table, key: QueueKey) -> Result<Range<u64>> {
    QueueRow::load(table, key).map(|row| row.announced..row.dead_lettered)
}

/// Up to `limit` sessions, from the id `first` on.
pub fn sessions(
    table: &dyn Table,
    key: QueueKey,
    first: &str,
    limit: usize,
) -> Result<Vec<SessionInfo>> {
    let row = QueueRow::load(table, key)?;
    let describe = |SessionRow { id, lanes, holder, delayed_until, state, .. }| {
        let (track, states) =
            (row.track(SubQueue::Main, Some(&id)), [MessageState::Active, MessageState::Locked]);
        let oldest = oldest(in_order(table, track, &lanes, &states, 0))?;
        Ok(SessionInfo {
            id,
            messages: lanes.total(),
            oldest,
            holder: holder.map(|holder| (holder.name, holder.lease.until)),
            delayed_until,
            state_bytes: state.map(|state| state.len),
            state_updated: state.map(|state| state.updated),
        })
    };
    keys::sessions(key).scan_from(table, first).take(limit).map(|row| describe(row?.1)).collect()
}
