use tercet_engine::catalog::{self, Command};
use tercet_engine::{Intent, Reply};
use tercet_model::limits::MAX_GROUPS;
use tercet_model::{ErrorKind, Hub, Result, Retention, ShardId};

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
        })? {
            Reply::Hub(hub) => Ok(hub),
            other => panic!("{other:?}"),
        }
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

    let configure = |hub, partitions: &[u32]| Intent::ConfigureHub {
        hub,
        partitions: partitions.into(),
        retention: Retention::default(),
    };
    let delete = Intent::DeleteHub(wide.id);
    assert_eq!(catalog.take_intents(1), [configure(wide.id, &[0, 3]), delete.clone()]);
    assert_eq!(
        catalog.take_intents(2),
        [configure(wide.id, &[1]), configure(narrow.id, &[0]), delete]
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
