//! Whether items exist: what was promised is there at the end, and nothing else is.
//!
//! A survey answers only for what was proven before it began. A send whose outcome is unknown may
//! still land after that.

use itertools::{Itertools, chain};

use super::index::{Index, Story};
use super::{Findings, Rule};
use crate::OperationId;
use crate::history::{Effect, Fact, Witness};
use crate::item::Item;
use crate::layout::Place;

pub(super) fn check(index: &Index, findings: &mut Findings) {
    check_origins(index, findings);
    for (survey, fact) in index.history.facts() {
        let &Fact::Survey { place, by } = fact else { continue };
        if !index.history[survey].is_acknowledged() {
            findings.add(Rule::AllIsDelivered, [survey], format_args!("{place:?} cannot be read"));
            continue;
        }
        let began = index.history[survey].start;
        for (&(_, item), story) in index.items.iter().filter(|((at, _), _)| *at == place) {
            if story.was_sent && index.is_proven_before(item.sent_by, began) {
                let owed = Owed { index, survey, place, item, story };
                match by {
                    Witness::Leftover => owed.check_message(findings),
                    _ => owed.check_event(by, findings),
                }
            }
        }
    }
}

fn check_origins(index: &Index, findings: &mut Findings) {
    for (&(place, item), story) in &index.items {
        let Some(seen) = story.sightings.first().map(|it| it.operation) else { continue };
        if !story.was_sent {
            let what = format_args!("{place:?} holds {item:?}, which was not sent there");
            findings.add(Rule::RefusedIsAbsent, [seen], what);
        } else if !index.may_have_happened(item.sent_by) {
            let what = format_args!("{place:?} holds {item:?}, which was refused");
            findings.add(Rule::RefusedIsAbsent, [item.sent_by, seen], what);
        }
    }
}

/// An item that a survey must account for.
struct Owed<'a> {
    index: &'a Index<'a>,
    survey: OperationId,
    place: Place,
    item: Item,
    story: &'a Story,
}

impl Owed<'_> {
    fn is_found(&self, by: Witness) -> bool {
        self.story.sightings.iter().any(|it| (it.operation, it.by) == (self.survey, by))
    }

    fn report(&self, findings: &mut Findings, rule: Rule, also: &[OperationId], what: &str) {
        let Self { survey, place, item, story, .. } = *self;
        let seen = story.sightings.first().map(|it| it.operation);
        let operations = chain!([item.sent_by], seen, also.iter().copied(), [survey]);
        findings.add(rule, operations, format_args!("{item:?} of {place:?} {what}"));
    }

    /// One that nobody had seen yet is owed because of the rest of its batch or transaction.
    fn report_missing(&self, findings: &mut Findings) {
        let history = self.index.history;
        let mut sightings = self.story.sightings.iter();
        if sightings.any(|it| history[it.operation].end < history[self.survey].start) {
            self.report(findings, Rule::AcknowledgedIsPresent, &[], "is lost");
        } else {
            self.report(findings, Rule::TransactionsAreWhole, &[], "has not arrived");
        }
    }

    fn check_event(&self, by: Witness, findings: &mut Findings) {
        let mut witnesses = self.story.sightings.iter().map(|it| it.by);
        match (by, self.is_found(by)) {
            (Witness::Capture, true) => {}
            (Witness::Capture, false) => {
                self.report(findings, Rule::CapturedOnce, &[], "is not captured");
            }
            (_, false) => self.report_missing(findings),
            _ if !witnesses.clone().contains(&Witness::Reader) => {
                self.report(findings, Rule::AllIsDelivered, &[], "reached no live reader");
            }
            _ if self.place == Place::Events
                && !witnesses.any(|by| matches!(by, Witness::Member(_))) =>
            {
                self.report(findings, Rule::AllIsDelivered, &[], "reached no member");
            }
            _ => {}
        }
    }

    fn check_message(&self, findings: &mut Findings) {
        let Self { index, survey, place, item, .. } = *self;
        let attempts = |effect| {
            let settlements = index.final_settlements(place, item);
            settlements.filter(|it| it.1 == effect).map(|it| it.0).collect_vec()
        };
        let (completions, burials) = (attempts(Effect::Complete), attempts(Effect::DeadLetter));
        let began = index.history[survey].start;
        let is_done = |ids: &[OperationId]| ids.iter().any(|&id| index.is_proven_before(id, began));
        let (is_left, is_dead) =
            (self.is_found(Witness::Leftover), self.is_found(Witness::DeadLetter));

        if (is_left || is_dead) && is_done(&completions) {
            self.report(findings, Rule::CompletedStaysGone, &completions, "is back");
        } else if is_left && is_done(&burials) {
            self.report(findings, Rule::CompletedStaysGone, &burials, "is alive again");
        } else if is_left {
            self.report(findings, Rule::AllIsDelivered, &[], "is left over");
        } else if is_dead {
            if burials.is_empty() {
                self.report(findings, Rule::RefusedIsAbsent, &[], "is dead, and nobody asked");
            }
        } else if completions.is_empty() || is_done(&burials) {
            self.report_missing(findings);
        } else if completions.iter().all(|&id| index.left_no_trace(id)) {
            let what = "is gone, and what its transaction sent has not arrived";
            self.report(findings, Rule::TransactionsAreWhole, &completions, what);
        }
    }
}
