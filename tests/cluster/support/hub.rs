//! One hub, as seen through one node.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use tercet_model::{MaxAge, MaxBytes, Position, Result, ShardId, shard_of};
use tercet_proto::v1::{self, *};
use tercet_tests::{Cluster, HubsRpc, Node, wait_for};

use super::{Api, LARGE, Reader, SMALL, assert_numbers, numbered};

#[derive(Clone)]
pub(crate) struct TestHub {
    pub api: Api,
    pub settings: v1::Hub,
}

pub(crate) fn new_hub(name: &str, partitions: u32) -> CreateHubRequest {
    CreateHubRequest {
        name: name.into(),
        partition_count: Some(partitions),
        request_id: Some(rand::random()),
        ..Default::default()
    }
}

pub(crate) fn max_age(seconds: u64) -> Option<TimeRetention> {
    Some(MaxAge::new(Duration::from_secs(seconds)).unwrap().into())
}

pub(crate) fn max_bytes(bytes: usize) -> Option<SizeRetention> {
    Some(MaxBytes::new(bytes as u64).unwrap().into())
}

impl TestHub {
    /// Creates a hub through node 1.
    pub(crate) async fn create(cluster: &Cluster, name: &str, partitions: u32) -> Self {
        Self::create_as(cluster, new_hub(name, partitions)).await
    }

    pub(crate) async fn create_as(cluster: &Cluster, request: CreateHubRequest) -> Self {
        let api = Api::of(cluster.node(1));
        Self { settings: api.call(HubsRpc::create_hub, request).await.unwrap(), api }
    }

    /// The same hub through `node`, over a new connection.
    pub(crate) fn via(&self, node: &Node) -> Self {
        Self { api: Api::of(node), settings: self.settings.clone() }
    }

    pub(crate) fn name(&self) -> String {
        self.settings.name.clone()
    }

