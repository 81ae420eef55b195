//! The workload of the fault tests, against real processes.

use std::time::Duration;

use tercet_client::{Client, ClientOptions};
use tercet_faults::{CaptureFolder, Options, RETRY_DEADLINES, Workload, check};

use crate::support::*;

#[tokio::test]
async fn every_promise_is_kept_while_all_nodes_are_killed() {
    let cluster = three_nodes().await;
    let (connection, mut clients) = (cluster.connection_string().parse().unwrap(), Vec::new());
    for retry_deadline in RETRY_DEADLINES {
        let options = ClientOptions { retry_deadline };
        clients.push(Client::connect_with(&connection, options).await.unwrap());
    }
    let capture = Some(CaptureFolder { target: "a".into(), path: cluster.dir().join("capture/a") });
    let workload = Workload::start(&clients, Options { capture, ..Options::default() }).await;
    let workload = workload.unwrap();
    workload.expect_progress(Duration::from_secs(8)).await;
    cluster.kill_all();
    cluster.restart_all().await;
    workload.expect_progress(Duration::from_secs(8)).await;
    let history = workload.finish().await;
    println!("{}", history.summary());
    assert_eq!(check(&history), []);
}
