//! Which handlers should begin or end, and which partitions can be given up. No I/O.

use std::collections::BTreeMap;

use tercet_model::PartitionId;
use tercet_proto::v1::{Assignment, Ownership};

#[derive(Debug, PartialEq)]
pub(super) enum Order {
    Begin(Ownership),
    /// Stop feeding the partition's handler.
    End(PartitionId),
}

#[derive(Default)]
pub(super) struct Roster {
    version: u64,
    owned: BTreeMap<PartitionId, Ownership>,
    handlers: BTreeMap<PartitionId, Handler>,
    stopping: bool,
}

struct Handler {
    /// `None` once its ownership is lost.
    epoch: Option<u64>,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    Ending,
    /// Remembered while the epoch lasts, since the checkpoint that came with it is out of date.
    Finished,
}

impl Roster {
    pub(super) fn version(&self) -> u64 {
        self.version
    }

    /// Ignores an assignment that is older than the present one, as a lagging node may give.
    pub(super) fn assign(&mut self, Assignment { version, partitions }: Assignment) {
        if version < self.version {
            return;
        }
        self.version = version;
        self.owned = partitions.into_iter().map(|owned| (owned.partition, owned)).collect();
        self.handlers.retain(|partition, handler| {
            let epoch = self.owned.get(partition).map(|owned| owned.epoch);
            handler.epoch = handler.epoch.filter(|_| handler.epoch == epoch);
            handler.epoch.is_some() || handler.phase != Phase::Finished
        });
    }

    /// Ends a session. The next one counts its versions afresh.
    pub(super) fn lose_all(&mut self) {
        self.version = 0;
        self.assign(Assignment::default());
    }

    /// Records that the partition's handler has returned, and that its marks are saved.
    pub(super) fn finish(&mut self, partition: PartitionId) {
        let handler = self.handlers.get_mut(&partition).expect("a handler finishes once");
        handler.phase = Phase::Finished;
        if handler.epoch.is_none() {
            self.handlers.remove(&partition);
        }
    }

    pub(super) fn stop(&mut self) {
        self.stopping = true;
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.stopping && self.handlers.values().all(|handler| handler.phase == Phase::Finished)
    }

    /// What to do about the changes since the last call.
    pub(super) fn orders(&mut self) -> Vec<Order> {
        let mut orders = Vec::new();
        for (partition, handler) in &mut self.handlers {
            let is_due = self.stopping || handler.epoch.is_none() || self.owned[partition].release;
            if is_due && handler.phase == Phase::Running {
                handler.phase = Phase::Ending;
                orders.push(Order::End(*partition));
            }
        }
        for (&partition, &owned) in &self.owned {
            if !self.stopping && !owned.release && !self.handlers.contains_key(&partition) {
                let handler = Handler { epoch: Some(owned.epoch), phase: Phase::Running };
                self.handlers.insert(partition, handler);
                orders.push(Order::Begin(owned));
            }
        }
        orders
    }

