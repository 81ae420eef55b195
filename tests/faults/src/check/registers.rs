//! Checkpoints and session states. Both only rise, so a read is right if its value was written, and
//! none that was known before the read began is higher.

use std::collections::BTreeMap;

use super::index::Index;
use super::{Findings, Rule};
use crate::OperationId;
use crate::history::{Fact, Register};

#[derive(Default)]
struct Accesses {
    writes: BTreeMap<u64, Vec<OperationId>>,
    reads: Vec<(OperationId, u64)>,
}

pub(super) fn check(index: &Index, findings: &mut Findings) {
    let mut registers: BTreeMap<Register, Accesses> = BTreeMap::new();
    for (id, fact) in index.history.facts() {
        match *fact {
            Fact::Write { register, value } => {
                registers.entry(register).or_default().writes.entry(value).or_default().push(id);
            }
            Fact::Read { register, value } => {
                registers.entry(register).or_default().reads.push((id, value));
            }
            _ => {}
        }
    }
    for (register, mut accesses) in registers {
        accesses.reads.sort_by_key(|&(id, _)| index.history[id].start);
        check_origins(index, register, &accesses, findings);
        check_freshness(index, register, &accesses, findings);
    }
}

fn check_origins(index: &Index, register: Register, accesses: &Accesses, findings: &mut Findings) {
    for &(read, value) in accesses.reads.iter().filter(|(_, value)| *value > 0) {
        let writes = accesses.writes.get(&value).into_iter().flatten().copied();
        let operations = writes.clone().chain([read]);
        let mut causes = writes
            .filter(|&id| index.may_have_happened(id))
            .filter(|&id| index.history[id].start < index.history[read].end);
        if causes.clone().next().is_none() {
            let what = format_args!("{register:?} is {value}, which was refused or never written");
            findings.add(Rule::RefusedIsAbsent, operations, what);
        } else if causes.all(|id| index.left_no_trace(id)) {
            let what = format_args!("{register:?} is {value}, and its sends have not arrived");
            findings.add(Rule::TransactionsAreWhole, operations, what);
        }
    }
}

fn check_freshness(
    index: &Index,
    register: Register,
    accesses: &Accesses,
    findings: &mut Findings,
) {
    let writes =
        accesses.writes.iter().flat_map(|(&value, ids)| ids.iter().map(move |&id| (id, value)));
    let known = writes.chain(accesses.reads.iter().copied());
    let mut known =
        Vec::from_iter(known.filter_map(|(id, value)| Some((index.proven(id)?, value, id))));
    known.sort();

    let (mut known, mut highest) = (known.into_iter().peekable(), None);
    for &(read, value) in &accesses.reads {
        while let Some((_, value, id)) = known.next_if(|it| it.0 < index.history[read].start) {
            highest = highest.max(Some((value, id)));
        }
        if let Some((higher, id)) = highest.filter(|&(higher, _)| higher > value) {
            let what = format_args!("{register:?} is {value} after it was {higher}");
            findings.add(Rule::NeverStale, [id, read], what);
        }
    }
}
