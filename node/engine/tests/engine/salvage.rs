//! Replicas that stopped at any moments of a random history become one working cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::{Itertools, iproduct};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tercet_engine::bodies::Layout;
use tercet_engine::catalog::{self, Features, entities};
use tercet_engine::groups::{self, GroupKey};
use tercet_engine::outbox::{self, Cargo, Delivery, Report, Target};
use tercet_engine::queues::{self, QueueKey};
use tercet_engine::salvage::{self, Finding, Shards};
use tercet_engine::transaction::{self, Transaction};
use tercet_engine::{Append, Command, Encoding, Reply, TableMut, hubs};
use tercet_model::{Counts, Entity, EntityPath, Hub, HubId, Result, Settings, ShardId};

use crate::replica::{FOR_EVER, Replica};

const DATA_SHARDS: [ShardId; 3] = [ShardId(1), ShardId(2), ShardId(3)];

/// Names are numbers, so that the steps of a history meet.
#[derive(Clone, Debug)]
enum Step {
    CreateHub(u8, u32),
    GrowHub(u8),
    DeleteHub(u8),
    CreateGroup(u8, u8),
    DeleteGroup(u8, u8),
    /// A topic, or one of its subscriptions.
    CreateEntity(u8, Option<u8>),
    DeleteEntity(u8, Option<u8>),
    /// Posts an event for each partition of a hub in this shard's outbox.
    Transact(ShardId, u8),
    /// Every group reads to the end.
    Checkpoint,
    Fulfil(ShardId),
    Deliver(ShardId),
}

fn step() -> impl Strategy<Value = Step> {
    let (name, shard) = (|| 0..3u8, || (1..=3u32).prop_map(ShardId));
    let path = || (name(), proptest::option::of(name()));
    prop_oneof![
        2 => (name(), 1..4u32).prop_map(|(hub, count)| Step::CreateHub(hub, count)),
        1 => name().prop_map(Step::GrowHub),
        1 => name().prop_map(Step::DeleteHub),
        2 => (name(), name()).prop_map(|(hub, group)| Step::CreateGroup(hub, group)),
        1 => (name(), name()).prop_map(|(hub, group)| Step::DeleteGroup(hub, group)),
        4 => path().prop_map(|(topic, name)| Step::CreateEntity(topic, name)),
        1 => path().prop_map(|(topic, name)| Step::DeleteEntity(topic, name)),
        3 => (shard(), name()).prop_map(|(shard, hub)| Step::Transact(shard, hub)),
        2 => Just(Step::Checkpoint),
        6 => shard().prop_map(Step::Fulfil),
        3 => shard().prop_map(Step::Deliver),
    ]
}

fn named<T: std::str::FromStr<Err: std::fmt::Debug>>(kind: &str, number: u8) -> T {
    format!("{kind}{number}").parse().unwrap()
}

fn path(topic: u8, subscription: Option<u8>) -> EntityPath {
    EntityPath { name: named("topic", topic), subscription: subscription.map(|it| named("s", it)) }
}

/// The catalog, then the data shards.
#[derive(Default)]
struct Cluster([Replica; 4]);

impl Shards for Cluster {
    fn data_shards(&self) -> Vec<ShardId> {
        DATA_SHARDS.into()
    }

    fn change<T>(
        &mut self,
        shard: ShardId,
        change: impl FnOnce(&mut dyn TableMut) -> Result<T>,
    ) -> Result<T> {
        change(self.shard(shard))
    }
}

impl Cluster {
    fn shard(&mut self, id: ShardId) -> &mut Replica {
        &mut self.0[id.0 as usize]
    }

