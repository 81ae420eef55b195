//! The shapes by name.

use tercet_workloads::Packing;

use super::hubs::{Load, Via};
use super::stage::{BODY_BYTES, Kind};

/// Each with the number of messages in a batch for a queue.
const SIZES: [(&str, usize, u32); 3] =
    [("10b", 10, 1000), ("1kb", BODY_BYTES, 1000), ("900kb", 900_000, 1)];
const UNBATCHED: Packing = Packing::new(64, 1);
const MANY_PROPERTIES: Packing = Packing { properties: 32, ..Packing::new(4, 400) };
/// Full batches for 1,024 partitions would take gigabytes.
const SMALL_BATCHES: Packing = Packing::new(4, 16);

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Ingest(Load),
    /// What is written, and how it is read.
    Replay(Load, Via),
    /// With bodies of so many bytes.
    Cycle(usize, Packing),
    ManyClients,
    Rest(Kind),
    Cli(Kind),
    ReplayDuringIngest,
    CatchUpDuringIngest,
}

pub(super) fn all() -> Vec<(String, Shape)> {
    let (usual, mut shapes) = (Load::USUAL, Vec::new());
    let mut both_ways = |name: &str, load: Load| {
        shapes.push((format!("{name}-ingest"), Shape::Ingest(load)));
        shapes.push((format!("{name}-replay"), Shape::Replay(load, load.via)));
    };
    for (protocol, via) in [("grpc", Via::Grpc), ("amqp", Via::Amqp), ("kafka", Via::Kafka)] {
        for (size, body_bytes, _) in SIZES {
            both_ways(&format!("{protocol}-{size}"), Load { via, body_bytes, ..usual });
        }
    }
    both_ways("grpc-1-partition", Load { partitions: 1, ..usual });
    both_ways("grpc-1024-partitions", Load { partitions: 1024, packing: SMALL_BATCHES, ..usual });
    both_ways("grpc-32-properties", Load { packing: MANY_PROPERTIES, ..usual });
    both_ways("grpc-follower", Load { via: Via::Follower, partitions: 1, ..usual });

    for (size, body_bytes, batch_messages) in SIZES {
        let cycle = Shape::Cycle(body_bytes, Packing::new(4, batch_messages));
        shapes.push((format!("queue-{size}"), cycle));
    }
    let across = |via, reader| Shape::Replay(Load { via, ..usual }, reader);
    let others = [
        ("queue-unbatched", Shape::Cycle(BODY_BYTES, UNBATCHED)),
        ("queue-32-properties", Shape::Cycle(BODY_BYTES, MANY_PROPERTIES)),
        ("grpc-unbatched-ingest", Shape::Ingest(Load { packing: UNBATCHED, ..usual })),
        ("grpc-1000-clients", Shape::ManyClients),
        ("grpc-read-by-amqp", across(Via::Grpc, Via::Amqp)),
        ("grpc-read-by-kafka", across(Via::Grpc, Via::Kafka)),
        ("amqp-read-by-grpc", across(Via::Amqp, Via::Grpc)),
        ("kafka-read-by-grpc", across(Via::Kafka, Via::Grpc)),
        ("rest-hub", Shape::Rest(Kind::Hub)),
        ("rest-queue", Shape::Rest(Kind::Queue)),
        ("cli-hub", Shape::Cli(Kind::Hub)),
        ("cli-queue", Shape::Cli(Kind::Queue)),
        ("replay-during-ingest", Shape::ReplayDuringIngest),
        ("catch-up-during-ingest", Shape::CatchUpDuringIngest),
    ];
    shapes.extend(others.map(|(name, shape)| (name.to_owned(), shape)));
    shapes
}
