//! The examples of `docs/patterns.md` do what it says.

#[path = "../../client/examples/patterns/capture.rs"]
mod capture;
#[path = "../../client/examples/patterns/competing_consumers.rs"]
mod competing_consumers;
#[path = "../../client/examples/patterns/event_sourcing.rs"]
mod event_sourcing;
#[path = "../../client/examples/patterns/load_levelling.rs"]
mod load_levelling;
#[path = "../../client/examples/patterns/priorities.rs"]
mod priorities;
#[path = "../../client/examples/patterns/request_reply.rs"]
mod request_reply;

use tercet_client::Client;

use crate::support::*;

#[tokio::test]
async fn each_pattern_ends_as_the_manual_says() {
    let cluster = one_node().await;
    let client = &Client::connect(&cluster.connection_string()).await.unwrap();
    let reports = tokio::try_join!(
        competing_consumers::run(client),
        load_levelling::run(client),
        priorities::run(client),
        request_reply::run(client),
        event_sourcing::run(client),
        capture::run(client),
    );
    let reports = <[String; 6]>::from(reports.unwrap());

    let query = reports[5].replace(".tercet", cluster.dir().to_str().unwrap());
    let rows = python("tests.python.query").succeeds_on(&query).await;
    assert_eq!(rows, "cellar 1000 14\nroof 1000 26\n");
    for report in reports {
        assert_mentions(include_str!("../../docs/patterns.md"), &format!("```text\n{report}\n```"));
    }
}
