//! Other work while a hub is written at full speed. The nodes' CPU time cannot be split between
//! the two, so these rows have none.

use std::cell::Cell;
use std::time::Instant;

use anyhow::Result;
use tercet_workloads::ingest;
use tokio::time::sleep;

use super::hubs::{Load, consume, grpc_writers, store_backlog};
use super::stage::{BODY_BYTES, Kind, MEASURED, Stage, WARM_UP};
use crate::figures::alone;
use crate::table::Row;

pub(super) async fn replay_during_ingest(stage: &Stage<'_>) -> Result<Vec<Row>> {
    let backlog = store_backlog(stage, Load::USUAL).await?;
    let mut writers = grpc_writers(stage, Load::USUAL).await?;
    let (written, read) = tokio::try_join!(
        ingest(&mut writers, BODY_BYTES, MEASURED),
        consume(stage.client(), stage.name, Load::USUAL, backlog, MEASURED),
    )?;
    stage.require_stored(Kind::Hub, backlog + written.messages).await?;
    eprintln!("{}: read {read}; written {written}", stage.name);
    Ok(vec![
        alone(&format!("{} read, messages/s", stage.name), read.messages_per_second, None),
        alone(&format!("{} written, messages/s", stage.name), written.messages_per_second, None),
    ])
}

pub(super) async fn catch_up_during_ingest(stage: &Stage<'_>) -> Result<Vec<Row>> {
    stage.create(Kind::Hub).await?;
    let mut writers = grpc_writers(stage, Load::USUAL).await?;
    let (nodes, has_caught_up) = (stage.cluster.nodes(), Cell::new(false));
    let write = async {
        let mut events = 0_u64;
        while !has_caught_up.get() {
            events += ingest(&mut writers, BODY_BYTES, MEASURED).await?.messages;
        }
        anyhow::Ok(events)
    };
    let restart = async {
        sleep(WARM_UP).await;
        nodes.node(1).kill();
        sleep(MEASURED).await;
        let restarted = Instant::now();
        nodes.restart_all().await;
        has_caught_up.set(true);
        anyhow::Ok(restarted.elapsed().as_secs_f64())
    };
    let (events, seconds) = tokio::try_join!(write, restart)?;
    stage.require_stored(Kind::Hub, events).await?;
    eprintln!("{}: {seconds:.2} s, with {events} events written in all", stage.name);
    Ok(vec![Row { decimals: 2, ..alone(&format!("{}, s", stage.name), seconds, None) }])
}
