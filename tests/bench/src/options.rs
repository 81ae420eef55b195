//! The command line.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::LazyLock;

use bytesize::ByteSize;
use clap::builder::PossibleValue;
use clap::{Parser, ValueEnum};
use tercet_workloads::Workload;

use crate::queues::QueueBenchmark;

const RELEASE_BUILD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/release/tercet");

/// Measures Tercet beside NATS and RabbitMQ on this machine, and prints one table.
#[derive(Parser)]
pub(crate) struct Options {
    /// What to measure [default: everything]
    #[arg(default_values_t = Benchmark::value_variants().to_vec(), hide_default_value = true)]
    pub(crate) benchmarks: Vec<Benchmark>,

    /// Whom to measure, separated by commas
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "tercet,nats,nats-no-sync,rabbitmq,azurite,ceiling"
    )]
    pub(crate) systems: Vec<Contender>,

    /// How many runs to take the median of
    #[arg(long, value_name = "N", default_value = "3")]
    pub(crate) runs: NonZeroU32,

    /// How long each run is measured
    #[arg(long, value_name = "N", default_value_t = 4)]
    pub(crate) seconds: u32,

    /// How long each run goes on before it is measured
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub(crate) warm_up_seconds: u32,

    /// How long `endurance` lasts
    #[arg(long, value_name = "N", default_value_t = 60)]
    pub(crate) endurance_seconds: u32,

    /// How much `memory` stores and reads back
    #[arg(long, value_name = "SIZE", default_value = "8GB")]
    pub(crate) memory_backlog: ByteSize,

    /// How long the peak is measured for capture, and then how long that has to keep up with half
    #[arg(long, value_name = "N", default_value_t = 30)]
    pub(crate) capture_seconds: u32,

    /// How many distinct keys `compaction` stores
    #[arg(long, value_name = "N", default_value_t = 10_000_000)]
    pub(crate) compaction_keys: u64,

    /// The size of `sessions` and the benchmarks after it, as a share of that listed above
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub(crate) queue_percent: u32,

    /// Only the rows of `shapes` whose names contain one of these, separated by commas
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    pub(crate) shapes: Vec<String>,

    /// The tercet program [default: target/release/tercet]
    #[arg(long, value_name = "FILE", default_value = RELEASE_BUILD, hide_default_value = true)]
    pub(crate) tercet: PathBuf,

    /// A folder on the disk to measure [default: ~/.cache/tercet]
    #[arg(long)]
    pub(crate) dir: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, strum::Display)]
pub(crate) enum Contender {
    Tercet,
    /// JetStream, syncing before it acknowledges
    #[strum(serialize = "NATS sync")]
    Nats,
    /// JetStream as it comes, for queues only
    #[strum(serialize = "NATS no sync")]
    NatsNoSync,
    /// Quorum queues
    #[strum(serialize = "RabbitMQ")]
    Rabbitmq,
    /// Microsoft's emulator, for `storage-queue` only: one process, which syncs nothing
    Azurite,
    /// The same bytes over loopback and to disk, with no broker
    Ceiling,
}

#[derive(Clone, Copy)]
pub(crate) enum Benchmark {
    Workload(Workload),
    Start,
    Failover,
    Restart,
    Endurance,
    Memory,
    Capture1k,
    Capture100,
    Compaction,
    Amqp,
    Kafka,
    StorageQueue,
    Webhooks,
    Shapes,
    Queues(QueueBenchmark),
}

static ALL_BENCHMARKS: LazyLock<Vec<Benchmark>> = LazyLock::new(|| {
    use Benchmark::{
        Amqp, Capture1k, Capture100, Compaction, Endurance, Failover, Kafka, Memory, Restart, Start,
    };
    let workloads = Workload::value_variants().iter().copied().map(Benchmark::Workload);
    let of_queues = QueueBenchmark::value_variants().iter().copied().map(Benchmark::Queues);
    workloads
        .chain([Start, Failover, Restart, Endurance, Memory, Capture1k, Capture100, Compaction])
        .chain([Amqp, Kafka])
        .chain(of_queues)
        .chain([Benchmark::StorageQueue, Benchmark::Webhooks, Benchmark::Shapes])
        .collect()
});

impl Benchmark {
    pub(crate) fn involves_rabbitmq(self) -> bool {
        matches!(self, Self::Failover) || matches!(self, Self::Queues(it) if it.has_peers())
    }
}

impl ValueEnum for Benchmark {
    fn value_variants<'a>() -> &'a [Self] {
        &ALL_BENCHMARKS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::Workload(workload) => return workload.to_possible_value(),
            Self::Queues(benchmark) => return benchmark.to_possible_value(),
            Self::Start => ("start", "Time a new cluster from its launch to its first write"),
            Self::Failover => ("failover", "Kill or freeze a leader, and see how long writes stop"),
            Self::Restart => ("restart", "Time the restart of a node that stores 1 GB, and 8 GB"),
            Self::Endurance => ("endurance", "Count Tercet's elections in a minute of ingest-1k"),
            Self::Memory => {
                ("memory", "Store a backlog in Tercet, read it back, and see what memory it took")
            }
            Self::Capture1k => {
                ("capture-1k", "See whether Avro capture keeps up with half the peak of ingest-1k")
            }
            Self::Capture100 => ("capture-100", "The same for ingest-100"),
            Self::Amqp => {
                ("amqp", "Write and read a hub over AMQP and gRPC, and hold idle connections")
            }
            Self::Kafka => ("kafka", "Write and read a hub through librdkafka"),
            Self::StorageQueue => {
                ("storage-queue", "Put, get and delete on one queue over HTTP, beside Azurite")
            }
            Self::Webhooks => {
                ("webhooks", "Push 100,000 events one by one, and 1,000,000 in batches of 100")
            }
            Self::Shapes => ("shapes", "Time each interface on shapes that nothing was tuned to"),
            Self::Compaction => ("compaction", "Compact a partition that holds each key twice"),
        };
        Some(PossibleValue::new(name).help(help))
    }
}

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("none is hidden").get_name())
    }
}
