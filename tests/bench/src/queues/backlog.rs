//! Receiving from a deep backlog, beside doing so from one of a hundredth of its size.

use anyhow::Result;
use tercet_client::Settings;

use super::stage::Stage;
use crate::figures::{alone, median_row, node_memory};
use crate::servers::Servers;
use crate::table::Row;
use crate::table::Target::AtLeast;

const QUEUE: &str = "backlog";
/// A small backlog is soon received, so one round would say little.
const SMALL_ROUNDS: usize = 5;

pub(super) async fn run(stage: &Stage, count: u64) -> Result<Vec<Row>> {
    let inbox = stage.queue(QUEUE, Settings::default()).await?;
    let receive = async |which, count| {
        let name = format!("backlog received, {which}, messages/s");
        stage.rate(&name, count, stage.receive(&inbox, count)).await
    };
    let (small_count, head_count, mut rounds) = (count.div_ceil(100), count / 10, Vec::new());
    for _ in 0..SMALL_ROUNDS {
        stage.send(QUEUE, small_count).await?;
        rounds.push(receive("small", small_count).await?);
    }
    let small = median_row(rounds);

    let sent = stage.rate("backlog sent, messages/s", count, stage.send(QUEUE, count)).await?;
    let head = receive("first tenth", head_count).await?;
    let rest = receive("the rest", count - head_count).await?;
    stage.require_all_back(QUEUE).await?;

    let [small_rate, head_rate, rest_rate] =
        [&small, &head, &rest].map(|row| row.tercet.expect("a rate"));
    let percent = 100.0 * head_rate.min(rest_rate) / small_rate;
    let kept =
        alone("backlog received, slower of these as % of small", percent, Some(AtLeast(50.0)));
    let memory = node_memory("backlog", stage.cluster.peak_memory_bytes()?);
    Ok(vec![sent, small, head, rest, kept, memory])
}
