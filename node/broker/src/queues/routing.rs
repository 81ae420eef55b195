//! Applies a topic's rules, on the node that takes the send.
//!
//! The result goes into the log with the rules' version, and the shard refuses it if it knows of
//! later rules. So a node whose catalog is behind cannot lose a new subscription its messages.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tercet_cluster::Shard;
use tercet_engine::Table;
use tercet_engine::catalog::entities::{self, Found};
use tercet_filter::{Facts, Router, Subscriber};
use tercet_model::limits::MAX_BATCH_COPIES;
use tercet_model::{Changes, Entity, EntityId, EntityKind, Message, Result, Route, Timestamp};
use tokio::time::Instant;

use crate::{Broker, computed, deadline};

/// After a change, sends ask the catalog's leader for this long. They would otherwise be refused
/// again and again while rules are being added.
const UNSETTLED_FOR: Duration = Duration::from_secs(2);
const ASKING_PATIENCE: Duration = Duration::from_millis(500);
const KEPT_FOR: Duration = Duration::from_mins(10);
/// What actions may add to the copies of one batch, and so to one command.
const MAX_ADDED_BYTES: usize = 4 << 20;
/// The session ids of those copies. Each is in several rows.
const MAX_SESSION_BYTES: usize = 8 << 20;

/// The compiled rules of the topics that have been sent to lately.
#[derive(Default)]
pub(crate) struct Routers(Mutex<HashMap<EntityId, (Instant, Arc<Slot>)>>);

/// Locked while it is compiled, so that a crowd of senders does that once.
type Slot = tokio::sync::Mutex<Option<Arc<Compiled>>>;

struct Compiled {
    version: u64,
    router: Router,
    has_sessions: bool,
}

/// How one batch finds its subscriptions.
pub(super) struct Routing {
    rules: Rules,
    /// For the command.
    pub version: Option<u64>,
    /// Whether the engine needs the messages' session ids.
    pub has_sessions: bool,
}

enum Rules {
    Queue(Route),
    Topic(Arc<Compiled>),
}

impl Routers {
    fn slot(&self, topic: EntityId) -> Arc<Slot> {
        let (mut slots, now) = (self.0.lock(), Instant::now());
        if !slots.contains_key(&topic) {
            slots.retain(|_, (used, _)| now - *used < KEPT_FOR);
        }
        let (used, slot) = slots.entry(topic).or_insert_with(|| (now, Arc::default()));
        *used = now;
        Arc::clone(slot)
    }
}

impl Broker {
    pub(super) async fn routing(&self, found: &Found) -> Result<Routing> {
        let (topic, catalog) = (&found.topic.entity, self.cluster.catalog());
        let (id, mut version) = (topic.id, found.topic.routing);
        if topic.kind == EntityKind::Queue {
            let rules = Rules::Queue(Route::only(id));
            return Ok(Routing {
                rules,
                version: Some(version),
                has_sessions: topic.settings.sessions,
            });
        }
        let is_latest = catalog.now().since(found.topic.routing_changed) < UNSETTLED_FOR
            && Box::pin(catalog.catch_up(Instant::now() + ASKING_PATIENCE)).await.is_ok();
        if is_latest {
            version = self.find_entity(&topic.path, Some(id))?.topic.routing;
        }
        let slot = self.routers.slot(id);
        let mut slot = slot.lock().await;
        let compiled = match slot.clone().filter(|compiled| compiled.version >= version) {
            Some(compiled) => compiled,
            None => {
                let catalog = Arc::clone(catalog);
                let compiled = computed(move || compile(&catalog, id)).await?;
                // A copy for a subscription that its shard has yet to create would go nowhere.
                Box::pin(self.await_intents(topic.used_shards(), deadline())).await?;
                Arc::clone(slot.insert(Arc::new(compiled)))
            }
        };
        let (version, has_sessions) =
            ((!is_latest).then_some(compiled.version), compiled.has_sessions);
        Ok(Routing { rules: Rules::Topic(compiled), version, has_sessions })
    }
}