    pub(crate) async fn leader<'a>(&self, cluster: &'a Cluster, partition: u32) -> &'a Node {
        let shards: Vec<_> = self.settings.shards.iter().copied().map(ShardId).collect();
        cluster.leader_of(shard_of(&shards, partition).0).await
    }

    pub(crate) async fn follower<'a>(&self, cluster: &'a Cluster, partition: u32) -> &'a Node {
        cluster.others(self.leader(cluster, partition).await)[0]
    }

    pub(crate) async fn update(&self, change: UpdateHubRequest) -> Result<v1::Hub> {
        self.api.call(HubsRpc::update_hub, UpdateHubRequest { name: self.name(), ..change }).await
    }

    pub(crate) async fn delete(&self) {
        let request = DeleteHubRequest { name: self.name(), hub_id: None };
        self.api.call(HubsRpc::delete_hub, request).await.unwrap();
    }

    pub(crate) async fn partitions(&self) -> Vec<Partition> {
        let request = ListPartitionsRequest { hub: self.name() };
        self.api.call(HubsRpc::list_partitions, request).await.unwrap().partitions
    }

    /// Waits until retention has brought partition 0 to a state that meets `condition`.
    pub(crate) async fn wait_for_retention(
        &self,
        condition: impl Fn(&Partition) -> bool,
    ) -> Partition {
        wait_for("retention", async || Some(self.partitions().await.remove(0)).filter(&condition))
            .await
    }

    /// A request that names neither a partition nor a producer.
    pub(crate) fn unrouted(&self, batch: Bytes) -> ProduceRequest {
        ProduceRequest { hub: self.name(), batch, ..Default::default() }
    }

    /// A request that is safe to repeat.
    pub(crate) fn routed(&self, partition: u32, batch: Bytes) -> ProduceRequest {
        let producer = Some(ProducerSequence { id: rand::random(), sequence: 1, previous: None });
        ProduceRequest { partition: Some(partition), producer, ..self.unrouted(batch) }
    }

    pub(crate) async fn send(&self, request: ProduceRequest) -> Result<ProduceResponse> {
        self.api.call(HubsRpc::produce, request).await
    }

    /// Stores one batch of small events.
    pub(crate) async fn produce(&self, partition: u32, numbers: Range<u64>) -> ProduceResponse {
        self.send(self.routed(partition, numbered(numbers, SMALL))).await.unwrap()
    }

    /// Stores large events, a megabyte at a time.
    pub(crate) async fn produce_large(&self, partition: u32, numbers: Range<u64>) {
        for batch in Vec::from_iter(numbers).chunks(4) {
            self.send(self.routed(partition, numbered(batch.to_vec(), LARGE))).await.unwrap();
        }
    }

    /// A request for every partition, from `start` to the present end.
    pub(crate) fn starting_at(&self, start: Position) -> ConsumeRequest {
        let start = Some(start.into());
        ConsumeRequest { hub: self.name(), start, stop_at_end: true, ..Default::default() }
    }

    pub(crate) async fn open(&self, request: ConsumeRequest) -> Result<Reader> {
        let stream = self.api.call(HubsRpc::consume, request.clone()).await?;
        let listed = request.partitions.len();
        let all = self.settings.partition_count as usize;
        let has_holes = self.settings.compaction.is_some();
        Reader::open(stream, if listed == 0 { all } else { listed }, has_holes).await
    }

    /// A reader that waits for more at the end.
    pub(crate) async fn follow(&self, start: Position) -> Reader {
        self.open(ConsumeRequest { stop_at_end: false, ..self.starting_at(start) }).await.unwrap()
    }

    /// A reader that has read all that `request` asks for.
    pub(crate) async fn read(&self, request: ConsumeRequest) -> Reader {
        let mut reader = self.open(request).await.unwrap();
        while reader.advance().await.unwrap() {}
        reader
    }

    pub(crate) async fn read_from(&self, start: Position) -> Reader {
        self.read(self.starting_at(start)).await
    }

    /// Asserts that each node's own replica of partition 0 holds these events and no others.
    pub(crate) async fn assert_everywhere(&self, cluster: &Cluster, numbers: Range<u64>) {
        for node in cluster.nodes() {
            eprintln!("reading {} from node {}", self.name(), node.id());
            let reader = self.via(node).read_from(Position::Earliest).await;
            assert_numbers(&reader.numbers(0), numbers.clone());
        }
    }

    pub(crate) async fn create_group(&self, name: &str) -> Result<Group> {
        let request_id = Some(rand::random());
        let request = CreateGroupRequest { hub: self.name(), name: name.into(), request_id };
        self.api.call(HubsRpc::create_group, request).await
    }

    pub(crate) async fn delete_group(&self, name: &str) -> Result<()> {
        let request = DeleteGroupRequest { hub: self.name(), name: name.into() };
        self.api.call(HubsRpc::delete_group, request).await.map(drop)
    }

    pub(crate) async fn group_names(&self) -> Vec<String> {
        let listed = self.api.call(HubsRpc::list_groups, ListGroupsRequest { hub: self.name() });
        listed.await.unwrap().groups.into_iter().map(|group| group.name).collect()
    }

    /// Takes pairs of a partition and the offset to read next.
    pub(crate) async fn checkpoint(&self, group: &str, next_offsets: &[(u32, u64)]) -> Result<()> {
        let request = CheckpointRequest {
            hub: self.name(),
            group: group.into(),
            next_offsets: next_offsets.iter().copied().collect(),
            ..Default::default()
        };
        self.api.call(HubsRpc::checkpoint, request).await.map(drop)
    }

    pub(crate) async fn group(&self, group: &str) -> Result<GroupProgress> {
        let request = GetGroupProgressRequest { hub: self.name(), group: group.into() };
        self.api.call(HubsRpc::get_group_progress, request).await
    }

    /// Each partition's checkpoint and lag.
    pub(crate) async fn progress(&self, group: &str) -> Result<Vec<(Option<u64>, u64)>> {
        let progress = self.group(group).await?;
        Ok(progress.partitions.iter().map(|each| (each.checkpoint, each.lag)).collect())
    }
}
