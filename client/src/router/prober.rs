//! Keeps the view fresh. Each node is probed by itself, so a silent one holds up no news.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tercet_proto::v1::Topology;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::clock::Clock;
use super::view::{News, View};
use crate::link::Link;

const TIMEOUT: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(500);
/// When a node fails or changes its mind, an election is likely under way.
const HURRIED_INTERVAL: Duration = Duration::from_millis(50);
const HURRY_FOR: Duration = Duration::from_secs(1);

pub(super) async fn run(view: watch::Sender<View>, clock: Arc<Clock>) {
    let mut probes = FuturesUnordered::new();
    let mut unanswered = BTreeSet::new();
    let (mut last_round, mut hurry_until) = (Instant::now(), Instant::now());
    loop {
        let interval = if last_round < hurry_until { HURRIED_INTERVAL } else { INTERVAL };
        tokio::select! {
            biased;
            Some((link, answer)) = probes.next() => {
                unanswered.remove(Link::address(&link));
                view.send_if_modified(|view| {
                    let news = view.learn(link.address(), answer);
                    if news == News::Upheaval {
                        hurry_until = Instant::now() + HURRY_FOR;
                    }
                    news != News::None
                });
            }
            () = sleep_until(last_round + interval) => {
                last_round = Instant::now();
                // Also wakes the streams that wait to return from a detour.
                view.send_modify(|view| {
                    let idle = view.links().filter(|it| unanswered.insert(it.address().to_owned()));
                    probes.extend(idle.map(|link| probe(link.clone(), &clock)));
                });
            }
        }
    }
}

fn probe(link: Link, clock: &Clock) -> BoxFuture<'_, (Link, Option<Topology>)> {
    async move {
        let answer = clock.set_by(link.probe(TIMEOUT)).await;
        (link, answer.ok())
    }
    .boxed()
}
