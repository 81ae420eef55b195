//! Containers, blobs and their leases.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tercet_engine::blobs::LeaseAction::{Acquire, Break, Change, Release, Renew};
use tercet_engine::blobs::Refusal::*;
use tercet_engine::blobs::{
    self, Action, Conditions, Found, LeaseAction, Listing, MAX_CONTAINERS, Outcome, Tags, Target,
    Texts,
};
use tercet_engine::{Command, Reply, query};
use tercet_model::Timestamp;

use crate::replica::Replica;

const A: [u8; 16] = [1; 16];
const B: [u8; 16] = [2; 16];
const SHORT: Option<Duration> = Some(Duration::from_secs(15));

fn target(path: &str) -> Target {
    let (container, blob) = path.split_once('/').map_or((path, None), |(a, b)| (a, Some(b.into())));
    Target { container: container.into(), blob }
}

fn put(body: &[u8]) -> Action {
    Action::Put { metadata: Texts::new(), headers: Texts::new(), body: body.to_vec().into() }
}

#[derive(Default)]
struct Store(Replica);

impl Store {
    fn with(paths: &[&str]) -> Self {
        let mut store = Self::default();
        paths.iter().for_each(|path| _ = store.change(path, put(b"")).unwrap());
        store
    }

    fn change_if(&mut self, path: &str, conditions: Conditions, action: Action) -> Outcome<Found> {
        let command = blobs::Command { target: target(path), conditions, action };
        match self.0.apply(Command::Blob(Box::new(command))).unwrap() {
            Reply::Blob(outcome) => *outcome,
            other => panic!("{other:?}"),
        }
    }

    fn change(&mut self, path: &str, action: Action) -> Outcome<Found> {
        self.change_if(path, Conditions::default(), action)
    }

    fn lease(&mut self, action: LeaseAction) -> Outcome<()> {
        self.change("box/a", Action::Lease(action)).map(drop)
    }

    fn write_as(&mut self, lease: Option<[u8; 16]>) -> Outcome<()> {
        self.change_if("box/a", Conditions { lease, ..Conditions::default() }, put(b"")).map(drop)
    }

    fn wait(&mut self, seconds: u64) {
        self.0.now = self.0.now + Duration::from_secs(seconds);
    }

    /// In pages of two.
    fn names(&self, prefix: &str, delimiter: &str) -> Outcome<Vec<String>> {
        let (mut names, mut next) = (Vec::new(), Some(String::new()));
        while let Some(first) = next {
            let (container, prefix, delimiter) =
                (Some("box".into()), prefix.into(), delimiter.into());
            let listing = Listing { container, prefix, delimiter, first, limit: 2 };
            let page = query::blobs(listing, self.0.now).answer(&self.0).unwrap()?;
            names.extend(page.items.into_iter().map(|(name, _)| name));
            next = page.next;
        }
        Ok(names)
    }
}

#[test]
fn an_expired_lease_can_be_renewed_until_another_writes() {
    let mut store = Store::with(&["box", "box/a"]);
    store.lease(Acquire(A, SHORT)).unwrap();
    store.wait(14);
    assert_eq!(store.lease(Acquire(B, None)), Err(LeaseAlreadyPresent));
    store.wait(1);
    assert_eq!(store.write_as(Some(A)), Err(LeaseLost));
    store.lease(Renew(A)).unwrap();
    assert_eq!(store.write_as(None), Err(LeaseIdMissing));
    store.wait(15);
    store.write_as(None).unwrap();
    assert_eq!(store.lease(Renew(A)), Err(LeaseIdMismatchWithLeaseOperation));
}

#[test]
fn a_breaking_lease_serves_its_holder_to_the_end_and_cannot_be_prolonged() {
    let mut store = Store::with(&["box", "box/a"]);
    store.lease(Acquire(A, SHORT)).unwrap();
    store.lease(Break(Some(Duration::from_mins(1)))).unwrap();
    store.wait(14);
    store.write_as(Some(A)).unwrap();
    assert_eq!(store.lease(Renew(A)), Err(LeaseIsBrokenAndCannotBeRenewed));
    assert_eq!(store.lease(Change(A, B)), Err(LeaseIsBreakingAndCannotBeChanged));
    assert_eq!(store.lease(Acquire(A, None)), Err(LeaseIsBreakingAndCannotBeAcquired));
    store.wait(1);
    assert_eq!(store.write_as(Some(A)), Err(LeaseNotPresentWithBlobOperation));
    store.lease(Acquire(B, None)).unwrap();
    assert_eq!(store.lease(Release(A)), Err(LeaseIdMismatchWithLeaseOperation));
}

