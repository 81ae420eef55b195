//! `tercet send`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use tercet_client::limits::MAX_PRIORITY;
use tercet_client::{
    BufferedSender, EntityKind, Error, ErrorKind, Field, Message, Timestamp, Unacknowledged,
};

use super::feed::{Input, Sink};
use super::fields::FieldArgs;
use super::output::counted;
use super::{ConnectionArgs, json, names, time};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_name = "QUEUE_OR_TOPIC")]
    target: String,

    /// The file to read [default: standard input]
    file: Option<PathBuf>,

    #[command(flatten)]
    fields: FieldArgs,

    /// Keep the messages in the partition that this key chooses
    #[arg(long, visible_alias = "key", value_name = "KEY", conflicts_with = "session")]
    partition_key: Option<String>,

    /// From 0 (the default) to 31; higher ones are delivered first
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u8).range(..=i64::from(MAX_PRIORITY)))]
    priority: Option<u8>,

    /// Let each message expire this long after it has become active
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,

    /// Schedule each message for this long after its line is read
    #[arg(long, value_name = "DURATION", value_parser = parse_delay)]
    delay: Option<Duration>,

    /// Schedule them for a time, such as 2027-01-02T15:04:05Z or "2027-01-02 15:04" (local)
    #[arg(long, value_name = "TIME", value_parser = time::parse, conflicts_with = "delay")]
    at: Option<Timestamp>,

    /// Read each line as an object of the form that `peek --json` prints; options override it
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connection: ConnectionArgs,
}

fn parse_delay(text: &str) -> Result<Duration> {
    let delay = humantime::parse_duration(text)?;
    jiff::Timestamp::now().checked_add(delay).ok().context("that ends after the year 9999")?;
    Ok(delay)
}

pub(super) async fn run(args: Args) -> Result<()> {
    let mut given = Message {
        fields: args.fields.fields(),
        properties: args.fields.properties()?,
        time_to_live: args.ttl,
        scheduled: args.at,
        priority: args.priority.unwrap_or(0),
        ..Message::default()
    };
    given.fields.extend(args.partition_key.clone().map(|key| (Field::PartitionKey, key)));
    given.check()?;

    let input = Input::open(args.file.as_deref(), args.json)?;
    let client = args.connection.connect().await?;
    let target = names::entity(&client, &args.target, names::TARGETS).await?;
    let sender = client.buffered_sender(target.path.name.as_str()).await?;
    let first_due = args.delay.map(|delay| (client.now() + delay, Instant::now()));
    let is_unheard = target.kind == EntityKind::Topic && target.subscription_count == 0;
    input.feed(Messages { args, sender, given, first_due, is_unheard }).await
}

struct Messages {
    args: Args,
    sender: BufferedSender,
    /// What the options say. Plain lines become its body.
    given: Message,
    /// When a line that was read at that instant would be due. Later ones are never due sooner.
    first_due: Option<(Timestamp, Instant)>,
    /// The target is a topic without subscriptions.
    is_unheard: bool,
}

impl Messages {
    fn overridden(&self, mut message: Message) -> Message {
        if self.args.partition_key.is_none() && self.given.field(Field::SessionId).is_some() {
            // It would contradict the session, which chooses the partition.
            message.fields.remove(&Field::PartitionKey);
        }
        message.fields.extend(self.given.fields.clone());
        message.properties.extend(self.given.properties.clone());
        Message {
            time_to_live: self.given.time_to_live.or(message.time_to_live),
            scheduled: self.given.scheduled.or(message.scheduled),
            priority: self.args.priority.unwrap_or(message.priority),
            ..message
        }
    }

    async fn send(&self, message: &Message) -> Result<bool> {
        match self.sender.send(message).await {
            Err(error) if error.kind() == ErrorKind::SessionRequired => {
                Err(anyhow!("{error}; pass --session ID"))
            }
            accepted => Ok(accepted.map(|()| true)?),
        }
    }
}

impl Sink for Messages {
    const NOUN: &str = "message";

    async fn accept(&mut self, line: Bytes) -> Result<bool> {
        if let Some((due, instant)) = self.first_due {
            self.given.scheduled = Some(due + instant.elapsed());
        }
        if !self.args.json {
            self.given.body = line;
            self.send(&self.given).await
        } else if let Some(message) = json::message::read(&line)? {
            self.send(&self.overridden(message)).await
        } else {
            self.sender.skip_number();
            Ok(false)
        }
    }

    async fn flush(&self) -> Result<(), Error> {
        self.sender.flush().await
    }

    async fn failed(&self) -> Error {
        self.sender.failed().await
    }

    fn stop(self) -> Unacknowledged {
        self.sender.stop()
    }

    fn remark(&self) -> Option<String> {
        if self.is_unheard {
            return Some("the topic has no subscription to take them".into());
        }
        let duplicates = self.sender.duplicates();
        (duplicates > 0).then(|| format!("{} discarded", counted(duplicates, "duplicate")))
    }
}
