//! AMQP without Azure's SDKs.

use crate::support::*;

#[tokio::test]
async fn proton_sends_settles_and_transacts() {
    pytest("test_generic_amqp.py").await.pass_on(&one_node().await).await;
}