#[test]
fn deleting_a_container_makes_room_for_another() {
    let mut store = Store::default();
    (0..MAX_CONTAINERS)
        .for_each(|number| _ = store.change(&format!("box{number}"), put(b"")).unwrap());
    assert_eq!(store.change("box", put(b"")), Err(AccountIsFull));
    store.change("box7", Action::Delete).unwrap();
    store.change("box", put(b"")).unwrap();
}

#[test]
fn a_groups_checkpoint_is_the_one_written_last_since_the_group_was_created() {
    let mut store = Store::with(&["box", "other"]);
    for (path, number) in [
        ("box/a/orders/$default/checkpoint/0", "1"),
        ("box/a/orders/$default/checkpoint/1", "9"),
        ("other/b/orders/$default/checkpoint/1", "4"),
        ("box/a/orders/$default/checkpoint/2", "-9223372036854775808"),
        ("box/a/orders/billing/checkpoint/3", "7"),
    ] {
        store.wait(1);
        store.change(path, put(b"")).unwrap();
        store
            .change(path, Action::SetMetadata([("sequencenumber".into(), number.into())].into()))
            .unwrap();
    }
    let since = |millis| {
        let query = query::blob_checkpoints(
            "Orders".parse().unwrap(),
            Default::default(),
            Timestamp(millis),
        );
        Vec::from_iter(query.answer(&store.0).unwrap())
    };
    assert_eq!((since(0), since(2000)), (vec![(0, 2), (1, 5)], vec![(1, 5)]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    /// Each step may insist on a tag that an earlier one was given.
    #[test]
    fn the_store_is_a_map_whose_tags_never_repeat(
        steps in prop::collection::vec((0..10, "[aé/]{1,3}", any::<Option<u8>>()), 1..60),
        prefix in "[aé/]{0,2}",
    ) {
        let (mut store, mut model, mut tags) = (Store::with(&["box"]), BTreeMap::new(), vec![0]);
        let empty = store.0.rows.len();
        for (kind, name, earlier) in steps {
            if kind == 0 {
                store.change("box", Action::Delete).unwrap();
                store.change("box", put(b"")).unwrap();
                model.clear();
                continue;
            }
            let tag = earlier.map(|at| tags[tags.len() - 1 - usize::from(at) % tags.len().min(4)]);
            let conditions = Conditions { matches: tag.map(|it| Tags::OneOf(vec![it])), ..Conditions::default() };
            let (deletes, body, present) = (kind < 3, tags.len().to_le_bytes(), model.get(&name).map(|&(tag, _)| tag));
            let outcome = store.change_if(&format!("box/{name}"), conditions, if deletes { Action::Delete } else { put(&body) });
            if deletes && present.is_none() {
                prop_assert_eq!(outcome, Err(BlobNotFound));
            } else if tag.is_some() && tag != present {
                prop_assert_eq!(outcome, Err(ConditionNotMet));
            } else if deletes {
                prop_assert!(outcome.is_ok() && model.remove(&name).is_some());
            } else {
                let tag = outcome.unwrap().properties.etag;
                prop_assert!(!tags.contains(&tag));
                tags.push(tag);
                model.insert(name, (tag, body));
            }
        }

        for (name, (tag, body)) in &model {
            let read = query::blob(target(&format!("box/{name}")), Conditions::default(), true, store.0.now);
            let found = read.answer(&store.0).unwrap().unwrap();
            prop_assert_eq!((found.properties.etag, found.body), (*tag, Some(body.to_vec().into())));
        }
        prop_assert_eq!(store.names("", ""), Ok(model.keys().cloned().collect()));
        let rests = model.keys().filter_map(|name| name.strip_prefix(&prefix));
        let folded = rests.map(|rest| format!("{prefix}{}", rest.split_inclusive('/').next().unwrap_or("")));
        prop_assert_eq!(store.names(&prefix, "/"), Ok(BTreeSet::from_iter(folded).into_iter().collect()));

        store.change("box", Action::Delete).unwrap();
        store.0.apply(Command::Tick).unwrap();
        // The container's row has gone, and the one that says where the timers start has come.
        prop_assert_eq!(store.0.rows.len(), empty);
    }
}
