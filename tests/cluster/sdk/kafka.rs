//! Kafka's clients: librdkafka, aiokafka and KafkaJS.

use futures::future::join_all;

use crate::support::*;

#[tokio::test]
async fn records_are_produced_and_fetched_and_cross_protocols() {
    pytest("test_kafka_events.py").await.pass_on(&three_nodes().await).await;
}

#[tokio::test]
async fn amqp_port_mappings_and_growing_topics_work() {
    let cluster = &one_node().await;
    let files = ["test_kafka_amqp.py", "test_kafka_growth.py", "test_kafka_mapped.py"];
    join_all(files.map(async |file| pytest(file).await.pass_on(cluster).await)).await;
}

#[tokio::test]
async fn groups_share_partitions_and_keep_offsets() {
    pytest("test_kafka_groups.py").await.pass_on(&three_nodes().await).await;
}

#[tokio::test]
async fn a_group_and_a_producer_outlive_a_node() {
    pytest("test_kafka_failover.py").await.pass_on(&three_nodes().await).await;
}

#[tokio::test]
async fn topics_are_administered() {
    pytest("test_kafka_admin.py").await.pass_on(&three_nodes().await).await;
}

#[tokio::test]
async fn each_operation_takes_its_right() {
    pytest("test_kafka_access.py").await.pass_on(&three_nodes().await).await;
}

#[tokio::test]
async fn bad_requests_are_refused_and_retries_are_exact() {
    pytest("test_kafka_wire.py").await.pass_on(&three_nodes().await).await;
}

#[tokio::test]
async fn kafkajs_works() {
    node_test("kafka.test.js").await.pass_on(&three_nodes().await).await;
}