    fn take(&mut self, step: Step) -> Result<()> {
        use catalog::Command as Change;
        let (hub, shards) = (|number| named("hub", number), DATA_SHARDS.to_vec());
        let features = Features::default();
        let command = match step {
            Step::CreateHub(name, partition_count) => {
                let (name, retention, request) = (hub(name), FOR_EVER, None);
                Change::CreateHub { name, partition_count, retention, shards, request, features }
            }
            Step::GrowHub(name) => Change::UpdateHub {
                partition_count: Some(self.hub(name)?.partition_count + 1),
                name: hub(name),
                max_age: None,
                max_bytes: None,
                features,
                routed_since: None,
            },
            Step::DeleteHub(name) => Change::DeleteHub(hub(name), None),
            Step::CreateGroup(name, group) => {
                Change::CreateGroup { hub: hub(name), name: named("group", group), request: None }
            }
            Step::DeleteGroup(name, group) => Change::DeleteGroup(hub(name), named("group", group)),
            Step::CreateEntity(topic, name) => {
                let (path, partition_count) = (path(topic, name), name.map_or(2, |_| 1));
                let settings = Settings { partition_count, ..Settings::default() };
                let (is_topic, rule, request) = (true, None, None);
                let create =
                    entities::Command::Create { path, is_topic, settings, rule, shards, request };
                return self.change_entities(create);
            }
            Step::DeleteEntity(topic, name) => {
                return self.change_entities(entities::Command::Delete(path(topic, name), None));
            }
            Step::Transact(shard, name) => return self.transact(shard, &self.hub(name)?),
            Step::Checkpoint => return self.checkpoint(),
            Step::Fulfil(shard) => return self.fulfil(shard),
            Step::Deliver(shard) => return self.deliver(shard),
        };
        self.0[0].apply(Command::Catalog(command)).map(drop)
    }

    fn change_entities(&mut self, command: entities::Command) -> Result<()> {
        self.0[0].apply(Command::Entities(Box::new(command))).map(drop)
    }

    fn hub(&self, name: u8) -> Result<Hub> {
        catalog::hub(&self.0[0], &named("hub", name), None)
    }

    fn hubs(&self) -> Vec<Hub> {
        catalog::hubs(&self.0[0], None, usize::MAX).unwrap()
    }

    fn entities(&self) -> Vec<Entity> {
        let list = |topic| entities::list(&self.0[0], topic, "", usize::MAX).unwrap();
        list(None).into_iter().flat_map(|it| [list(Some(it.id)), vec![it]].concat()).collect()
    }

    fn ends(&mut self, hub: &Hub) -> Result<Vec<u64>> {
        let end = |id| Ok(hubs::offsets(self.shard(hub.shard_of(id)?), hub.id, id)?.end);
        (0..hub.partition_count).map(end).collect()
    }

    fn groups(&self, hub: &Hub) -> Vec<GroupKey> {
        let groups = catalog::groups(&self.0[0], hub).unwrap();
        groups.iter().map(|group| GroupKey { hub: hub.id, group: group.id }).collect()
    }

    fn checkpoint(&mut self) -> Result<()> {
        for hub in self.hubs() {
            let action = groups::Action::Reset((0..).zip(self.ends(&hub)?).collect());
            for group in self.groups(&hub) {
                let (partition_count, action) = (hub.partition_count, action.clone());
                let reset = Command::Group(groups::Command { group, partition_count, action });
                self.shard(hub.group_shard()).apply(reset)?;
            }
        }
        Ok(())
    }

    fn transact(&mut self, shard: ShardId, hub: &Hub) -> Result<()> {
        let (count, target) = (hub.partition_count as usize, |id| Target::Hub(hub.id, id));
        let send =
            |id| Ok(transaction::Step::Send(hub.shard_of(id)?, target(id), Encoding::Native, 1));
        let steps = (0..hub.partition_count).map(send).collect::<Result<_>>()?;
        let layout = Layout { lens: vec![1; count], stride: 1, checksums: vec![0; count] };
        let transaction = Transaction { request: None, layout, steps };
        self.shard(shard).apply(Command::Transact(transaction)).map(drop)
    }

    fn fulfil(&mut self, shard: ShardId) -> Result<()> {
        while let Some((sequence, intent)) = catalog::next_intent(&self.0[0], shard)? {
            self.shard(shard).apply(Command::Fulfil { sequence, intent })?;
            self.0[0].apply(Command::Catalog(catalog::Command::Settle(shard, sequence)))?;
        }
        Ok(())
    }

