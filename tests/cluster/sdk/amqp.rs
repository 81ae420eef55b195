//! AMQP without Azure's SDKs.

use crate::support::*;

#[tokio::test]
async fn proton_sends_settles_and_transacts_while_nodes_die() {
    pytest("test_generic_amqp.py").await.while_nodes_die().pass_on(&three_nodes().await).await;
}

#[tokio::test]
async fn windows_bursts_and_outsized_requests_are_handled() {
    pytest("test_amqp_frames.py").await.pass_on(&one_node().await).await;
}
