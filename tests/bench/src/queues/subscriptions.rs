//! Topics with many subscriptions: each with a share of the messages, or each with all.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use tercet_client::{Correlation, Field, Filter, Listing, Rule, Settings};

use super::stage::{self, BODY_BYTES, Stage};
use crate::figures::{alone, node_memory};
use crate::servers::Servers;
use crate::table::Row;
use crate::table::Target::AtMost;

const CORRELATED: u64 = 1000;
const FANNED_OUT: u64 = 2000;
/// How many subscriptions are being created, or received from, at any time.
const AT_ONCE: usize = 16;

/// Every subscription is counted, and the last is read.
pub(super) async fn fan_out(stage: &Stage, count: u64) -> Result<Vec<Row>> {
    const TOPIC: &str = "fan-out";
    let creation = create(stage, TOPIC, FANNED_OUT, |_| Filter::All);
    let created = stage.rate("fan-out subscriptions created/s", FANNED_OUT, creation).await?;
    let disk_before = stage.cluster.disk_bytes()?;
    let sent = stage.rate("fan-out sent, messages/s", count, stage.send(TOPIC, count)).await?;
    let growth = stage.cluster.disk_bytes()?.saturating_sub(disk_before);

    let listing = stage.client().entities_with_counts(Listing::Subscriptions(TOPIC.into()));
    let copies: Vec<_> = listing.map_ok(|(_, counts)| counts.active).try_collect().await?;
    ensure!(copies == [count; FANNED_OUT as usize], "a subscription lacks some of the messages");
    let last = (FANNED_OUT - 1).to_string();
    stage.receive(&stage.client().inbox((TOPIC, last.as_str())).await?, count).await?;

    let stored_bodies = growth as f64 / (count * BODY_BYTES as u64) as f64;
    let disk = alone("fan-out disk per byte sent", stored_bodies, Some(AtMost(2.0)));
    let memory = node_memory(TOPIC, stage.cluster.peak_memory_bytes()?);
    Ok(vec![created, sent, Row { decimals: 2, ..disk }, memory])
}

/// No two neighbours go to the same subscription.
pub(super) async fn correlate(stage: &Stage, count: u64) -> Result<Vec<Row>> {
    const TOPIC: &str = "correlation";
    let count = count.next_multiple_of(CORRELATED);
    let filter = |id: u64| {
        let fields = [(Field::CorrelationId, id.to_string())].into();
        Filter::Correlation(Correlation { fields, ..Correlation::default() })
    };
    create(stage, TOPIC, CORRELATED, filter).await?;
    let sending = stage.send_with(TOPIC, count, |message, place| {
        message.with(Field::CorrelationId, (place % CORRELATED).to_string())
    });
    let sent = stage.rate("correlation sent, messages/s", count, sending).await?;

    let receiving = for_each(CORRELATED, async |id| {
        let id = id.to_string();
        let inbox = stage.client().inbox((TOPIC, id.as_str())).await?;
        stage::receive(&inbox, count / CORRELATED, |received| {
            let meant_for = received.message.field(Field::CorrelationId);
            ensure!(meant_for == Some(&id), "subscription {id} has a message for {meant_for:?}");
            stage.complete(received)
        })
        .await
    });
    let received = stage.rate("correlation received, messages/s", count, receiving).await?;
    stage.require_all_back(TOPIC).await?;
    Ok(vec![sent, received, node_memory(TOPIC, stage.cluster.peak_memory_bytes()?)])
}

/// Creates a topic whose subscriptions are named by their numbers.
async fn create(
    stage: &Stage,
    topic: &str,
    subscriptions: u64,
    filter: impl Fn(u64) -> Filter,
) -> Result<()> {
    let client = stage.client();
    client.create_topic(topic, Settings::default()).await?;
    for_each(subscriptions, async |id| {
        let rule = Rule { filter: filter(id), ..Rule::default() };
        client.create_subscription(topic, &id.to_string(), Settings::default(), rule).await?;
        Ok(())
    })
    .await
}

async fn for_each(subscriptions: u64, work: impl AsyncFn(u64) -> Result<()>) -> Result<()> {
    stream::iter(0..subscriptions).map(|id| work(id)).buffer_unordered(AT_ONCE).try_collect().await
}
