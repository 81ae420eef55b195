//! Puts, gets and deletes messages of 1 KB, a request each, on Tercet and on Azurite.

use std::net::SocketAddr;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;
use hmac::{Hmac, KeyInit, Mac};
use itertools::Itertools;
use reqwest::{Client, Method, Url};
use sha2::Sha256;
use tempfile::TempDir;
use tercet_model::ROOT_ACCOUNT;

use crate::figures::median;
use crate::harness::Harness;
use crate::options::Contender;
use crate::peer::{Process, free_addresses, retry};
use crate::run::{Schedule, within};
use crate::servers::Servers;
use crate::table::Row;
use crate::table::Target::RatioAtLeast;

const AZURITE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/azurite");
/// Both are built into Azurite.
const AZURITE_ACCOUNT: &str = "devstoreaccount1";
const AZURITE_KEY: &str =
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";
const WORKERS: usize = 96;
const TEXT_BYTES: usize = 1000;
/// Those of the account's signature, in the order in which they are signed.
const TERMS: [(&str, &str); 8] = [
    ("sp", "rwdlacup"),
    ("ss", "q"),
    ("srt", "sco"),
    ("st", ""),
    ("se", "2099-01-01T00:00:00Z"),
    ("sip", ""),
    ("spr", ""),
    ("sv", "2019-12-12"),
];

pub(crate) async fn measure(harness: &Harness) -> Result<Vec<Row>> {
    let (mut tercet, mut azurite) = (Vec::new(), Vec::new());
    for contender in harness.turns() {
        let (rates, rate) = match contender {
            Contender::Tercet => (&mut tercet, of_tercet(harness).await?),
            Contender::Azurite => (&mut azurite, of_azurite(harness).await?),
            _ => continue,
        };
        eprintln!("storage-queue, {contender}: {rate:.0} messages/s");
        rates.push(rate);
    }
    Ok(vec![Row {
        name: "Storage Queue put, get and delete, messages/s".into(),
        tercet: median(tercet),
        peer: median(azurite).map(|rate| (Contender::Azurite, rate)),
        target: Some(RatioAtLeast(5.0)),
        ..Row::default()
    }])
}

/// The workers are spread over the nodes, as by a load balancer.
async fn of_tercet(harness: &Harness) -> Result<f64> {
    let cluster = harness.tercet().await?;
    cluster.settle().await;
    let key = cluster.nodes().key().secret().expose();
    let connect = |node: &tercet_tests::Node| {
        let address =
            node.listing()["queue"].as_str().context("a node has no queue port")?.parse()?;
        Queue::at(address, ROOT_ACCOUNT, key)
    };
    let queues: Vec<_> = cluster.nodes().nodes().iter().map(connect).try_collect()?;
    rate(&queues, harness.schedule()).await
}

async fn of_azurite(harness: &Harness) -> Result<f64> {
    let (address, folder) = (free_addresses(1)?[0], TempDir::new_in(&harness.data_dir)?);
    let _server =
        Process::spawn(Command::new(AZURITE).arg(address.port().to_string()).arg(folder.path()))?;
    rate(&[Queue::at(address, AZURITE_ACCOUNT, AZURITE_KEY)?], harness.schedule()).await
}

async fn rate(queues: &[Queue], Schedule { warm_up, measured }: Schedule) -> Result<f64> {
    let create = async || queues[0].call(Method::PUT, "", String::new()).await;
    retry(Duration::from_secs(10), create).await.context("cannot create the queue")?;
    let run = async |time| {
        let started = Instant::now();
        let workers = queues.iter().cycle().take(WORKERS).map(|queue| queue.work(started + time));
        let count: u64 = within(time, try_join_all(workers)).await?.into_iter().sum();
        anyhow::Ok(count as f64 / started.elapsed().as_secs_f64())
    };
    run(warm_up).await?;
    run(measured).await
}

struct Queue {
    client: Client,
    url: String,
    signature: String,
}

impl Queue {
    fn at(address: SocketAddr, account: &str, key: &str) -> Result<Self> {
        let signed = format!("{account}\n{}\n", TERMS.map(|it| it.1).join("\n"));
        let mac =
            Hmac::<Sha256>::new_from_slice(&BASE64_STANDARD.decode(key)?)?.chain_update(signed);
        let signature = BASE64_STANDARD.encode(mac.finalize().into_bytes());
        let url = format!("http://{address}/{account}/bench");
        let terms = TERMS.into_iter().filter(|it| !it.1.is_empty()).chain([("sig", &*signature)]);
        let signature = Url::parse_with_params(&url, terms)?.query().unwrap_or_default().to_owned();
        tercet_tls::install_provider();
        Ok(Self { client: Client::builder().no_proxy().build()?, url, signature })
    }

    /// Returns how many messages it has deleted.
    async fn work(&self, until: Instant) -> Result<u64> {
        let (text, mut count) = ("x".repeat(TEXT_BYTES), 0);
        let message = format!("<QueueMessage><MessageText>{text}</MessageText></QueueMessage>");
        while Instant::now() < until {
            self.call(Method::POST, "/messages", message.clone()).await?;
            let got = self.call(Method::GET, "/messages", String::new()).await?;
            // Another worker may have been given this one's turn.
            let Some(id) = element(&got, "MessageId") else { continue };
            ensure!(element(&got, "MessageText") == Some(&text), "a message has changed");
            let receipt = element(&got, "PopReceipt").context("a message has no receipt")?;
            let receipt = receipt.replace('+', "%2B");
            self.call(
                Method::DELETE,
                &format!("/messages/{id}?popreceipt={receipt}"),
                String::new(),
            )
            .await?;
            count += 1;
        }
        Ok(count)
    }

    async fn call(&self, method: Method, rest: &str, body: String) -> Result<String> {
        let (Self { client, url, signature }, joint) =
            (self, if rest.contains('?') { '&' } else { '?' });
        let request = client.request(method, format!("{url}{rest}{joint}{signature}"));
        let response = request.header("content-type", "application/xml").body(body).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "the answer was {status}: {text}");
        Ok(text)
    }
}

fn element<'a>(document: &'a str, name: &str) -> Option<&'a str> {
    Some(document.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}
