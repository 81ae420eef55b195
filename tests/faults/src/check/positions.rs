//! Where items are: one place each, one item in each place, and in order.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use itertools::Itertools;

use super::index::{Index, Sighting};
use super::{Findings, Rule};
use crate::History;
use crate::history::{Fact, Position, Witness};
use crate::layout::Place;

pub(super) fn check(index: &Index, findings: &mut Findings) {
    check_uniqueness(index, findings);
    check_lanes(index, findings);
    check_readers(index.history, findings);
    check_session_order(index, findings);
}

fn check_uniqueness(index: &Index, findings: &mut Findings) {
    let mut occupants = HashMap::new();
    for (&(place, item), story) in &index.items {
        let places = story.sightings.iter().sorted_by_key(|it| it.at).dedup_by(|a, b| a.at == b.at);
        let mut first: Option<&Sighting> = None;
        for sighting @ &Sighting { operation, at, .. } in places {
            let first = *first.get_or_insert(sighting);
            if first.at != at {
                let what = format_args!("{item:?} is at {:?} and at {at:?} of {place:?}", first.at);
                findings.add(Rule::NothingTwice, [first.operation, operation], what);
            }
            if let Some((other, seen_by)) = occupants.insert((place, at), (item, operation)) {
                let what = format_args!("{at:?} of {place:?} holds {other:?} and {item:?}");
                findings.add(Rule::OneValuePerOffset, [seen_by, operation], what);
            }
        }
        let captures = story.sightings.iter().filter(|it| it.by == Witness::Capture);
        if let Some((first, _)) = captures.tuple_windows().find(|(a, b)| a.at == b.at) {
            let what = format_args!("{item:?} at {:?} is captured twice", first.at);
            findings.add(Rule::CapturedOnce, [first.operation], what);
        }
    }
}

fn check_lanes(index: &Index, findings: &mut Findings) {
    let mut latest = HashMap::new();
    for (&(place, item), story) in &index.items {
        let (Some(lane), Some(&Sighting { at, .. })) = (story.lane, story.sightings.first()) else {
            continue;
        };
        if at.0 != lane.key.partition() {
            let what = format_args!("{item:?} is at {at:?} of {place:?}, away from its key");
            findings.add(Rule::OrderIsKept, [item.sent_by], what);
        }
        if let Some((earlier, before)) = latest.insert((place, lane), (item, at))
            && before > at
        {
            let what = format_args!("{item:?} at {at:?} of {place:?} overtook {earlier:?}");
            findings.add(Rule::OrderIsKept, [earlier.sent_by, item.sent_by], what);
        }
    }
}

/// A hub's readers get offset after offset. Only a member starts anywhere but at zero.
fn check_readers(history: &History, findings: &mut Findings) {
    let mut cursors = HashMap::new();
    for (id, fact) in history.facts() {
        let &Fact::Saw { place, at: Position(partition, offset), by, .. } = fact else { continue };
        let (pass, start) = match by {
            Witness::Reader => (None, 0),
            Witness::Replica => (Some(id), 0),
            Witness::Member(grant) => (Some(grant), offset),
            _ => continue,
        };
        let reader = (history[id].actor, pass, place, partition);
        let (previous, due) = cursors.insert(reader, (id, offset + 1)).unwrap_or((id, start));
        if offset != due {
            let rule = if offset < due { Rule::NothingTwice } else { Rule::OrderIsKept };
            let what = format_args!("{place:?} gave {partition}/{offset} when {due} was due");
            findings.add(rule, [previous, id], what);
        }
    }
}

/// The workload's holders settle each message of a session before they take the next.
fn check_session_order(index: &Index, findings: &mut Findings) {
    let chats = index.items.iter().filter(|((place, _), _)| *place == Place::Chats);
    let in_order: BTreeMap<_, _> = chats
        .filter_map(|(&(_, item), story)| {
            Some(((story.lane?.key, story.sightings.first()?.at), (item, story)))
        })
        .collect();
    for (((key, _), (earlier, _)), ((next_key, _), (item, story))) in
        in_order.iter().tuple_windows()
    {
        let settlements = index.final_settlements(Place::Chats, *earlier);
        let settled = settlements.map(|(id, _)| index.history[id].start).min();
        if let Some(delivery) = story.sightings.iter().find(|it| it.by == Witness::Delivery)
            && key == next_key
            && index.history[delivery.operation].end < settled.unwrap_or(Duration::MAX)
        {
            let what = format_args!("{item:?} was delivered before {earlier:?} was settled");
            findings.add(Rule::OrderIsKept, [earlier.sent_by, delivery.operation], what);
        }
    }
}
