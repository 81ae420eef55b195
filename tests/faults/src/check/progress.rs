//! Liveness: in a calm, no flow stands still for longer than the bound.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use super::{Findings, Rule};
use crate::History;
use crate::history::{Fact, Flow};

pub(super) fn check(history: &History, findings: &mut Findings) {
    let mut moves: BTreeMap<_, Vec<_>> = Flow::all().map(|flow| (flow, Vec::new())).collect();
    for (id, fact) in history.facts().filter(|(id, _)| history[*id].is_acknowledged()) {
        if let Some(moves) = Flow::of(fact).and_then(|flow| moves.get_mut(&flow)) {
            moves.push((history[id].end, id));
        }
    }
    moves.values_mut().for_each(|moves| moves.sort());

    let calms = history.facts().filter(|(_, fact)| matches!(fact, Fact::Calm));
    for (calm, _) in calms.filter(|(id, _)| history[*id].is_acknowledged()) {
        let (start, end) = (history[calm].start, history[calm].end);
        for (flow, moves) in &moves {
            let [from, to] = [start, end].map(|time| moves.partition_point(|it| it.0 < time));
            let times = chain!([(start, calm)], moves[from..to].iter().copied(), [(end, calm)]);
            for ((since, before), (until, after)) in times.tuple_windows() {
                if until - since > history.bounds.progress {
                    let what = format_args!("{flow:?} stood still from {since:.1?} to {until:.1?}");
                    findings.add(Rule::ProgressResumes, [calm, before, after], what);
                }
            }
        }
    }
}
