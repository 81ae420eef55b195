//! One replica that is both the catalog and the shard of every entity, driven as the broker drives
//! them. A message's body is its name.

use std::collections::BTreeMap;
use std::time::Duration;

use tercet_engine::bodies::{self, Body, Layout};
use tercet_engine::catalog::entities;
use tercet_engine::queues::{self, Action, Group, Peek, QueueKey, Run, Send, Traits};
use tercet_engine::{Command, Encoding, Reply};
use tercet_model::{
    Counts, Destination, Entity, EntityKind, EntityPath, MessageState, Result, Route, Settings,
    ShardId, SubQueue, Timestamp,
};

use crate::replica::Replica;

pub(super) const SHARD: ShardId = ShardId(1);
/// Small, so that runs begin and end within chunks.
const STRIDE: u32 = 3;

#[derive(Clone, Debug, Default)]
pub(super) struct Outgoing {
    pub name: String,
    pub traits: Traits,
    pub scheduled: Option<Timestamp>,
    pub id: Option<u8>,
}

#[derive(Default)]
pub(super) struct Shard {
    pub replica: Replica,
    /// By the index of their entries.
    payloads: BTreeMap<u64, String>,
}

pub(super) fn layout(names: &[String]) -> Layout {
    let lens = names.iter().map(|name| name.len() as u32).collect();
    Layout { lens, stride: STRIDE, checksums: vec![0; names.len().div_ceil(STRIDE as usize)] }
}

pub(super) fn path(name: &str) -> EntityPath {
    let (name, subscription) = name.split_once('/').map_or((name, None), |it| (it.0, Some(it.1)));
    EntityPath::parse(name, subscription).unwrap()
}

impl Shard {
    pub(super) fn apply(&mut self, command: Command, payload: &[String]) -> Result<Reply> {
        self.payloads.insert(self.replica.index + 1, payload.concat());
        match self.replica.apply(command)? {
            Reply::Refused(refusal) => Err(refusal),
            reply => Ok(reply),
        }
    }

    pub(super) fn administer(&mut self, command: entities::Command) -> Result<()> {
        self.apply(Command::Entities(Box::new(command)), &[])?;
        self.fulfil_intents();
        Ok(())
    }

    pub(super) fn create(&mut self, name: &str, is_topic: bool, settings: Settings) -> Result<()> {
        let (path, shards) = (path(name), vec![SHARD]);
        self.administer(entities::Command::Create {
            path,
            is_topic,
            settings,
            rule: None,
            shards,
            request: None,
        })
    }

    pub(super) fn entity(&self, name: &str) -> Result<Entity> {
        entities::find(&self.replica, &path(name), None).map(|found| found.entity().clone())
    }

    pub(super) fn key(&self, name: &str) -> Result<QueueKey> {
        self.entity(name).map(|entity| QueueKey { entity: entity.id, partition: 0 })
    }

    pub(super) fn act(&mut self, queue: QueueKey, action: Action) -> Result<Reply> {
        self.apply(Command::Queue(queues::Command { queue, request: None, action }), &[])
    }

    /// Every subscription takes every message.
    pub(super) fn route(&self, key: QueueKey) -> Route {
        let found = entities::find_by_id(&self.replica, key.entity);
        if found.is_ok_and(|found| found.entity().kind == EntityKind::Queue) {
            return Route::only(key.entity);
        }
        let mut subscriptions =
            entities::list(&self.replica, Some(key.entity), "", usize::MAX).unwrap();
        subscriptions.sort_by_key(|subscription| subscription.id);
        let copy = |it: &Entity| Destination { subscription: it.id, is_dead: false, changes: None };
        Route {
            copies: subscriptions.iter().map(copy).collect(),
            is_unmatched: subscriptions.is_empty(),
        }
    }

    /// The command's content, and its payload.
    pub(super) fn prepare(&self, key: QueueKey, messages: &[Outgoing]) -> (Box<Send>, Vec<String>) {
        let names: Vec<_> = messages.iter().map(|message| message.name.clone()).collect();
        let alike = messages.chunk_by(|a, b| (&a.traits, a.scheduled) == (&b.traits, b.scheduled));
        let group = |alike: &[Outgoing]| {
            let Outgoing { traits, scheduled, .. } = alike[0].clone();
            Group { count: alike.len() as u32, traits, route: 0, scheduled }
        };
        let send = Send {
            encoding: Encoding::Native,
            layout: layout(&names),
            groups: alike.map(group).collect(),
            routes: vec![self.route(key)],
            routing: None,
            fingerprints: messages.iter().map(|it| it.id.map(|id| [id; 16].into())).collect(),
            bytes_elsewhere: Some(0),
        };
        (Box::new(send), names)
    }

    pub(super) fn names(&self, first: Body, count: u64) -> Vec<String> {
        let mut names = Vec::new();
        for piece in bodies::locate(&self.replica, first, count).unwrap() {
            let piece = piece.unwrap().expect("the bodies are held");
            assert!(self.replica.payloads.contains(&piece.payload), "{piece:?} has been released");
            let mut start = (piece.bytes.start + piece.skip) as usize;
            for len in piece.lens {
                names.push(self.payloads[&piece.payload][start..][..len as usize].to_owned());
                start += len as usize;
            }
        }
        names
    }

    /// Each message as a run of its own, with its name.
    pub(super) fn singles(&self, runs: impl IntoIterator<Item = Run>) -> Vec<(String, Run)> {
        let split = |run: Run| {
            let singles =
                run.messages.clone().map(|number| run.within(&(number..number + 1)).unwrap());
            self.names(run.body, run.count()).into_iter().zip(singles).collect::<Vec<_>>()
        };
        runs.into_iter().flat_map(split).collect()
    }

    /// In small pages, so that they end within runs.
    pub(super) fn peek(
        &self,
        key: QueueKey,
        sub_queue: SubQueue,
        session: Option<String>,
    ) -> Vec<(String, Run)> {
        let mut peek =
            Peek { sub_queue, from: 0, max_count: 4, states: MessageState::ALL.into(), session };
        let mut all = Vec::new();
        loop {
            let (runs, next) = queues::peek(&self.replica, key, &peek).unwrap();
            all.extend(self.singles(runs));
            let Some(next) = next else { return all };
            peek.from = next;
        }
    }

    pub(super) fn counts(&self, key: QueueKey) -> Counts {
        let mut counts = Counts::default();
        queues::add_counts(&self.replica, key, true, &mut counts).unwrap();
        counts
    }

    /// The size of the payloads that are kept.
    pub(super) fn stored_bytes(&self) -> usize {
        self.replica.payloads.iter().map(|index| self.payloads[index].len()).sum()
    }

    /// Deletes everything, and checks that nothing is left of it.
    pub(super) fn assert_leaves_nothing(mut self) {
        for entity in entities::list(&self.replica, None, "", usize::MAX).unwrap() {
            self.administer(entities::Command::Delete(entity.path, None)).unwrap();
        }
        self.wait(Duration::from_hours(8 * 24));
        assert_eq!(self.stored_bytes(), 0);
        // The clock, the timers' start, the catalog's totals, and the counters of intents and parcels.
        let is_counter = |key: &&Vec<u8>| [0, 2, 16, 32, 74, 76].contains(&key[0]);
        assert_eq!(self.replica.rows.keys().find(|key| !is_counter(key)), None);
    }
}
