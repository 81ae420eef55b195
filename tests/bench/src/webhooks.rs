//! Pushes a backlog of events of 1 KB to an endpoint on loopback that answers at once.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use axum::Router;
use bytes::Bytes;
use futures::StreamExt;
use tercet_client::{EventSchema, Field, Message, Rule, Settings, Status, Webhook};
use tercet_gate::{Gate, PlainText, Rules, serve_http};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::figures::{alone, median_row};
use crate::harness::Harness;
use crate::run::within;
use crate::servers::Servers;
use crate::table::Row;

/// Events in each request, and in all.
const CASES: [(u32, u64); 2] = [(1, 100_000), (100, 1_000_000)];
const DATA_BYTES: usize = 900;
const TOPIC: &str = "bench";
const MAX_CONNECTIONS: usize = 1000;

pub(crate) async fn measure(harness: &Harness) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (batch, count) in CASES {
        let (count, mut runs) =
            (count * u64::from(harness.options.queue_percent) / 100, Vec::new());
        for _ in 0..harness.options.runs.get() {
            let rate = within(Duration::ZERO, rate(harness, batch, count)).await?;
            eprintln!("webhooks, {batch} a request: {rate:.0} events/s");
            runs.push(alone(&format!("webhook, {batch} a request, events/s"), rate, None));
        }
        rows.push(median_row(runs));
    }
    Ok(rows)
}

async fn rate(harness: &Harness, max_events: u32, count: u64) -> Result<f64> {
    let (cluster, listener) = (harness.tercet().await?, TcpListener::bind("127.0.0.1:0").await?);
    let (client, url) = (cluster.client(), format!("http://{}", listener.local_addr()?));
    let (counter, mut arrived) = watch::channel(0);
    let measurement = async {
        cluster.settle().await;
        let schema = EventSchema::CloudEvents;
        let webhook = Webhook { schema, max_events, max_bytes: 128 << 10, ..Webhook::new(url) };
        let held = Settings {
            webhook: Some(webhook.into()),
            status: Status::ReceiveDisabled,
            ..Settings::default()
        };
        client.create_topic(TOPIC, Settings::default()).await?;
        let subscription = client.create_subscription(TOPIC, "hook", held, Rule::default()).await?;
        let (sender, data) = (client.buffered_sender(TOPIC).await?, "x".repeat(DATA_BYTES));
        for id in 0..count {
            let event = format!(
                r#"{{"specversion":"1.0","id":"{id}","source":"/bench","type":"t","data":"{data}"}}"#
            );
            sender
                .send(&Message::new(event).with(Field::ContentType, "application/cloudevents+json"))
                .await?;
        }
        sender.flush().await?;

        let started = Instant::now();
        client.update_entity(&subscription, |it| it.status = Status::Active).await?;
        arrived.wait_for(|&arrived| arrived >= count).await?;
        Ok(count as f64 / started.elapsed().as_secs_f64())
    };
    tokio::select! {
        rate = measurement => rate,
        () = serve(listener, counter) => bail!("the endpoint has stopped"),
    }
}

/// Consents, and counts the events.
async fn serve(listener: TcpListener, counter: watch::Sender<u64>) {
    let router = Router::new().fallback(async move |body: Bytes| {
        let events = memchr::memmem::find_iter(&body, b"specversion").count();
        counter.send_modify(|count| *count += events as u64);
        [("webhook-allowed-origin", "*")]
    });
    let gate = Gate::new(Rules::new(PlainText::Loopback, MAX_CONNECTIONS), None);
    let served = gate.connections(vec![listener]).for_each_concurrent(None, |connection| {
        connection.origin.note_authenticated();
        serve_http(connection, router.clone())
    });
    served.await;
}