    /// The partitions that are owned and will not be read again under their epoch, with that epoch.
    pub(super) fn released(&self) -> BTreeMap<PartitionId, u64> {
        let is_released = |owned: &&Ownership| match self.handlers.get(&owned.partition) {
            Some(handler) if handler.epoch.is_some() => {
                // What a stopping member gave up unasked would only come back to it.
                handler.phase == Phase::Finished && (owned.release || !self.stopping)
            }
            _ => owned.release,
        };
        self.owned.values().filter(is_released).map(|it| (it.partition, it.epoch)).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn owned(partition: PartitionId, epoch: u64, release: bool) -> Ownership {
        Ownership { partition, epoch, checkpoint: None, release }
    }

    fn assign(roster: &mut Roster, version: u64, partitions: &[Ownership]) -> Vec<Order> {
        roster.assign(Assignment { version, partitions: partitions.to_vec() });
        roster.orders()
    }

    #[test]
    fn a_partition_is_released_after_its_handler_and_the_others_are_left_alone() {
        let mut roster = Roster::default();
        assign(&mut roster, 1, &[owned(0, 1, false), owned(1, 1, false)]);
        let orders = assign(&mut roster, 2, &[owned(0, 1, false), owned(1, 1, true)]);
        assert_eq!((orders, roster.released()), (vec![Order::End(1)], [].into()));
        roster.finish(1);
        assert_eq!((roster.orders(), roster.released()), (vec![], [(1, 1)].into()));
    }

    #[test]
    fn a_new_epoch_begins_once_the_old_handler_has_finished() {
        let mut roster = Roster::default();
        assign(&mut roster, 1, &[owned(0, 1, false)]);
        assert_eq!(assign(&mut roster, 2, &[owned(0, 2, false)]), [Order::End(0)]);
        roster.finish(0);
        assert_eq!(roster.orders(), [Order::Begin(owned(0, 2, false))]);
    }

    #[derive(Clone, Debug)]
    enum Step {
        Grant(PartitionId),
        AskBack(PartitionId),
        TakeAway(PartitionId),
        Heartbeat,
        /// An earlier answer of this session arrives again.
        Echo(Index),
        Finish(PartitionId),
        Expire,
    }

    fn steps() -> impl Strategy<Value = Vec<Step>> {
        let step = prop_oneof![
            3 => (0..3u32).prop_map(Step::Grant),
            2 => (0..3u32).prop_map(Step::AskBack),
            1 => (0..3u32).prop_map(Step::TakeAway),
            5 => Just(Step::Heartbeat),
            2 => any::<Index>().prop_map(Step::Echo),
            3 => (0..3u32).prop_map(Step::Finish),
            1 => Just(Step::Expire),
        ];
        vec(step, 0..80)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn handlers_follow_the_newest_assignment_and_never_overlap(steps in steps()) {
            let (mut roster, mut cluster) = (Roster::default(), BTreeMap::new());
            let mut answers: Vec<Assignment> = Vec::new();
            // By partition, the handler's epoch and whether it is still fed.
            let mut running = BTreeMap::new();
            let mut begun = Vec::new();
            for (now, step) in (1..).zip(steps) {
                match step {
                    Step::Grant(id) => _ = cluster.insert(id, owned(id, now, false)),
                    Step::AskBack(id) => _ = cluster.entry(id).and_modify(|it| it.release = true),
                    Step::TakeAway(id) => _ = cluster.remove(&id),
                    Step::Heartbeat => {
                        let released = roster.released();
                        cluster.retain(|id, it| released.get(id) != Some(&it.epoch));
                        answers.push(Assignment { version: now, partitions: cluster.values().copied().collect() });
                        roster.assign(answers.last().unwrap().clone());
                    }
                    Step::Echo(_) if answers.is_empty() => {}
                    Step::Echo(which) => roster.assign(which.get(&answers).clone()),
                    Step::Finish(id) => running.remove(&id).into_iter().for_each(|_| roster.finish(id)),
                    Step::Expire => {
                        (cluster, answers) = Default::default();
                        roster.lose_all();
                    }
                }
                for order in roster.orders() {
                    match order {
                        Order::Begin(it) => {
                            prop_assert_eq!(running.insert(it.partition, (it.epoch, true)), None);
                            prop_assert!(!begun.contains(&it.epoch));
                            begun.push(it.epoch);
                        }
                        Order::End(id) => running.get_mut(&id).unwrap().1 = false,
                    }
                }
                let (known, released) = (answers.last().map_or(&[][..], |it| &it.partitions), roster.released());
                for (&id, &(epoch, is_fed)) in &running {
                    prop_assert_eq!(is_fed, known.contains(&owned(id, epoch, false)));
                    prop_assert_ne!(released.get(&id), Some(&epoch));
                }
                for it in known {
                    prop_assert!(running.contains_key(&it.partition) || released.contains_key(&it.partition));
                }
            }
        }
    }
}
