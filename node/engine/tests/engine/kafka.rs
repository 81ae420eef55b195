//! The coordinator of Kafka's groups, and the commits that it allows.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tercet_engine::groups::{self, Commit};
use tercet_engine::kafka::{
    self, Action, Allotment, Applicant, Description, MemberId, OFFSET_RETENTION, Objection, Phase,
    Standing,
};
use tercet_engine::{Command, Reply};
use tercet_model::{GroupName, Timestamp};

use crate::replica::{FOR_EVER, GROUP, Replica};

const SESSION: Duration = Duration::from_secs(10);
const REBALANCE: Duration = Duration::from_secs(60);
const SECOND: Duration = Duration::from_secs(1);

fn name() -> GroupName {
    "billing".parse().unwrap()
}

fn applicant(id: MemberId) -> Applicant {
    Applicant {
        id,
        is_new: false,
        instance: None,
        client_id: "worker".to_owned(),
        host: String::new(),
        session_timeout: SESSION,
        rebalance_timeout: REBALANCE,
        protocol_type: "consumer".to_owned(),
        protocols: vec![("range".to_owned(), Vec::new().into())],
        hubs: vec!["orders".parse().unwrap()],
    }
}

impl Replica {
    fn coordinate(&mut self, action: Action) -> Result<(), Objection> {
        let command = kafka::Command { group: name(), id: name().to_string(), action };
        match self.apply(Command::Kafka(Box::new(command))) {
            Ok(Reply::Coordinated(outcome)) => outcome.map(drop),
            other => panic!("{other:?}"),
        }
    }

    fn fresh_id(&self) -> MemberId {
        MemberId { issued: self.now, number: self.index }
    }

    fn apply_as(&mut self, applicant: Applicant) -> Result<(), Objection> {
        self.coordinate(Action::Join(Box::new(applicant)))
    }

    fn described(&self) -> Option<Description> {
        kafka::describe(self, &name()).unwrap()
    }

    fn kafka_members(&self) -> Vec<MemberId> {
        self.described()
            .into_iter()
            .flat_map(|it| it.members)
            .map(|(member, _)| member.id)
            .collect()
    }

    fn standing(&self, member: MemberId) -> Standing {
        Standing {
            member,
            instance: None,
            generation: self.described().map_or(0, |it| it.group.generation),
        }
    }

    fn beat(&mut self, member: MemberId) -> Result<(), Objection> {
        self.coordinate(Action::Heartbeat(self.standing(member)))
    }

    /// Each member is to get its own number.
    fn sync(&mut self, member: MemberId) -> Result<(), Objection> {
        let allot = |id: MemberId| {
            (id, Allotment { encoded: id.number.to_be_bytes().into(), partitions: Vec::new() })
        };
        self.coordinate(Action::Sync(
            self.standing(member),
            self.kafka_members().into_iter().map(allot).collect(),
        ))
    }

    fn stable_pair() -> (Self, [MemberId; 2]) {
        let mut replica = Self::default();
        let pair = [1, 2].map(|number| MemberId { issued: replica.now, number });
        for id in [pair[0], pair[1], pair[0]] {
            replica.apply_as(applicant(id)).unwrap();
        }
        replica.sync(pair[0]).unwrap();
        assert_eq!(replica.described().unwrap().group.phase, Phase::Stable);
        (replica, pair)
    }
}

#[test]
fn a_silent_member_expires_and_cannot_come_back_under_its_id() {
    let (mut replica, [steady, silent]) = Replica::stable_pair();
    let before = replica.standing(steady);
    replica.wait(SESSION - SECOND);
    assert_eq!(replica.beat(steady), Ok(()));
    replica.wait(SECOND);
    assert_eq!(replica.beat(steady), Err(Objection::Rebalancing));
    assert_eq!(replica.apply_as(applicant(silent)), Err(Objection::UnknownMember));
    replica.apply_as(applicant(steady)).unwrap();
    assert_eq!(
        replica.coordinate(Action::Commit(Some(before), Vec::new())),
        Err(Objection::WrongGeneration)
    );
}

