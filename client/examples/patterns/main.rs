//! Messaging patterns, one in each file. `docs/patterns.md` explains them.
//!
//! Each creates what it needs, runs for a few seconds, deletes it again and says what happened.

mod capture;
mod competing_consumers;
mod event_sourcing;
mod load_levelling;
mod priorities;
mod request_reply;

use std::env;

use anyhow::{Context, Result, bail};
use tercet_client::Client;

#[tokio::main]
async fn main() -> Result<()> {
    let connection = env::var("TERCET_CONNECTION")
        .context("set TERCET_CONNECTION to the connection string that `make run` printed")?;
    let client = Client::connect(&connection).await?;
    let report = match env::args().nth(1).unwrap_or_default().as_str() {
        "competing-consumers" => competing_consumers::run(&client).await?,
        "load-levelling" => load_levelling::run(&client).await?,
        "priorities" => priorities::run(&client).await?,
        "request-reply" => request_reply::run(&client).await?,
        "event-sourcing" => event_sourcing::run(&client).await?,
        "capture" => capture::run(&client).await?,
        _ => bail!(
            "name a pattern: competing-consumers, load-levelling, priorities, request-reply, \
             event-sourcing or capture"
        ),
    };
    println!("{report}");
    Ok(())
}