    fn deliver(&mut self, source: ShardId) -> Result<()> {
        for target in DATA_SHARDS {
            let parcels: Vec<_> = outbox::waiting(self.shard(source), target)?.try_collect()?;
            for (number, parcel) in parcels {
                let Target::Hub(hub, partition) = parcel.target else { unreachable!() };
                let cargo = Ok(Cargo::Events(Append {
                    hub,
                    partition,
                    encoding: Encoding::Native,
                    event_count: 1,
                    len: 1,
                    producer: None,
                    chosen_among: None,
                    kafka: None,
                    checksum: None,
                }));
                let delivery = Delivery { source, number, oldest: number, cargo };
                let refusals = match self.shard(target).apply(Command::Deliver(delivery))? {
                    Reply::Refused(refusal) => vec![(number, refusal)],
                    _ => Vec::new(),
                };
                let report = Report { target, end: number + 1, refusals };
                self.shard(source).apply(Command::Delivered(report))?;
            }
        }
        Ok(())
    }

    fn come_to_rest(&mut self) {
        DATA_SHARDS.into_iter().try_for_each(|shard| self.fulfil(shard)).unwrap();
        DATA_SHARDS.into_iter().try_for_each(|shard| self.deliver(shard)).unwrap();
        self.0.iter_mut().for_each(|replica| _ = replica.wait(Duration::from_secs(1)));
    }

    /// The end of each partition that the shards hold, whatever the catalog says.
    fn held_ends(&mut self) -> BTreeMap<(HubId, u32), u64> {
        let places = iproduct!(DATA_SHARDS, (1..60).map(HubId), 0..12);
        let end = |(shard, hub, id)| {
            Some(((hub, id), hubs::offsets(self.shard(shard), hub, id).ok()?.end))
        };
        places.filter_map(end).collect()
    }

    fn assert_works(&mut self) {
        for (hub, source) in iproduct!(self.hubs(), DATA_SHARDS) {
            let ends = self.ends(&hub).unwrap();
            for (group, (id, &end)) in iproduct!(self.groups(&hub), (0..).zip(&ends)) {
                let checkpoint = groups::checkpoint(self.shard(hub.group_shard()), group, id);
                assert!(checkpoint.unwrap() <= Some(end));
            }
            self.transact(source, &hub).unwrap();
            self.deliver(source).unwrap();
            assert_eq!(self.ends(&hub).unwrap(), Vec::from_iter(ends.iter().map(|end| end + 1)));
        }
        for entity in self.entities() {
            for partition in 0..entity.settings.partition_count {
                let (key, counts) =
                    (QueueKey { entity: entity.id, partition }, &mut Counts::default());
                queues::add_counts(self.shard(entity.shard_of(partition)), key, true, counts)
                    .unwrap();
            }
        }
    }

    fn assert_new_things_inherit_nothing(&mut self) {
        for step in [Step::CreateHub(9, 3), Step::CreateGroup(9, 9), Step::CreateEntity(9, None)] {
            self.take(step).unwrap();
        }
        self.come_to_rest();
        assert_eq!(self.ends(&self.hub(9).unwrap()), Ok(vec![0; 3]));
        for hub in self.hubs() {
            let (name, request) = (named("new", 0), None);
            let create = catalog::Command::CreateGroup { hub: hub.name.clone(), name, request };
            let Ok(Reply::Group(new)) = self.0[0].apply(Command::Catalog(create)) else { panic!() };
            let group = GroupKey { hub: hub.id, group: new.id };
            assert_eq!(groups::checkpoint(self.shard(hub.group_shard()), group, 0), Ok(None));
        }
    }

    /// Rows that the catalog does not know of would stay.
    fn assert_leaves_nothing(&mut self) {
        for hub in self.hubs() {
            self.0[0].apply(Command::Catalog(catalog::Command::DeleteHub(hub.name, None))).unwrap();
        }
        for entity in self.entities() {
            self.change_entities(entities::Command::Delete(entity.path, None)).unwrap();
        }
        self.come_to_rest();
        // The clock, the timers' start, the catalog's totals, and the counters of intents and parcels.
        let is_counter = |key: &&Vec<u8>| [0, 2, 16, 32, 74, 76].contains(&key[0]);
        for replica in &self.0 {
            assert_eq!(replica.rows.keys().find(|key| !is_counter(key)), None);
            assert_eq!(replica.payloads, BTreeSet::new());
        }
    }
}

