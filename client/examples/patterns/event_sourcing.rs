//! A hub is the record of all that has happened. A read model is made from it, and can be brought
//! up to date or made anew at any time.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use tercet_client::{
    Client, ConsumeOptions, Event, HubSettings, MaxAge, Offset, PartitionId, Received,
};

const HUB: &str = "example-ledger";

/// Kept together with how far it has read, as one row of a database would be, so that no event
/// counts twice.
#[derive(Default)]
struct Balances {
    by_account: BTreeMap<String, i64>,
    next_offsets: BTreeMap<PartitionId, Offset>,
}

impl Balances {
    async fn catch_up(&mut self, client: &Client) -> Result<()> {
        let offsets = self.next_offsets.clone();
        let options = ConsumeOptions { offsets, stop_at_end: true, ..ConsumeOptions::default() };
        let mut entries = client.consumer(HUB, options).await?;
        while let Some(received) = entries.try_next().await? {
            let Received::Data(entry) = received else { bail!("the ledger has a gap") };
            let account = entry.event.key().context("an entry has no account")?;
            let amount: i64 = str::from_utf8(entry.event.body())?.parse()?;
            *self.by_account.entry(account.to_owned()).or_default() += amount;
            self.next_offsets.insert(entry.partition, entry.offset + 1);
        }
        Ok(())
    }
}

pub(crate) async fn run(client: &Client) -> Result<String> {
    let settings = HubSettings { max_age: Some(MaxAge::UNLIMITED), ..HubSettings::default() };
    client.create_hub(HUB, settings).await?;

    let mut current = Balances::default();
    record(client, &[("cash", 100), ("savings", 500), ("cash", -30)]).await?;
    current.catch_up(client).await?;
    record(client, &[("savings", -200), ("cash", 200)]).await?;
    current.catch_up(client).await?;

    let mut rebuilt = Balances::default();
    rebuilt.catch_up(client).await?;

    client.delete_hub(HUB).await?;
    Ok(format!("kept up: {:?}\nrebuilt: {:?}", current.by_account, rebuilt.by_account))
}

/// The key keeps an account's entries in order.
async fn record(client: &Client, entries: &[(&str, i64)]) -> Result<()> {
    let producer = client.buffered_producer(HUB).await?;
    for &(account, amount) in entries {
        producer.send(&Event::new(amount.to_string()).with_key(account)).await?;
    }
    Ok(producer.flush().await?)
}
