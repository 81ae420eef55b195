//! Many callers, each of which sends one body when its last is acknowledged.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::{RequestBuilder, StatusCode};
use tercet_client::{Client, Event, EventBatch, Producer};
use tercet_tests::{Node, Token};
use tercet_workloads::{Meter, Report};

use super::stage::{BODY_BYTES, Kind, Stage};
use crate::run::Sample;

const CLIENTS: usize = 1000;
const CONNECTED_AT_ONCE: usize = 32;
const HTTP_CALLERS: usize = 64;

trait Caller {
    async fn send_one(&self, body: Bytes) -> Result<()>;
}

impl Caller for Producer {
    async fn send_one(&self, body: Bytes) -> Result<()> {
        let mut batch = EventBatch::new();
        batch.try_add(&Event::new(body))?;
        self.send(batch).await?.await?;
        Ok(())
    }
}

impl Caller for RequestBuilder {
    async fn send_one(&self, body: Bytes) -> Result<()> {
        let request = self.try_clone().context("the request cannot be repeated")?;
        let response = request.body(body).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status == StatusCode::CREATED, "the answer was {status}: {text}");
        Ok(())
    }
}

pub(super) async fn from_many_clients(stage: &Stage<'_>) -> Result<Sample> {
    stage.create(Kind::Hub).await?;
    let connection = stage.cluster.nodes().connection_string();
    let connecting = stream::iter(0..CLIENTS).map(|_| connect(&connection, stage.name));
    let producers: Vec<_> = connecting.buffer_unordered(CONNECTED_AT_ONCE).try_collect().await?;
    stage.sample_sends(Kind::Hub, async |time| send_from_all(&producers, time).await).await
}

/// The callers are spread over the nodes, as by a load balancer.
pub(super) async fn over_rest(stage: &Stage<'_>, kind: Kind) -> Result<Sample> {
    stage.create(kind).await?;
    tercet_tls::install_provider();
    let (http, nodes) = (reqwest::Client::builder().no_proxy().build()?, stage.cluster.nodes());
    let token = Token::signed(nodes.key(), "").0.context("no token was signed")?;
    let request = |node: &Node| {
        let url = format!("http://{}/{}/messages", node.address(), stage.name);
        http.post(url).header("authorization", token.as_str())
    };
    let requests: Vec<_> = nodes.nodes().iter().cycle().take(HTTP_CALLERS).map(request).collect();
    stage.sample_sends(kind, async |time| send_from_all(&requests, time).await).await
}

async fn connect(connection: &str, hub: &str) -> Result<Producer> {
    let client = Client::connect(connection).await?;
    Ok(client.producer(hub).await?)
}

async fn send_from_all<C: Caller>(callers: &[C], duration: Duration) -> Result<Report> {
    let meter = Meter::start(BODY_BYTES);
    try_join_all(callers.iter().map(|caller| keep_sending(caller, &meter, duration))).await?;
    Ok(meter.finish())
}

async fn keep_sending(caller: &impl Caller, meter: &Meter, duration: Duration) -> Result<()> {
    let mut body = vec![0_u8; BODY_BYTES];
    rand::fill(&mut body[..]);
    let body = Bytes::from(body);
    while meter.elapsed() < duration {
        let began = Instant::now();
        caller.send_one(body.clone()).await?;
        meter.record(began, 1);
    }
    Ok(())
}