fn compile(catalog: &Shard, topic: EntityId) -> Result<Compiled> {
    let (version, mut subscriptions) = catalog.read(|table| {
        let version = entities::find_by_id(table, topic)?.topic.routing;
        Ok((version, entities::list(table, Some(topic), "", usize::MAX)?))
    })?;
    subscriptions.retain(|subscription| subscription.settings.status.allows_sending());
    let subscribers =
        subscriptions.iter().map(|it| catalog.read(|table| subscriber(table, topic, it)));
    let router = Router::new(subscribers.collect::<Result<_>>()?)?;
    Ok(Compiled {
        version,
        router,
        has_sessions: subscriptions.iter().any(|it| it.settings.sessions),
    })
}

fn subscriber(table: &dyn Table, topic: EntityId, subscription: &Entity) -> Result<Subscriber> {
    let Entity { id, settings, .. } = subscription;
    let (mut rules, mut next) = entities::rules(table, topic, *id, None)?;
    while let Some(first) = next {
        let page;
        (page, next) = entities::rules(table, topic, *id, Some(&first))?;
        rules.extend(page);
    }
    let (catch_all, dead_letter_rule_errors) =
        (settings.catch_all, settings.dead_letter_rule_errors);
    Ok(Subscriber { id: *id, catch_all, dead_letter_rule_errors, rules })
}

impl Routing {
    /// The route of every message, if no rule looks at them.
    pub(super) fn constant(&self) -> Option<&Route> {
        match &self.rules {
            Rules::Queue(route) => Some(route),
            Rules::Topic(compiled) => compiled.router.constant_route(),
        }
    }

    fn route(&self, message: &Message, enqueued: Timestamp) -> Route {
        let facts = Facts { message, enqueued, sequence_number: None, failed_deliveries: 0 };
        let mut route = match &self.rules {
            Rules::Queue(route) => route.clone(),
            Rules::Topic(compiled) => compiled.router.route(facts),
        };
        if added_bytes(&route) > MAX_ADDED_BYTES {
            let description = "The size quota for this stream has been exceeded.";
            let why = Box::new(Changes::dead_letter("HeaderSizeExceeded", Some(description)));
            for copy in route.copies.iter_mut().filter(|copy| copy.changes.is_some()) {
                (copy.is_dead, copy.changes) = (true, Some(why.clone()));
            }
        }
        route
    }
}

fn added_bytes(route: &Route) -> usize {
    route.copies.iter().filter_map(|copy| copy.changes.as_deref()).map(Changes::size).sum()
}

/// The routes of one command, and what it will cost the shard.
#[derive(Default)]
pub(super) struct Routes {
    pub list: Vec<Route>,
    copies: usize,
    added_bytes: usize,
    session_bytes: usize,
}

impl Routes {
    /// The index of the route that `message` takes.
    pub(super) fn choose(&mut self, routing: &Routing, message: &Message, now: Timestamp) -> u32 {
        if self.list.is_empty() || routing.constant().is_none() {
            let route = routing.route(message, now);
            if self.list.last() != Some(&route) {
                self.list.push(route);
            }
        }
        self.list.len() as u32 - 1
    }

    /// Accounts for one more run that takes the route last chosen.
    pub(super) fn count_run(&mut self, session: Option<&str>) {
        let route = self.list.last().expect("a route has been chosen");
        self.copies += route.copies.len();
        self.added_bytes += added_bytes(route);
        self.session_bytes += route.copies.len() * session.map_or(0, str::len);
    }

    pub(super) fn are_too_many(&self) -> bool {
        self.copies > MAX_BATCH_COPIES
            || self.added_bytes > MAX_ADDED_BYTES
            || self.session_bytes > MAX_SESSION_BYTES
    }
}
