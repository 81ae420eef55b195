//! The figures that a node gives Prometheus.

use std::cmp::Reverse;

use itertools::Itertools;
use tercet_broker::{Flow, HubFigures, ReplicaVitals, Survey, Vitals};
use tercet_model::{Counts, Entity, EntityKind, Lag, Timestamp, WebhookState};

use crate::Node;
use crate::page::{Labels, Page};

/// Of each of hubs, groups, and queues with topics and subscriptions, only the fullest have series.
const MAX_NAMED: usize = 1000;

pub(crate) fn render(node: &Node, survey: &Survey<'_>) -> String {
    let mut page = Page::new();
    page.node(node, &survey.vitals);
    page.replicas(&survey.vitals.replicas);
    page.requests(survey);
    page.hubs(&survey.hubs);
    page.entities(&survey.entities, survey.now);
    page.gauge(
        "metrics_complete",
        "Whether every entity was looked at in time",
        flag(survey.is_complete),
    );
    page.into_text()
}

impl Page {
    fn node(&mut self, node: &Node, vitals: &Vitals) {
        let version = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
        self.gauges("build_info", "The version that runs", [(version, 1.0)]);
        self.gauge(
            "ready",
            "Whether clients should come to this node",
            flag(node.broker.is_ready()),
        );
        self.gauge("nodes", "Nodes in the cluster", vitals.nodes as f64);
        self.gauge(
            "nodes_in_contact",
            "Nodes that answer this one, itself included",
            vitals.nodes_in_contact as f64,
        );
        self.gauge("disk_free_bytes", "Space left for the data folder", vitals.free_bytes as f64);
        self.gauge("disk_full", "Whether less than the reserve is free", flag(vitals.is_disk_full));
        let gates =
            || node.gates.iter().map(|(name, gate)| (vec![("gate", (*name).to_owned())], gate));
        self.gauges(
            "connections",
            "Open connections",
            gates().map(|(labels, it)| (labels, it.open_connections() as f64)),
        );
        let expiries = gates()
            .filter_map(|(labels, it)| Some((labels, it.certificates()?.expiry_seconds() as f64)));
        self.gauges(
            "certificate_expiry_timestamp_seconds",
            "When the certificate expires",
            expiries,
        );
    }

    fn replicas(&mut self, replicas: &[ReplicaVitals]) {
        let each = |figure: fn(&ReplicaVitals) -> f64| {
            replicas.iter().map(move |it| (vec![("shard", it.shard.to_string())], figure(it)))
        };
        self.gauges(
            "replica_leader",
            "Whether it leads, with a majority",
            each(|it| flag(it.leads)),
        );
        self.gauges(
            "replica_current",
            "Whether it runs and has caught up",
            each(|it| flag(it.is_current)),
        );
        self.gauges(
            "replica_damaged",
            "Whether it has damage that is not mended",
            each(|it| flag(it.is_damaged)),
        );
        self.gauges(
            "replica_stalled",
            "Whether its disk is too slow for it to lead",
            each(|it| flag(it.is_stalled)),
        );
        self.gauges("replica_term", "Rises with each election", each(|it| it.term as f64));
        self.gauges(
            "replica_applied_entries",
            "Entries of the log that it has applied",
            each(|it| it.applied as f64),
        );
        self.gauges("replica_disk_bytes", "The size of its files", each(|it| it.disk_bytes as f64));
        let mended = each(|it| it.mended as f64).map(|(labels, count)| (labels, count as u64));
        self.counters("replica_mended", "Damaged payloads that it has mended from others", mended);
    }

    fn requests(&mut self, Survey { meters, .. }: &Survey<'_>) {
        let registry = &mut self.0;
        registry.register(
            "request_duration_seconds",
            "Operations that succeeded",
            meters.latencies.clone(),
        );
        registry.register("request_failures", "Operations that failed", meters.failures.clone());
        let traffic = meters.traffic();
        for (flow, way, done) in [(Flow::In, "in", "stored"), (Flow::Out, "out", "delivered")] {
            let each = || traffic.iter().map(|(name, it)| (vec![("entity", name.clone())], it));
            let help = format!("Events and messages {done} through this node");
            self.counters(
                &format!("messages_{way}"),
                &help,
                each().map(|(labels, it)| (labels, it.messages[flow as usize])),
            );
            let help = format!("Encoded bytes {done} through this node");
            self.counters(
                &format!("bytes_{way}"),
                &help,
                each().map(|(labels, it)| (labels, it.bytes[flow as usize])),
            );
        }
    }

