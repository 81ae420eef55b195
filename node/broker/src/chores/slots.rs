//! Which of the chores that are due may start. No I/O.

use tercet_engine::hubs::Chore;
use tercet_model::{HubId, PartitionId};

/// How many run at once. Each holds some tens of megabytes at most.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    /// A root for which nothing runs gets one beyond these, so one that hangs stops no other.
    total: usize,
    per_hub: usize,
}

/// A target that hangs holds its slot for long, so hubs whose capture fails get only these.
const FAILING_SLOTS: Slots = Slots { total: 4, per_hub: 1 };

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Job {
    pub hub: HubId,
    pub partition: PartitionId,
    /// The capture root that it writes under.
    pub root: Option<usize>,
    pub is_failing: bool,
}

impl Slots {
    pub(super) fn of(chore: Chore) -> Self {
        match chore {
            Chore::Capture => Self { total: 8, per_hub: 3 },
            Chore::Compaction => Self { total: 2, per_hub: 1 },
        }
    }

    /// Moves jobs from `due` to `running`, and returns them. No hub gets a second slot while another
    /// waits for its first, so that each soon learns whether its target works.
    pub(super) fn fill<T>(self, mut due: Vec<(Job, T)>, running: &mut Vec<Job>) -> Vec<(Job, T)> {
        let mut started = Vec::new();
        for slots in [Self { per_hub: 1, ..self }, self] {
            started.extend(due.extract_if(.., |&mut (job, _)| {
                let is_admitted = slots.admits(Job { is_failing: false, ..job }, running)
                    && (!job.is_failing || FAILING_SLOTS.admits(job, running));
                running.extend(is_admitted.then_some(job));
                is_admitted
            }));
        }
        started
    }

    fn admits(self, job: Job, running: &[Job]) -> bool {
        let alike = || running.iter().filter(|it| it.is_failing || !job.is_failing);
        let of_hub = || running.iter().filter(|it| it.hub == job.hub);
        let is_first_of_root = job.root.is_some() && alike().all(|it| it.root != job.root);
        (alike().count() < self.total || is_first_of_root)
            && of_hub().count() < self.per_hub
            && of_hub().all(|it| it.partition != job.partition)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// Offers four partitions of each hub, and returns the hubs of those that start.
    fn offer(hubs: Range<u64>, root: usize, is_failing: bool, running: &mut Vec<Job>) -> Vec<u64> {
        let job = |hub, partition| Job { hub: HubId(hub), partition, root: Some(root), is_failing };
        let due = hubs.flat_map(|hub| (0..4).map(move |id| (job(hub, id), hub))).collect();
        Slots::of(Chore::Capture).fill(due, running).into_iter().map(|(_, hub)| hub).collect()
    }

    #[test]
    fn a_root_that_hangs_leaves_every_other_one_a_slot() {
        for (is_failing, slots) in [(false, 8), (true, 4)] {
            let running = &mut Vec::new();
            assert_eq!(offer(0..12, 0, is_failing, running), Vec::from_iter(0..slots));
            assert_eq!(offer(20..22, 1, is_failing, running), [20]);
            assert_eq!(offer(30..32, 2, is_failing, running), [30]);
            assert_eq!(offer(0..12, 0, is_failing, running), [0; 0]);
        }
    }

    #[test]
    fn hubs_get_further_slots_once_each_has_one() {
        assert_eq!(offer(0..2, 0, false, &mut Vec::new()), [0, 1, 0, 0, 1, 1]);
    }
}