/// The replicas after these numbers of steps, and the hubs that the history ever deleted.
fn stopped_at(history: &[Step], stops: [usize; 4]) -> (Cluster, BTreeSet<HubId>) {
    let (mut running, mut stopped, mut created) =
        (Cluster::default(), Cluster::default(), BTreeSet::new());
    for (taken, step) in (1..).zip(history) {
        _ = running.take(step.clone());
        created.extend(running.hubs().iter().map(|hub| hub.id));
        for shard in (0..4).filter(|&shard| stops[shard] == taken) {
            let replica = &running.0[shard];
            stopped.0[shard] = Replica { index: replica.index, ..replica.snapshot() };
        }
    }
    (stopped, &created - &running.hubs().iter().map(|hub| hub.id).collect())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 192,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn replicas_of_different_moments_work_together_and_keep_what_they_hold(
        history in vec(step(), 1..80),
        stops: [Index; 4],
    ) {
        let (mut cluster, deleted) = stopped_at(&history, stops.map(|it| it.index(history.len() + 1)));
        let mut held = cluster.held_ends();
        salvage::reconcile(&mut cluster, |_, _| true).unwrap();

        for hub in cluster.hubs() {
            for (id, end) in (0..).zip(cluster.ends(&hub).unwrap()) {
                prop_assert_eq!(held.remove(&(hub.id, id)).unwrap_or(0), end);
            }
        }
        prop_assert!(held.keys().all(|(hub, _)| deleted.contains(hub)), "{held:?} was dropped");
        cluster.come_to_rest();
        cluster.assert_works();
        cluster.assert_new_things_inherit_nothing();
        cluster.assert_leaves_nothing();
    }

    #[test]
    fn replicas_of_one_moment_have_nothing_to_report(history in vec(step(), 1..40)) {
        let (mut cluster, _) = stopped_at(&history, [history.len(); 4]);
        prop_assert_eq!(salvage::reconcile(&mut cluster, |_, _| true), Ok(Vec::new()));
    }
}

#[test]
fn what_is_lost_or_renamed_is_reported() {
    let history = [
        Step::CreateHub(0, 2),
        Step::Fulfil(ShardId(1)),
        Step::Fulfil(ShardId(2)),
        Step::Transact(ShardId(3), 0),
        Step::Deliver(ShardId(3)),
        Step::Checkpoint,
        Step::CreateEntity(0, None),
        Step::Fulfil(ShardId(1)),
    ];
    let (mut cluster, _) = stopped_at(&history, [3, 8, 3, 8]);
    let expected = vec![
        Finding::Renamed("topic recovered-topic-1".into()),
        Finding::EventsLost { hub: named("hub", 0), partition: 1, events: 1 },
        Finding::ParcelsLost { source: ShardId(3), target: ShardId(2), parcels: 1 },
    ];
    assert_eq!(salvage::reconcile(&mut cluster, |_, _| true), Ok(expected));
}

#[test]
fn events_without_a_payload_leave_gaps_and_parcels_keep_their_numbers() {
    let (mut cluster, source) = (Cluster::default(), ShardId(3));
    cluster.take(Step::CreateHub(0, 1)).unwrap();
    cluster.come_to_rest();
    let hub = cluster.hub(0).unwrap();
    let target = hub.shard_of(0).unwrap();
    for _ in 0..7 {
        cluster.transact(source, &hub).unwrap();
        cluster.deliver(source).unwrap();
    }
    cluster.transact(source, &hub).unwrap();
    let payloads = Vec::from_iter(cluster.shard(target).payloads.clone());
    let kept = [1, 2, 5].map(|offset| (target, payloads[offset]));

    let findings = salvage::reconcile(&mut cluster, |shard, index| kept.contains(&(shard, index)));
    let dropped = |offsets| Finding::EventsDropped { hub: hub.name.clone(), partition: 0, offsets };
    let cargo = Finding::CargoDropped { source, target, items: 1 };
    assert_eq!(findings, Ok(vec![dropped(0..1), dropped(3..5), dropped(6..7), cargo]));
    for (start, gap_end, end) in [(0, 1, 3), (2, 2, 3), (3, 5, 6), (6, 7, 7), (7, 7, 7)] {
        let plan = hubs::plan_read(cluster.shard(target), hub.id, 0, start..99, u64::MAX).unwrap();
        assert_eq!((plan.gap, plan.offsets), (start..gap_end, gap_end..end));
    }
    assert_eq!(outbox::waiting(cluster.shard(source), target).unwrap().count(), 1);
    cluster.come_to_rest();
    cluster.assert_leaves_nothing();
}
