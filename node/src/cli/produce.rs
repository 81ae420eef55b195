//! `tercet produce`.

use std::path::PathBuf;

use anyhow::Result;
use bytes::Bytes;
use tercet_client::{BufferedProducer, Error, Event, PartitionId, Unacknowledged};

use super::feed::{Input, Sink};
use super::{ConnectionArgs, json, names};

#[derive(clap::Args)]
pub(crate) struct Args {
    hub: String,

    /// The file to read [default: standard input]
    file: Option<PathBuf>,

    /// Give every event this key, which keeps them in one partition and in order
    #[arg(long, conflicts_with = "partition")]
    key: Option<String>,

    /// Send every event to this partition
    #[arg(long, value_name = "P")]
    partition: Option<PartitionId>,

    /// Read each line as an object of the form that `consume --json` prints
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(super) async fn run(args: Args) -> Result<()> {
    let input = Input::open(args.file.as_deref(), args.json)?;
    let client = args.connection.connect().await?;
    let hub = names::hub(&client, &args.hub).await?;
    if let Some(partition) = args.partition {
        hub.shard_of(partition)?;
    }
    let producer = client.buffered_producer(&args.hub).await?;
    let event = args.keyed(Event::default());
    input.feed(Events { args, producer, event }).await
}

impl Args {
    fn keyed(&self, event: Event) -> Event {
        self.key.iter().fold(event, Event::with_key)
    }
}

struct Events {
    args: Args,
    producer: BufferedProducer,
    /// The latest one. Plain lines replace only its body.
    event: Event,
}

impl Sink for Events {
    const NOUN: &str = "event";

    async fn accept(&mut self, line: Bytes) -> Result<bool> {
        if !self.args.json {
            self.event.set_body(line);
        } else if let Some(event) = json::event::read(&line)? {
            self.event = self.args.keyed(event);
        } else {
            self.producer.skip_number();
            return Ok(false);
        }
        match self.args.partition {
            Some(partition) => self.producer.send_to(partition, &self.event).await?,
            None => self.producer.send(&self.event).await?,
        }
        Ok(true)
    }

    async fn flush(&self) -> Result<(), Error> {
        self.producer.flush().await
    }

    async fn failed(&self) -> Error {
        self.producer.failed().await
    }

    fn stop(self) -> Unacknowledged {
        self.producer.stop()
    }
}
