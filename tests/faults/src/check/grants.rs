//! Locks and ownerships: each ends before the next begins, and not before its time.

use std::time::Duration;

use itertools::Itertools;
use tercet_client::ErrorKind;

use super::index::{Grant, Index};
use super::{Findings, Rule};
use crate::history::{Effect, Resource};
use crate::layout::Place;

pub(super) fn check(index: &Index, findings: &mut Findings) {
    for (&resource, grants) in &index.grants {
        for (grant, next) in grants.iter().tuple_windows() {
            check_succession(index, resource, grant, next, findings);
        }
        for grant in grants {
            check_refusals(index, resource, grant, findings);
        }
    }
}

fn check_succession(
    index: &Index,
    resource: Resource,
    grant: &Grant,
    next: &Grant,
    findings: &mut Findings,
) {
    let both = [grant.operation, next.operation];
    let taken_over = index.history[next.operation].end;
    if grant.fence == next.fence {
        let what = format_args!("{resource:?} was granted twice under one fence");
        return findings.add(Rule::OneHolder, both, what);
    }
    for &(id, effect) in grant.uses.iter().filter(|(id, _)| index.proven(*id).is_some()) {
        let operations = both.into_iter().chain([id]);
        if effect != Effect::Close && index.history[id].start > taken_over {
            let what = format_args!("{resource:?} was used by a former holder");
            findings.add(Rule::OneHolder, operations, what);
        } else if effect.is_final() {
            let what = format_args!("{resource:?} was delivered again");
            findings.add(Rule::CompletedStaysGone, operations, what);
        }
    }
    if must_hold(index, resource, grant, taken_over) {
        let what = format_args!("{resource:?} went to another while it was locked");
        findings.add(Rule::NoLockEndsEarly, both, what);
    }
}

fn check_refusals(index: &Index, resource: Resource, grant: &Grant, findings: &mut Findings) {
    for &(id, _) in &grant.uses {
        let attempt = &index.history[id];
        if matches!(attempt.refusal(), Some(ErrorKind::LockLost | ErrorKind::SessionLockLost))
            && must_hold(index, resource, grant, attempt.end)
        {
            let what = format_args!("the lock of {resource:?} was lost before its time");
            findings.add(Rule::NoLockEndsEarly, [grant.operation, id], what);
        }
    }
}

/// Whether nothing can have ended the grant by `time`, neither its holder nor its term.
fn must_hold(index: &Index, resource: Resource, grant: &Grant, time: Duration) -> bool {
    let history = index.history;
    let sent = match resource {
        // These last as long as their session, and as their member's heartbeats.
        Resource::Message(Place::Chats, _) | Resource::Partition(_) => return false,
        Resource::Message(_, item) => history.operations.get(item.sent_by.0 as usize),
        Resource::Session(_) => None,
    };
    let mut began = history[grant.operation].start.max(sent.map_or(Duration::ZERO, |it| it.start));
    for &(id, effect) in grant.uses.iter().filter(|(id, _)| history[*id].start < time) {
        if effect.ends_grant() && index.may_have_happened(id) {
            return false;
        }
        if effect == Effect::Renew && history[id].is_acknowledged() {
            began = began.max(history[id].start);
        }
    }
    time + history.bounds.clock_error < began + history.bounds.lock
}
