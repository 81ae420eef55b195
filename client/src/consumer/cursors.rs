//! How far one shard's partitions have been read, and the request that goes on from there. No I/O.

use std::collections::BTreeMap;

use tercet_model::{Hub, Offset, PartitionId, Position};
use tercet_proto::v1::{ConsumeRequest, ConsumeResponse, PartitionRange};

use super::ConsumeOptions;

pub(crate) struct Cursors {
    /// The request without its partitions.
    template: ConsumeRequest,
    unfinished: BTreeMap<PartitionId, Cursor>,
    /// How many partitions no node has answered for.
    unopened: usize,
    /// The most partitions that the hub is known to have.
    partition_count: u32,
}

#[derive(Clone, Copy)]
enum Cursor {
    Unopened {
        start: Option<Offset>,
    },
    /// Fixed by the first response, since "latest" and "the end" would move with each new stream.
    Open {
        next: Offset,
        end: Option<Offset>,
    },
}

impl Cursors {
    pub(crate) fn new(hub: &Hub, partitions: Vec<PartitionId>, options: &ConsumeOptions) -> Self {
        let is_direct_reader = options.group.is_some() || options.owner_level.is_some();
        let template = ConsumeRequest {
            hub: hub.name.to_string(),
            hub_id: Some(hub.id.0),
            partitions: Vec::new(),
            group: options.group.clone().unwrap_or_default(),
            start: Some(options.start.into()),
            stop_at_end: options.stop_at_end,
            owner_level: options.owner_level,
            reader_id: is_direct_reader.then(rand::random),
        };
        let unopened = |id| (id, Cursor::Unopened { start: options.offsets.get(&id).copied() });
        let unfinished: BTreeMap<_, _> = partitions.into_iter().map(unopened).collect();
        Self {
            template,
            unopened: unfinished.len(),
            unfinished,
            partition_count: hub.partition_count,
        }
    }

    pub(super) fn all_open(&self) -> bool {
        self.unopened == 0
    }

    pub(super) fn all_finished(&self) -> bool {
        self.unfinished.is_empty()
    }

    /// The request for what has not been received.
    pub(super) fn request(&self) -> ConsumeRequest {
        let ranges = self.unfinished.iter().map(|(&partition, &cursor)| {
            let (start, end_offset) = match cursor {
                Cursor::Unopened { start } => (start, None),
                Cursor::Open { next, end } => (Some(next), end),
            };
            let start = start.map(|offset| Position::Offset(offset).into());
            PartitionRange { partition, start, end_offset }
        });
        ConsumeRequest { partitions: ranges.collect(), ..self.template.clone() }
    }

    /// Moves past `response`, and says whether it holds anything new.
    pub(super) fn advance(&mut self, response: &ConsumeResponse) -> bool {
        let has_grown = response.partition_count > self.partition_count;
        self.partition_count = self.partition_count.max(response.partition_count);
        let Some(cursor) = self.unfinished.get_mut(&response.partition) else { return false };
        let (is_new, end) = match *cursor {
            Cursor::Unopened { .. } => {
                self.unopened -= 1;
                (true, self.template.stop_at_end.then_some(response.end_offset))
            }
            Cursor::Open { next, end } => (response.next_offset > next, end),
        };
        *cursor = Cursor::Open { next: response.next_offset, end };
        if end.is_some_and(|end| response.next_offset >= end) {
            self.unfinished.remove(&response.partition);
        }
        is_new || has_grown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cursors(options: ConsumeOptions) -> Cursors {
        Cursors::new(&crate::fixtures::hub(), vec![0, 1], &options)
    }

    fn response(
        partition: PartitionId,
        next_offset: Offset,
        end_offset: Offset,
    ) -> ConsumeResponse {
        ConsumeResponse { partition, next_offset, end_offset, ..ConsumeResponse::default() }
    }

    fn range(partition: PartitionId, start: Option<Offset>, end: Option<Offset>) -> PartitionRange {
        let start = start.map(|offset| Position::Offset(offset).into());
        PartitionRange { partition, start, end_offset: end }
    }

    #[test]
    fn a_resumed_stream_keeps_the_start_that_the_first_one_found() {
        let group = Some("billing".to_owned());
        let mut cursors =
            cursors(ConsumeOptions { group, start: Position::Latest, ..Default::default() });
        assert!(cursors.advance(&response(0, 40, 40)));
        let request = cursors.request();
        assert_eq!(request.partitions, [range(0, Some(40), None), range(1, None, None)]);
        assert_eq!((request.group.as_str(), request.hub_id), ("billing", Some(9)));

        assert!(!cursors.advance(&response(0, 40, 55)));
        assert!(cursors.advance(&response(1, 7, 7)));
        assert!(cursors.all_open() && !cursors.all_finished());
    }

    #[test]
    fn a_direct_reader_resumes_as_the_same_reader_of_the_same_group() {
        let group = Some("billing".to_owned());
        let mut reader =
            cursors(ConsumeOptions { group, owner_level: Some(3), ..Default::default() });
        let first = reader.request();
        assert!(reader.advance(&response(0, 4, 4)) && reader.advance(&response(1, 4, 4)));
        assert_eq!(
            ConsumeRequest { partitions: first.partitions.clone(), ..reader.request() },
            first
        );
        assert!(first.reader_id.is_some());
        assert_eq!(cursors(ConsumeOptions::default()).request().reader_id, None);
    }

    #[test]
    fn growth_is_news_once() {
        let mut cursors = cursors(ConsumeOptions::default());
        cursors.advance(&response(0, 4, 4));
        let grown = ConsumeResponse { partition_count: 3, ..response(0, 4, 4) };
        assert_eq!([(); 2].map(|()| cursors.advance(&grown)), [true, false]);
    }

    #[test]
    fn a_resumed_stream_keeps_the_end_that_the_first_one_found() {
        let offsets = [(1, 3)].into();
        let mut cursors =
            cursors(ConsumeOptions { offsets, stop_at_end: true, ..Default::default() });
        assert_eq!(cursors.request().partitions, [range(0, None, None), range(1, Some(3), None)]);
        for response in [response(0, 0, 10), response(1, 3, 3), response(0, 6, 25)] {
            assert!(cursors.advance(&response));
        }
        assert_eq!(cursors.request().partitions, [range(0, Some(6), Some(10))]);
        cursors.advance(&response(0, 10, 30));
        assert!(cursors.all_finished());
    }
}
