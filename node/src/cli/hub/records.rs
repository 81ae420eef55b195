//! What `tercet hub` prints.

use anyhow::Result;
use serde::Serialize;
use tercet_client::{Capture, CaptureProgress, Hub, Offset, PartitionId, PartitionInfo};

use crate::cli::options::UNLIMITED;
use crate::cli::output::{
    Format, Record, Seconds, Text, Time, cell, print_json, print_next_table, print_table, size,
    yes_or_no,
};
use crate::cli::throughput::Units;

#[derive(Serialize)]
pub(super) struct HubDetails {
    #[serde(flatten)]
    hub: HubRecord,
    partitions: Vec<PartitionRecord>,
}

impl HubDetails {
    pub(super) fn new(hub: Hub, partitions: Vec<PartitionInfo>) -> Self {
        Self { hub: hub.into(), partitions: partitions.into_iter().map(Into::into).collect() }
    }

    pub(super) fn print(&self, format: Format) -> Result<()> {
        if format.json {
            return print_json(self);
        }
        print_table(std::slice::from_ref(&self.hub))?;
        print_next_table(self.hub.capture.as_slice())?;
        print_next_table(&self.partitions)
    }
}

#[derive(Serialize)]
pub(super) struct HubRecord {
    name: String,
    partition_count: u32,
    retention_seconds: Option<Seconds>,
    retention_bytes: Option<u64>,
    compacted: bool,
    tombstone_retention_seconds: Option<Seconds>,
    #[serde(flatten)]
    units: Units,
    capture: Option<CaptureRecord>,
    created: Time,
}

impl From<Hub> for HubRecord {
    fn from(hub: Hub) -> Self {
        Self {
            name: hub.name.to_string(),
            partition_count: hub.partition_count,
            retention_seconds: hub.retention.max_age.get().map(Seconds),
            retention_bytes: hub.retention.max_bytes.get(),
            compacted: hub.compaction.is_some(),
            tombstone_retention_seconds: hub.compaction.map(|it| Seconds(it.tombstone_retention())),
            units: hub.throughput.into(),
            capture: hub.capture.map(Into::into),
            created: Time(hub.created),
        }
    }
}

impl Record for HubRecord {
    const HEADER: &str =
        "HUB\tPARTITIONS\tRETENTION\tRETENTION SIZE\tCOMPACTION\tUNITS\tCAPTURE\tCREATED";

    fn row(&self) -> String {
        let Self { name, partition_count, units, created, .. } = self;
        let age = self.retention_seconds.map(|age| age.to_string());
        let limits = [age, self.retention_bytes.map(size)];
        let limits = limits.map(|limit| limit.unwrap_or_else(|| UNLIMITED.to_owned())).join("\t");
        let compaction =
            cell(self.tombstone_retention_seconds.map(|it| format!("tombstones {it}")));
        let capture = cell(self.capture.as_ref().map(|capture| &capture.format));
        format!("{name}\t{partition_count}\t{limits}\t{compaction}\t{units}\t{capture}\t{created}")
    }
}

#[derive(Serialize)]
struct CaptureRecord {
    target: Text,
    format: String,
    interval_seconds: Seconds,
    size_bytes: u64,
    write_empty: bool,
    pattern: Text,
}

impl From<Capture> for CaptureRecord {
    fn from(Capture { target, format, window, pattern }: Capture) -> Self {
        Self {
            target: Text(target),
            format: format.to_string(),
            interval_seconds: Seconds(window.interval),
            size_bytes: window.size,
            write_empty: window.write_empty,
            pattern: Text(pattern),
        }
    }
}

impl Record for CaptureRecord {
    const HEADER: &str = "CAPTURE TARGET\tINTERVAL\tSIZE\tEMPTY FILES\tPATTERN";

    fn row(&self) -> String {
        let Self { target, interval_seconds, pattern, .. } = self;
        let empty = yes_or_no(self.write_empty);
        format!("{target}\t{interval_seconds}\t{}\t{empty}\t{pattern}", size(self.size_bytes))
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
    compacted_offset: Option<Offset>,
    capture: Option<CaptureLag>,
}

#[derive(Serialize)]
struct CaptureLag {
    next_offset: Offset,
    lag: u64,
    lag_seconds: Seconds,
    fault: Option<Text>,
}

impl From<PartitionInfo> for PartitionRecord {
    fn from(info: PartitionInfo) -> Self {
        let offsets = info.first_offset..info.end_offset;
        let capture = |CaptureProgress { next_offset, lag, fault }| CaptureLag {
            next_offset,
            lag: lag.events,
            lag_seconds: Seconds(lag.time),
            fault: fault.map(Text),
        };
        Self {
            partition: info.id,
            events: info.end_offset - info.first_offset,
            bytes: info.bytes,
            first_offset: offsets.clone().min(),
            last_offset: offsets.max(),
            end_offset: info.end_offset,
            first_time: info.first_time.map(Time),
            last_time: info.last_time.map(Time),
            compacted_offset: info.compacted_offset,
            capture: info.capture.map(capture),
        }
    }
}

impl Record for PartitionRecord {
    const HEADER: &str =
        "PARTITION\tEVENTS\tSIZE\tFIRST OFFSET\tLAST OFFSET\tFIRST TIME\tLAST TIME";

    fn row(&self) -> String {
        let mut cells = vec![self.partition.to_string(), self.events.to_string(), size(self.bytes)];
        cells.extend([self.first_offset, self.last_offset].map(cell));
        cells.extend([self.first_time, self.last_time].map(cell));
        cells.extend(self.compacted_offset.map(|offset| offset.to_string()));
        if let Some(CaptureLag { lag, lag_seconds, fault, .. }) = &self.capture {
            cells.extend([lag.to_string(), lag_seconds.to_string(), cell(fault.as_ref())]);
        }
        cells.join("\t")
    }

    fn further_header(&self) -> String {
        let compaction = self.compacted_offset.map(|_| "\tCOMPACTED TO");
        let capture = self.capture.as_ref().map(|_| "\tUNCAPTURED\tCAPTURE LAG\tCAPTURE FAULT");
        compaction.into_iter().chain(capture).collect()
    }
}
