//! Balanced groups and their checkpoints.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tercet_engine::Intent;
use tercet_engine::groups::{self, Action, Ownership};
use tercet_model::limits::{DEFAULT_SESSION_TIMEOUT, MAX_MEMBERS, RELEASE_TIMEOUT};
use tercet_model::{ErrorKind, Offset, PartitionId, Result};

use crate::replica::{FOR_EVER, GROUP, HUB, Replica};

const SECOND: Duration = Duration::from_secs(1);

pub(crate) fn join(member: u64) -> Action {
    join_at(member, Vec::new())
}

fn join_at(member: u64, starts: Vec<(PartitionId, Offset)>) -> Action {
    Action::Join { member, name: member.to_string(), timeout: DEFAULT_SESSION_TIMEOUT, starts }
}

fn heartbeat(member: u64) -> Action {
    Action::Heartbeat { member, released: Vec::new() }
}

pub(crate) fn checkpoint(partition: PartitionId, offset: Offset, epoch: Option<u64>) -> Action {
    Action::Checkpoint { next_offsets: vec![(partition, offset)], epochs: vec![epoch] }
}

fn refusal(outcome: Result<()>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

impl Replica {
    fn owned(&self, member: u64) -> Vec<Ownership> {
        groups::assignment(self, GROUP, member).unwrap().partitions
    }

    fn checkpoints(&self, count: u32) -> Vec<Option<Offset>> {
        (0..count).map(|id| groups::checkpoint(self, GROUP, id).unwrap()).collect()
    }

    fn member_ids(&self) -> Vec<u64> {
        groups::members(self, GROUP).unwrap().iter().map(|member| member.id).collect()
    }

    /// A heartbeat that gives up what the member has been asked for.
    fn obey(&mut self, count: u32, member: u64) {
        let asked = self.owned(member).into_iter().filter(|owned| owned.release);
        let released = asked.map(|owned| (owned.partition, owned.epoch)).collect();
        self.act(count, Action::Heartbeat { member, released }).unwrap();
    }

    /// Lets every member obey, and returns the owners.
    fn settle(&mut self, count: u32) -> BTreeMap<PartitionId, u64> {
        for _ in 0..2 {
            self.member_ids().into_iter().for_each(|member| self.obey(count, member));
        }
        groups::owners(self, GROUP).unwrap().into_iter().collect()
    }
}

#[test]
fn a_partition_changes_hands_after_its_owner_has_checkpointed_and_let_go() {
    let mut shard = Replica::with_partition(FOR_EVER);
    shard.act(2, join(1)).unwrap();
    let before = shard.owned(1);
    shard.act(2, join(2)).unwrap();
    assert_eq!(shard.owned(1), [before[0], Ownership { release: true, ..before[1] }]);
    assert_eq!(shard.owned(2), []);

    shard.act(2, checkpoint(1, 40, Some(before[1].epoch))).unwrap();
    shard.obey(2, 1);
    assert_eq!(shard.owned(1), [before[0]]);
    assert_eq!((shard.owned(2)[0].partition, shard.owned(2)[0].checkpoint), (1, Some(40)));
    assert_eq!(
        refusal(shard.act(2, checkpoint(1, 50, Some(before[1].epoch)))),
        ErrorKind::NotOwner
    );
}

#[test]
fn a_member_that_was_paused_too_long_can_neither_checkpoint_nor_go_on() {
    let mut shard = Replica::with_partition(FOR_EVER);
    shard.act(1, join(1)).unwrap();
    let epoch = Some(shard.owned(1)[0].epoch);
    shard.wait(DEFAULT_SESSION_TIMEOUT - SECOND);
    shard.act(1, heartbeat(1)).unwrap();
    shard.wait(DEFAULT_SESSION_TIMEOUT - SECOND);
    shard.act(1, checkpoint(0, 5, epoch)).unwrap();

    shard.wait(SECOND);
    assert_eq!(refusal(shard.act(1, checkpoint(0, 9, epoch))), ErrorKind::NotOwner);
    assert_eq!(refusal(shard.act(1, heartbeat(1))), ErrorKind::NotOwner);
    assert_eq!(shard.checkpoints(1), [Some(5)]);
}

#[test]
fn a_member_that_lives_but_never_lets_go_loses_the_partition() {
    let mut shard = Replica::with_partition(FOR_EVER);
    for member in [1, 2] {
        shard.act(2, join(member)).unwrap();
    }
    for _ in 0..RELEASE_TIMEOUT.as_secs() {
        assert_eq!(shard.owned(2), []);
        shard.wait(SECOND);
        for member in [1, 2] {
            shard.act(2, heartbeat(member)).unwrap();
        }
    }
    assert_eq!([1, 2].map(|member| shard.owned(member).len()), [1, 1]);
}

#[test]
fn an_owned_checkpoint_moves_back_only_by_a_reset_which_fences_the_owner() {
    let mut shard = Replica::with_partition(FOR_EVER);
    shard.act(1, join(1)).unwrap();
    let old = shard.owned(1)[0].epoch;
    for offset in [9, 7] {
        shard.act(1, checkpoint(0, offset, Some(old))).unwrap();
    }
    assert_eq!(refusal(shard.act(1, checkpoint(0, 1, None))), ErrorKind::NotOwner);
    assert_eq!(shard.checkpoints(1), [Some(9)]);

    shard.act(1, Action::Reset(vec![(0, 2)])).unwrap();
    assert_eq!(refusal(shard.act(1, checkpoint(0, 10, Some(old)))), ErrorKind::NotOwner);
    let owned = shard.owned(1)[0];
    assert!(owned.epoch > old && owned.checkpoint == Some(2));

    // Its new epoch does not pass for that of the direct readers.
    shard.act(1, Action::Leave(1)).unwrap();
    assert_eq!(refusal(shard.act(1, checkpoint(0, 10, Some(owned.epoch)))), ErrorKind::NotOwner);
}

#[test]
fn a_start_holds_only_where_nobody_has_begun_and_an_added_partition_starts_at_zero() {
    let mut shard = Replica::with_partition(FOR_EVER);
    shard.act(2, checkpoint(0, 3, None)).unwrap();
    shard.act(2, join_at(1, vec![(0, 50), (1, 50)])).unwrap();
    shard.act(2, Action::Leave(1)).unwrap();
    shard.act(3, join_at(2, vec![(0, 80), (1, 80), (2, 80)])).unwrap();
    assert_eq!(shard.checkpoints(3), [Some(3), Some(50), Some(0)]);

    let mut shard = Replica::with_partition(FOR_EVER);
    shard.act(1, join(1)).unwrap();
    shard.act(1, join_at(2, vec![(0, 50)])).unwrap();
    assert_eq!(shard.checkpoints(1), [None]);
}

#[test]
fn a_deleted_group_takes_no_more_commands() {
    let mut shard = Replica::with_partition(FOR_EVER);
    shard.act(1, join(1)).unwrap();
    shard.fulfil(Intent::DeleteGroup(HUB, GROUP.group));
    for action in [heartbeat(1), checkpoint(0, 1, None)] {
        assert_eq!(refusal(shard.act(1, action)), ErrorKind::GroupNotFound);
    }
}

#[test]
fn the_number_of_members_has_a_limit() {
    let mut shard = Replica::with_partition(FOR_EVER);
    (0..MAX_MEMBERS as u64).for_each(|member| shard.act(4, join(member)).unwrap());
    shard.act(4, join(0)).unwrap();
    assert_eq!(refusal(shard.act(4, join(u64::MAX))), ErrorKind::LimitReached);
}

#[derive(Clone, Debug)]
enum Step {
    Join,
    Leave(usize),
    Obey(usize),
    /// All but one member send heartbeats meanwhile.
    Pause(usize),
    Grow(u32),
    Reset(u32),
}

fn step() -> impl Strategy<Value = Step> {
    let member = || 0..1000usize;
    prop_oneof![
        5 => Just(Step::Join),
        2 => member().prop_map(Step::Leave),
        4 => member().prop_map(Step::Obey),
        1 => member().prop_map(Step::Pause),
        1 => (1..4u32).prop_map(Step::Grow),
        1 => (0..64u32).prop_map(Step::Reset),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn only_the_latest_epoch_checkpoints_and_ownership_ends_even(
        mut count in 1..24u32, steps in prop::collection::vec(step(), 1..40),
    ) {
        let (mut shard, mut granted) = (Replica::with_partition(FOR_EVER), BTreeMap::new());
        for (new_id, step) in (0..).zip(steps) {
            let members = shard.member_ids();
            let pick = |index: usize| members[index % members.len()];
            match step {
                Step::Grow(more) => count += more,
                Step::Reset(id) => shard.act(count, Action::Reset(vec![(id % count, 0)])).unwrap(),
                Step::Leave(index) if !members.is_empty() => shard.act(count, Action::Leave(pick(index))).unwrap(),
                Step::Obey(index) if !members.is_empty() => shard.obey(count, pick(index)),
                Step::Pause(index) if !members.is_empty() => for _ in 0..2 {
                    let awake = members.iter().filter(|&&member| member != pick(index));
                    awake.for_each(|&member| shard.act(count, heartbeat(member)).unwrap());
                    shard.wait(DEFAULT_SESSION_TIMEOUT / 2);
                },
                _ => shard.act(count, join(new_id)).unwrap(),
            }
            let members = shard.member_ids();
            members.iter().for_each(|&member| shard.act(count, heartbeat(member)).unwrap());

            let mut present = BTreeMap::new();
            for (member, owned) in members.iter().flat_map(|&id| shard.owned(id).into_iter().map(move |it| (id, it))) {
                prop_assert_eq!(present.insert(owned.partition, owned.epoch), None);
                prop_assert_eq!(*granted.entry((owned.partition, owned.epoch)).or_insert(member), member);
            }
            prop_assert_eq!(present.len(), if members.is_empty() { 0 } else { count as usize });
            for &(id, epoch) in granted.keys().filter(|(id, _)| *id == new_id as u32 % count) {
                let is_accepted = shard.act(count, checkpoint(id, 0, Some(epoch))).is_ok();
                prop_assert_eq!(is_accepted, present.get(&id) == Some(&epoch));
            }
        }
        shard.settle(count);
        let shares = shard.member_ids().into_iter().map(|member| shard.owned(member).len());
        let (least, most) = shares.minmax().into_option().unwrap_or_default();
        prop_assert!(most - least <= 1, "{least} to {most}");
    }

    #[test]
    fn the_fewest_partitions_move(count in 1..70u32, members in 1..21u64, leaver: u64) {
        let mut shard = Replica::with_partition(FOR_EVER);
        (0..members).for_each(|member| shard.act(count, join(member)).unwrap());
        let moved = |a: &BTreeMap<u32, u64>, b: &BTreeMap<u32, u64>| a.iter().filter(|&(id, owner)| b[id] != *owner).count();

        let before = shard.settle(count);
        shard.act(count, join(members)).unwrap();
        let joined = shard.settle(count);
        prop_assert_eq!(moved(&before, &joined), count as usize / (members as usize + 1));

        let held = shard.owned(leaver % members).len();
        shard.act(count, Action::Leave(leaver % members)).unwrap();
        prop_assert_eq!(moved(&joined, &shard.settle(count)), held);
    }
}
