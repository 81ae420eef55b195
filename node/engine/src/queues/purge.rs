//! Removes messages wholesale, a bounded number at a time.

use tercet_model::{MessageState, Result, SequenceNumber, SubQueue, Timestamp};

use super::browse::candidates;
use super::{Purged, Queue};

const RUNS_PER_STEP: usize = 2048;

impl Queue<'_> {
    pub(super) fn purge(
        &mut self,
        sub_queue: SubQueue,
        states: &[MessageState],
        from: SequenceNumber,
        before: Timestamp,
    ) -> Result<Purged> {
        let runs = candidates(self.cx.table, &self.row, sub_queue, states, from);
        let runs = runs.take(RUNS_PER_STEP).collect::<Result<Vec<_>>>()?;
        let (mut count, mut next) = (0, runs.get(RUNS_PER_STEP - 1).map(|run| run.messages.end));
        for run in runs {
            let lanes = self.row.lanes(sub_queue);
            if run.enqueued >= before || states.iter().all(|&state| lanes.count(state) == 0) {
                next = None;
                break;
            } else if !states.contains(&run.state.public()) {
                continue;
            } else if !self.cx.budget.spend() {
                next = Some(run.messages.start);
                break;
            }
            count += run.count();
            self.remove(&run)?;
            self.discard(&run)?;
        }
        Ok(Purged { count, next })
    }
}
