//! The cluster writes a stream to Parquet files, which DuckDB queries where they lie.

use std::time::Duration;

use anyhow::{Result, bail};
use tercet_client::{Capture, CaptureFormat, CaptureWindow, Client, Event, HubSettings};
use tokio::time::sleep;

const HUB: &str = "example-readings";

/// For the folder in which `tercet dev` runs.
const QUERY: &str = "\
SELECT key AS sensor, count(*) AS readings, max((decode(body)::JSON).celsius::INT) AS hottest
FROM '.tercet/capture/readings/**/*.parquet' GROUP BY sensor ORDER BY sensor;";

pub(crate) async fn run(client: &Client) -> Result<String> {
    let window = CaptureWindow { interval: Duration::from_secs(1), ..CaptureWindow::default() };
    let capture = Capture { format: CaptureFormat::Parquet, window, ..Capture::new("readings") };
    client
        .create_hub(HUB, HubSettings { capture: Some(capture), ..HubSettings::default() })
        .await?;

    let producer = client.buffered_producer(HUB).await?;
    for minute in 0..1000 {
        for (sensor, coldest) in [("cellar", 8), ("roof", 20)] {
            let reading = format!(r#"{{"celsius": {}}}"#, coldest + minute % 7);
            producer.send(&Event::new(reading).with_key(sensor)).await?;
        }
    }
    producer.flush().await?;

    while !is_captured(client).await? {
        sleep(Duration::from_millis(200)).await;
    }
    // The files stay.
    client.delete_hub(HUB).await?;
    Ok(QUERY.to_owned())
}

async fn is_captured(client: &Client) -> Result<bool> {
    let mut events_left = 0;
    for progress in client.partitions(HUB).await?.into_iter().filter_map(|it| it.capture) {
        if let Some(fault) = progress.fault {
            bail!("capture has failed: {fault}");
        }
        events_left += progress.lag.events;
    }
    Ok(events_left == 0)
}
