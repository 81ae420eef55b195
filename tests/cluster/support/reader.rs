//! A `Consume` stream that checks, on every response, that no offset is repeated, nor skipped
//! unless the hub is compacted.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use tercet_model::Result;
use tercet_proto::batch;
use tercet_proto::v1::{ConsumeResponse, Event};
use tercet_tests::in_time;
use tonic::Streaming;

use super::{error_of, number_in};

pub(crate) struct Reader {
    stream: Streaming<ConsumeResponse>,
    pub partitions: BTreeMap<u32, Received>,
    /// As the last response gave it.
    pub partition_count: u32,
    has_holes: bool,
}

/// What has come from one partition.
#[derive(Default)]
pub(crate) struct Received {
    pub events: Vec<Event>,
    pub offsets: Vec<u64>,
    pub gaps: Vec<Range<u64>>,
    pub next_offset: u64,
}

impl Reader {
    /// Reads the opening responses, after which the starting points are fixed.
    pub(super) async fn open(
        stream: Streaming<ConsumeResponse>,
        partitions: usize,
        has_holes: bool,
    ) -> Result<Self> {
        let mut reader =
            Self { stream, partitions: BTreeMap::new(), partition_count: 0, has_holes };
        while reader.partitions.len() < partitions {
            assert!(reader.advance().await?, "the stream ended before every partition had opened");
        }
        Ok(reader)
    }

    /// Takes one response. False at the end of the stream.
    pub(crate) async fn advance(&mut self) -> Result<bool> {
        let response = in_time("a consume response", self.stream.message()).await;
        let Some(response) = response.map_err(error_of)? else { return Ok(false) };
        let received = self.partitions.entry(response.partition).or_insert_with(|| {
            assert!(response.batches.is_empty(), "an opening response holds no batches");
            let next_offset = response.gap.map_or(response.next_offset, |gap| gap.first_offset);
            Received { next_offset, ..Default::default() }
        });
        self.partition_count = response.partition_count;
        received.take(response, self.has_holes);
        Ok(true)
    }

    pub(crate) async fn advance_to(&mut self, partition: u32, offset: u64) {
        while self.partitions.get(&partition).is_none_or(|it| it.next_offset < offset) {
            assert!(self.advance().await.unwrap(), "the stream ended before offset {offset}");
        }
    }

    /// The numbers of the numbered events that have come from `partition`.
    pub(crate) fn numbers(&self, partition: u32) -> Vec<u64> {
        self.partitions[&partition].events.iter().map(|event| number_in(&event.body)).collect()
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an open stream")
    }
}

impl Received {
    fn take(&mut self, response: ConsumeResponse, has_holes: bool) {
        let after_hole = |here: u64, next: u64| if has_holes { here.max(next) } else { here };
        if let Some(gap) = response.gap {
            assert_eq!(gap.first_offset, self.next_offset, "where the gap starts");
            self.gaps.push(gap.first_offset..gap.end_offset);
            self.next_offset = gap.end_offset;
        }
        for mut stored in response.batches {
            self.next_offset = after_hole(self.next_offset, stored.first_offset);
            assert_eq!(stored.first_offset, self.next_offset, "where the batch starts");
            for offset in (stored.first_offset..).take(stored.event_count as usize) {
                self.offsets.push(offset);
                self.events.push(batch::pop(&mut stored.batch).unwrap());
            }
            assert!(stored.batch.is_empty(), "the batch holds more than its event_count");
            self.next_offset += u64::from(stored.event_count);
        }
        self.next_offset = after_hole(self.next_offset, response.next_offset);
        assert_eq!(response.next_offset, self.next_offset, "where to resume");
    }
}
