//! Shows the log of every process with simulated time, and counts what the nodes report.

use std::fmt;

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

use crate::network::Host;
use crate::world::running_host;
use crate::{os, report};

pub(crate) fn install(shown: Targets) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_timer(TimeAndHost)
        .with_ansi(false)
        .with_target(false);
    let counted = Targets::new().with_target("tercet", Level::INFO);
    let (lines, tally) = (lines.with_filter(shown), Tally.with_filter(counted));
    tracing_subscriber::registry().with(lines).with(tally).init();
}

struct TimeAndHost;

impl FormatTime for TimeAndHost {
    fn format_time(&self, out: &mut Writer<'_>) -> fmt::Result {
        write!(out, "{:7.3} ", os::elapsed().as_secs_f64())?;
        match running_host() {
            Some(Host::Node(node)) => write!(out, "node {node} "),
            Some(Host::Clients) => write!(out, "clients"),
            None => write!(out, "-------"),
        }
    }
}

/// Counts messages, which shows how often a run reached elections, snapshots and repairs.
struct Tally;

impl<S: Subscriber> tracing_subscriber::Layer<S> for Tally {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if let Some(Host::Node(_)) = running_host() {
            event.record(&mut Self);
        }
    }
}

impl Visit for Tally {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == "message" {
            report::count("logged by nodes", &format!("{value:?}"), 1);
        }
    }
}
