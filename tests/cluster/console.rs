//! The web console. The tests themselves are in `tests/js`.

use crate::support::*;

#[tokio::test]
async fn its_calls_keep_to_rights_and_limits() {
    node_test("console-calls.test.js").await.pass_on(&one_node().await).await;
}

#[tokio::test]
async fn people_use_it_in_a_browser() {
    node_test("console.test.js").await.pass_on(&one_node().await).await;
}

#[tokio::test]
async fn it_shows_the_traffic_of_other_nodes_and_the_loss_of_zones() {
    node_test("console-zones.test.js").await.pass_on(&three_nodes().await).await;
}
