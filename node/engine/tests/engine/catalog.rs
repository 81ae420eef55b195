use tercet_engine::catalog::{self, Command, Features};
use tercet_engine::{Intent, Reply};
use tercet_model::limits::MAX_GROUPS;
use tercet_model::{Compaction, ErrorKind, Hub, Result, Retention, ShardId, Switch, Throughput};

use crate::replica::Replica;

impl Replica {
    fn change(&mut self, command: Command) -> Result<Reply> {
        self.apply(tercet_engine::Command::Catalog(command))
    }

    fn create(&mut self, name: &str, partition_count: u32, request: Option<u64>) -> Result<Hub> {
        let (name, retention) = (name.parse()?, Retention::default());
        let shards = [1, 2, 3].map(ShardId).into();
        match self.change(Command::CreateHub {
            name,
            partition_count,
            retention,
            shards,
            request,
            features: Features::default(),
        })? {
            Reply::Hub(hub) => Ok(hub),
            other => panic!("{other:?}"),
        }
    }

    fn update(
        &mut self,
        hub: &Hub,
        partition_count: Option<u32>,
        features: Features,
    ) -> Result<Hub> {
        let name = hub.name.clone();
        self.change(Command::UpdateHub {
            name,
            max_age: None,
            max_bytes: None,
            partition_count,
            features,
            routed_since: None,
        })?;
        catalog::hub(self, &hub.name, None)
    }

    fn create_group(&mut self, hub: &Hub, name: &str) -> Result<Reply> {
        self.change(Command::CreateGroup {
            hub: hub.name.clone(),
            name: name.parse()?,
            request: None,
        })
    }

    fn take_intents(&mut self, shard: u32) -> Vec<Intent> {
        let mut intents = Vec::new();
        while let Some((sequence, intent)) = catalog::next_intent(self, ShardId(shard)).unwrap() {
            self.change(Command::Settle(ShardId(shard), sequence)).unwrap();
            intents.push(intent);
        }
        intents
    }
}

#[test]
fn only_a_retry_may_create_a_hub_twice() {
    let mut catalog = Replica::default();
    let hub = catalog.create("Orders", 4, Some(9)).unwrap();
    assert_eq!(catalog.create("Orders", 4, Some(9)), Ok(hub));
    for request in [None, Some(10)] {
        let refusal = catalog.create("orders", 4, request).unwrap_err();
        assert_eq!(refusal.message(), "hub Orders already exists");
    }
}

#[test]
fn each_shard_hears_of_its_own_partitions_in_order() {
    let mut catalog = Replica::default();
    let wide = catalog.create("wide", 4, None).unwrap();
    let narrow = catalog.create("narrow", 1, None).unwrap();
    catalog.change(Command::DeleteHub(wide.name, None)).unwrap();

    let configure = |hub, partition_count, partitions: &[u32]| Intent::ConfigureHub {
        hub,
        partition_count,
        capture: None,
        compaction: None,
        partitions: partitions.into(),
        retention: Retention::default(),
    };
    let delete = Intent::DeleteHub(wide.id);
    assert_eq!(catalog.take_intents(1), [configure(wide.id, 4, &[0, 3]), delete.clone()]);
    assert_eq!(
        catalog.take_intents(2),
        [configure(wide.id, 4, &[1]), configure(narrow.id, 1, &[0]), delete]
    );
}

#[test]
fn a_hub_created_again_is_another_hub() {
    let mut catalog = Replica::default();
    let old = catalog.create("orders", 1, None).unwrap();
    catalog.create_group(&old, "billing").unwrap();
    let delete_old = Command::DeleteHub(old.name.clone(), Some(old.id));
    catalog.change(delete_old.clone()).unwrap();

    let new = catalog.create("orders", 1, None).unwrap();
    assert_eq!(catalog.change(delete_old).unwrap_err().kind(), ErrorKind::HubNotFound);
    let groups = catalog::groups(&catalog, &new).unwrap();
    assert_eq!(Vec::from_iter(groups.iter().map(|group| group.name.as_str())), ["$Default"]);
}

#[test]
fn limits_are_exact() {
    let mut catalog = Replica::default();
    for count in [0, 1025] {
        assert_eq!(
            catalog.create("a", count, None).unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );
    }
    let hub = catalog.create("a", 1024, None).unwrap();
    (1..MAX_GROUPS).for_each(|number| _ = catalog.create_group(&hub, &number.to_string()).unwrap());
    assert_eq!(catalog.create_group(&hub, "more").unwrap_err().kind(), ErrorKind::LimitReached);
    assert!(catalog.change(Command::DeleteGroup(hub.name, Default::default())).is_err());
}

#[test]
fn a_hub_grows_unless_it_is_compacted_and_never_shrinks() {
    let mut catalog = Replica::default();
    let hub = catalog.create("orders", 2, None).unwrap();
    for _retry in 0..2 {
        assert_eq!(catalog.update(&hub, Some(5), Features::default()).unwrap().partition_count, 5);
    }
    assert_eq!(catalog::earlier_partition_counts(&catalog, &hub), Ok(vec![2]));
    assert_eq!(catalog.take_intents(3).len(), 2, "a shard that had no partition hears of it");

    let compaction = Some(Switch::On(Compaction::default()));
    let hub = catalog.create("prices", 5, None).unwrap();
    catalog.update(&hub, None, Features { compaction, ..Features::default() }).unwrap();
    for (count, cause) in [(4, "cannot lose"), (6, "is compacted"), (1025, "1 to 1024")] {
        let refusal = catalog.update(&hub, Some(count), Features::default()).unwrap_err();
        assert!(refusal.message().contains(cause), "{refusal}");
    }
}

#[test]
fn nodes_that_ask_for_the_same_step_of_auto_inflate_get_one() {
    let mut catalog = Replica::default();
    let hub = catalog.create("orders", 1, None).unwrap();
    let throughput = Throughput::new(1, Some(9)).ok();
    let features = Features { throughput: throughput.map(Switch::On), ..Features::default() };
    catalog.update(&hub, None, features).unwrap();
    catalog.change(Command::ThrottleCluster(throughput)).unwrap();

    for owner in [Some(&hub.name), Some(&hub.name), None, None] {
        catalog.change(Command::Inflate(owner.cloned(), 1)).unwrap();
    }
    let inflated = Throughput::new(2, Some(9)).ok();
    assert_eq!(catalog::hub(&catalog, &hub.name, None).unwrap().throughput, inflated);
    assert_eq!(catalog::cluster_throughput(&catalog), Ok(inflated));
}