#[test]
fn a_member_that_is_alive_but_does_not_join_holds_the_others_up_only_so_long() {
    let (mut replica, [leader, stuck]) = Replica::stable_pair();
    replica.apply_as(applicant(leader)).unwrap();
    for _ in 0..REBALANCE.as_secs() {
        assert_eq!(kafka::generation(&replica, &name(), leader), Ok(Ok(None)));
        assert_eq!(replica.beat(stuck), Err(Objection::Rebalancing));
        replica.wait(SECOND);
    }
    assert_eq!(replica.kafka_members(), [leader]);
    assert!(matches!(kafka::generation(&replica, &name(), leader), Ok(Ok(Some(_)))));
}

#[test]
fn a_member_without_a_protocol_in_common_is_refused_and_disturbs_nobody() {
    let (mut replica, [leader, _]) = Replica::stable_pair();
    let protocols = vec![("sticky".to_owned(), Vec::new().into())];
    let odd = Applicant { protocols, ..applicant(replica.fresh_id()) };
    assert_eq!(replica.apply_as(odd), Err(Objection::NoCommonProtocol));
    assert_eq!(replica.beat(leader), Ok(()));
}

#[test]
fn offsets_expire_a_week_after_the_last_commit() {
    let mut replica = Replica::default();
    for _ in 0..2 {
        replica.coordinate(Action::Commit(None, vec!["orders".parse().unwrap()])).unwrap();
        replica.wait(OFFSET_RETENTION - SECOND);
        assert_eq!(kafka::next_expired(&replica), Ok(None));
    }
    replica.wait(SECOND);
    assert_eq!(kafka::next_expired(&replica).unwrap().unwrap().hubs.len(), 1);
}

#[test]
fn a_commit_that_was_allowed_earlier_does_not_undo_a_later_one() {
    let mut replica = Replica::with_partition(FOR_EVER);
    for (allowed, next_offset, expected) in [(2, 9, 9), (1, 4, 9), (3, 5, 5)] {
        let commits = vec![Commit { partition: 0, next_offset, note: String::new() }];
        replica.act(1, groups::Action::Commit { allowed: Timestamp(allowed), commits }).unwrap();
        assert_eq!(groups::checkpoint(&replica, GROUP, 0), Ok(Some(expected)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn whatever_members_do_they_agree_and_leave_nothing_behind(steps in vec((0..8u8, 0..4usize), 0..60)) {
        let mut replica = Replica::default();
        let mut ids = [0, 1, 2, 3].map(|number| MemberId { issued: replica.now, number: u64::MAX - number });
        for (step, who) in steps {
            let instance = (who < 2).then(|| who.to_string());
            if step == 0 {
                ids[who] = replica.fresh_id();
            }
            _ = match step {
                0..=2 => replica.apply_as(Applicant { instance, is_new: step == 0, ..applicant(ids[who]) }),
                3 | 4 => replica.sync(ids[who]),
                5 => replica.beat(ids[who]),
                6 => replica.coordinate(Action::Leave(Some(ids[who]), None)),
                _ => Ok(_ = replica.wait(SESSION / 2)),
            };
            let Some(Description { group, members, .. }) = replica.described() else { continue };
            prop_assert_eq!(members.is_empty(), matches!(group.phase, Phase::Empty(_)));
            let mut names: Vec<_> = members.iter().filter_map(|(it, _)| it.instance.clone()).collect();
            names.sort();
            prop_assert!(names.is_sorted_by(|a, b| a < b));
            if matches!(group.phase, Phase::Syncing(_) | Phase::Stable) {
                prop_assert!(replica.kafka_members().contains(&group.leader.unwrap()));
            }
            if group.phase == Phase::Stable {
                let mut allotted: Vec<_> = members.iter().map(|(_, papers)| &papers.allotment.encoded).collect();
                allotted.sort();
                prop_assert!(allotted.is_sorted_by(|a, b| a < b) && allotted.iter().all(|it| !it.is_empty()));
            }
        }
        for _ in 0..3 {
            replica.wait(Duration::from_mins(10));
        }
        // All that is left is the clock, and where the timers start.
        prop_assert!(replica.rows.len() <= 2, "{:?}", replica.rows);
    }
}