    fn hubs(&mut self, all: &[HubFigures]) {
        self.gauge("hubs", "Hubs that this node reports on", all.len() as f64);
        let hubs =
            all.iter().k_smallest_by_key(MAX_NAMED, |it| Reverse((it.is_capture_stuck, it.bytes)));
        let hubs = hubs.map(|hub| (vec![("hub", hub.name.to_string())], hub)).collect_vec();
        let each = |figure: fn(&HubFigures) -> Option<f64>| {
            hubs.iter().filter_map(move |(labels, hub)| Some((labels.clone(), figure(hub)?)))
        };
        self.gauges("hub_events", "Retained offsets", each(|it| Some(it.events as f64)));
        self.gauges(
            "hub_bytes",
            "The size of the retained batches",
            each(|it| Some(it.bytes as f64)),
        );
        self.gauges(
            "capture_stuck",
            "Whether writing a file fails",
            each(|it| it.capture_lag.map(|_| flag(it.is_capture_stuck))),
        );
        self.lags(
            "capture",
            hubs.iter()
                .filter_map(|(labels, hub)| Some((labels.clone(), hub.capture_lag?)))
                .collect(),
        );

        let groups = all.iter().flat_map(|hub| hub.groups.iter().map(move |group| (hub, group)));
        let groups = groups.k_smallest_by_key(MAX_NAMED, |(_, group)| Reverse(group.lag.events));
        let groups = groups
            .map(|(hub, it)| {
                (vec![("hub", hub.name.to_string()), ("group", it.name.to_string())], it)
            })
            .collect_vec();
        self.lags("group", groups.iter().map(|(labels, it)| (labels.clone(), it.lag)).collect());
        self.gauges(
            "group_members",
            "Members",
            groups.into_iter().map(|(labels, it)| (labels, it.members as f64)),
        );
    }

    fn lags(&mut self, of: &str, lags: Vec<(Labels, Lag)>) {
        let events = lags.iter().map(|(labels, lag)| (labels.clone(), lag.events as f64));
        self.gauges(&format!("{of}_lag_events"), "Events that it has yet to reach", events);
        let ages = lags.into_iter().map(|(labels, lag)| (labels, lag.time.as_secs_f64()));
        self.gauges(&format!("{of}_lag_seconds"), "The age of the oldest of those", ages);
    }

    fn entities(&mut self, all: &[(Entity, Counts)], now: Timestamp) {
        self.gauge(
            "entities",
            "Queues, topics and subscriptions that this node reports on",
            all.len() as f64,
        );
        let dead = |it: &Counts| it.dead_letters + it.transfer_dead_letters;
        let fullest = all
            .iter()
            .k_smallest_by_key(MAX_NAMED, |(_, it)| Reverse((it.active + dead(it), it.bytes)));
        let labels =
            |it: &Entity| vec![("entity", it.path.to_string()), ("kind", it.kind.to_string())];
        let entities =
            fullest.map(|(entity, counts)| (labels(entity), entity.kind, counts)).collect_vec();
        let all_but = |left_out| {
            entities.iter().filter(move |it| it.1 != left_out).map(|it| (it.0.clone(), it.2))
        };

        let by_state = entities.iter().flat_map(|(labels, _, it)| {
            let states = [
                ("active", it.active),
                ("locked", it.locked),
                ("delayed", it.delayed),
                ("deferred", it.deferred),
                ("scheduled", it.scheduled),
                ("in_transfer", it.in_transfer),
            ];
            states.map(|(state, count)| {
                ([&labels[..], &[("state", state.to_owned())]].concat(), count as f64)
            })
        });
        self.gauges("queue_depth", "Messages by state", by_state);
        let receivable = || all_but(EntityKind::Topic);
        self.gauges(
            "queue_dead_letters",
            "Dead letters of both kinds",
            receivable().map(|(labels, it)| (labels, dead(it) as f64)),
        );
        let age = |it: &Counts| it.oldest.map_or(0.0, |oldest| now.since(oldest).as_secs_f64());
        self.gauges(
            "queue_oldest_message_age_seconds",
            "Scheduled ones and dead letters aside",
            receivable().map(|(labels, it)| (labels, age(it))),
        );
        let is_stuck = |it: &Counts| Some(flag(it.webhook.as_ref()?.state >= WebhookState::Paused));
        self.gauges(
            "webhook_stuck",
            "Whether it is paused, or lacks its endpoint's consent",
            receivable().filter_map(|(labels, it)| Some((labels, is_stuck(it)?))),
        );
        self.gauges(
            "queue_bytes",
            "The size of the stored messages",
            all_but(EntityKind::Subscription).map(|(labels, it)| (labels, it.bytes as f64)),
        );
    }
}

fn flag(is_so: bool) -> f64 {
    u8::from(is_so).into()
}
