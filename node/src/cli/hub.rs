//! `tercet hub`.

use std::time::Duration;

use anyhow::{Error, Result, ensure};
use bytesize::ByteSize;
use futures::TryStreamExt;
use serde::Serialize;
use tercet_client::limits::DEFAULT_PARTITIONS;
use tercet_client::{
    Client, Hub, HubSettings, HubUpdate, MaxAge, MaxBytes, Offset, PartitionId, PartitionInfo,
    Retention,
};

use super::confirm::Confirmation;
use super::output::{Format, Record, Time, cell};
use super::{ConnectionArgs, note};

const UNLIMITED: &str = "unlimited";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a hub, which keeps events for 7 days unless told otherwise
    Create {
        hub: String,
        /// From 1 to 1,024; cannot be changed later
        #[arg(long, value_name = "N", default_value_t = DEFAULT_PARTITIONS)]
        partitions: u32,
        #[command(flatten)]
        retention: RetentionArgs,
        #[command(flatten)]
        format: Format,
    },
    /// List the hubs
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Show a hub's settings and what each partition holds
    Show {
        hub: String,
        #[command(flatten)]
        format: Format,
    },
    /// Change a hub's retention, also for the events already stored
    Update {
        hub: String,
        #[command(flatten)]
        retention: RetentionArgs,
        #[command(flatten)]
        confirmation: Confirmation,
        #[command(flatten)]
        format: Format,
    },
    /// Delete a hub with its events and consumer groups
    Delete {
        hub: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

#[derive(clap::Args, Clone, Copy)]
struct RetentionArgs {
    /// How long events are kept, such as 90s, 12h, 7d or unlimited
    #[arg(long, value_name = "DURATION", value_parser = parse_max_age)]
    retention: Option<MaxAge>,
    /// How much each partition keeps, such as 500MB, 1GiB or unlimited
    #[arg(long, value_name = "SIZE", value_parser = parse_max_bytes)]
    retention_size: Option<MaxBytes>,
}

impl RetentionArgs {
    fn applied_to(self, old: Retention) -> Retention {
        Retention {
            max_age: self.retention.unwrap_or(old.max_age),
            max_bytes: self.retention_size.unwrap_or(old.max_bytes),
        }
    }
}

pub(super) async fn run(args: Args) -> Result<()> {
    let client = args.connection.connect().await?;
    match args.action {
        Action::Create { hub, partitions, retention, format } => {
            let retention = retention.applied_to(Retention::default());
            let settings = HubSettings { partition_count: partitions, retention };
            format.print(&[HubRecord::from(client.create_hub(&hub, settings).await?)])
        }
        Action::List { format } => {
            format.print(&client.hubs().map_ok(HubRecord::from).try_collect::<Vec<_>>().await?)
        }
        Action::Show { hub, format } => {
            let (hub, partitions) = tokio::try_join!(client.hub(&hub), client.partitions(&hub))?;
            let partitions: Vec<_> = partitions.into_iter().map(PartitionRecord::from).collect();
            format.print_with_partitions(HubRecord::from(hub), &partitions)
        }
        Action::Update { hub, retention, confirmation, format } => {
            format.print(&[HubRecord::from(update(&client, &hub, retention, confirmation).await?)])
        }
        Action::Delete { hub, confirmation } => {
            let name = client.hub(&hub).await?.name;
            confirmation.ask(&format!("deletes hub {name} with all its events"))?;
            client.delete_hub(&hub).await?;
            note(format_args!("deleted hub {name}"));
            Ok(())
        }
    }
}

async fn update(
    client: &Client,
    name: &str,
    change: RetentionArgs,
    confirmation: Confirmation,
) -> Result<Hub> {
    let update = HubUpdate { max_age: change.retention, max_bytes: change.retention_size };
    ensure!(
        update != HubUpdate::default(),
        "nothing to change; pass --retention or --retention-size"
    );
    let old = client.hub(name).await?.retention;
    if is_shorter(change.applied_to(old), old) {
        confirmation
            .ask(&format!("deletes the events of hub {name} that the new retention excludes"))?;
    }
    Ok(client.update_hub(name, update).await?)
}

fn is_shorter(new: Retention, old: Retention) -> bool {
    fn is_lower<T: Ord>(new: Option<T>, old: Option<T>) -> bool {
        new.is_some_and(|new| old.is_none_or(|old| new < old))
    }
    is_lower(new.max_age.get(), old.max_age.get())
        || is_lower(new.max_bytes.get(), old.max_bytes.get())
}

fn parse_max_age(text: &str) -> Result<MaxAge> {
    if text.eq_ignore_ascii_case(UNLIMITED) {
        return Ok(MaxAge::UNLIMITED);
    }
    Ok(MaxAge::new(humantime::parse_duration(text)?)?)
}

fn parse_max_bytes(text: &str) -> Result<MaxBytes> {
    if text.eq_ignore_ascii_case(UNLIMITED) {
        return Ok(MaxBytes::UNLIMITED);
    }
    Ok(MaxBytes::new(text.parse::<ByteSize>().map_err(Error::msg)?.as_u64())?)
}

#[derive(Serialize)]
struct HubRecord {
    name: String,
    partition_count: u32,
    retention_seconds: Option<u64>,
    retention_bytes: Option<u64>,
    created: Time,
}

impl From<Hub> for HubRecord {
    fn from(hub: Hub) -> Self {
        Self {
            name: hub.name.to_string(),
            partition_count: hub.partition_count,
            retention_seconds: hub.retention.max_age.get().map(|age| age.as_secs()),
            retention_bytes: hub.retention.max_bytes.get(),
            created: Time(hub.created),
        }
    }
}

impl Record for HubRecord {
    const HEADER: &str = "HUB\tPARTITIONS\tRETENTION\tRETENTION SIZE\tCREATED";

    fn row(&self) -> String {
        const DAY: u64 = 24 * 3600;
        let age = match self.retention_seconds {
            None => UNLIMITED.to_owned(),
            // humantime would write 90 days in months of 30.44.
            Some(seconds) if seconds.is_multiple_of(DAY) => format!("{}d", seconds / DAY),
            Some(seconds) => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
        };
        let size = self.retention_bytes.map(|bytes| ByteSize(bytes).display().si().to_string());
        let size = size.as_deref().unwrap_or(UNLIMITED);
        format!("{}\t{}\t{age}\t{size}\t{}", self.name, self.partition_count, self.created)
    }
}

#[derive(Serialize)]
struct PartitionRecord {
    partition: PartitionId,
    events: u64,
    bytes: u64,
    first_offset: Option<Offset>,
    last_offset: Option<Offset>,
    end_offset: Offset,
    first_time: Option<Time>,
    last_time: Option<Time>,
}

impl From<PartitionInfo> for PartitionRecord {
    fn from(info: PartitionInfo) -> Self {
        let offsets = info.first_offset..info.end_offset;
        Self {
            partition: info.id,
            events: info.end_offset - info.first_offset,
            bytes: info.bytes,
            first_offset: offsets.clone().min(),
            last_offset: offsets.max(),
            end_offset: info.end_offset,
            first_time: info.first_time.map(Time),
            last_time: info.last_time.map(Time),
        }
    }
}

impl Record for PartitionRecord {
    const HEADER: &str =
        "PARTITION\tEVENTS\tSIZE\tFIRST OFFSET\tLAST OFFSET\tFIRST TIME\tLAST TIME";

    fn row(&self) -> String {
        let size = ByteSize(self.bytes).display().si();
        let offsets = [self.first_offset, self.last_offset].map(cell).join("\t");
        let times = [self.first_time, self.last_time].map(cell).join("\t");
        format!("{}\t{}\t{size}\t{offsets}\t{times}", self.partition, self.events)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn retention(age: &str, size: &str) -> Retention {
        Retention {
            max_age: parse_max_age(age).unwrap(),
            max_bytes: parse_max_bytes(size).unwrap(),
        }
    }

    #[test]
    fn lowering_either_limit_is_a_shorter_retention() {
        let old = retention("7d", "unlimited");
        assert!(is_shorter(retention("167h", "unlimited"), old));
        assert!(is_shorter(retention("Unlimited", "100TB"), old));
        assert!(!is_shorter(retention("1week", "unlimited"), old));
        assert!(!is_shorter(retention("unlimited", "1GiB"), retention("7d", "1GB")));
    }

    #[test]
    fn a_retention_without_a_unit_or_of_nothing_is_refused() {
        assert!(parse_max_age("7").unwrap_err().to_string().contains("unit"));
        assert!(parse_max_age("0s").is_err());
        assert!(parse_max_bytes("0GB").is_err());
    }
}
