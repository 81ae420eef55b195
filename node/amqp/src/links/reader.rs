//! A link on which a client reads one partition of a hub.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use futures::stream::BoxStream;
use tercet_amqp_codec::Writer;
use tercet_broker::retry::{Retry, persist};
use tercet_broker::{
    Consuming, Delivery, DirectReader, Encoding, EventRun, PartitionRange, Requester,
};
use tercet_model::{Error, GroupName, HubName, PartitionId, Position, Timestamp};
use tercet_proto::batch;
use tokio::time::sleep;

use crate::annotate::{Newest, write_event};
use crate::fault::{Fault, Result};
use crate::link::{Link, LinkEnd};
use crate::wire::{Attach, Terms};

const SELECTOR: &str = "apache.org:selector-filter:string";
const METRICS: &str = "com.microsoft:enable-receiver-runtime-metric";
/// How long a drain waits for events that may be on their way from the disk.
const DRAIN_PATIENCE: Duration = Duration::from_millis(20);

struct Reader {
    requester: Requester,
    hub: HubName,
    group: GroupName,
    partition: PartitionId,
    id: u64,
    owner_level: Option<i64>,
    next: Position,
    /// Earlier events are passed over.
    not_before: Timestamp,
    wants_metrics: bool,
    newest: Option<(Newest, Timestamp)>,
    is_at_end: bool,
    runs: VecDeque<EventRun>,
}

pub(super) async fn serve(
    link: &mut Link,
    attach: &Attach,
    (hub, group, partition): (HubName, GroupName, PartitionId),
) -> Result<()> {
    let Link { end, inbox } = link;
    attach.require_no_filter_but(SELECTOR)?;
    let selector = attach.filters().find(SELECTOR).filter(|it| !it.is_null());
    let start =
        selector.map_or(Ok(Position::Earliest), |it| position(it.text().unwrap_or_default()))?;
    // A time that has not come has no offset yet.
    let (next, not_before) = match start {
        Position::Time(time) => (Position::Time(time.min(end.shared.broker.now())), time),
        _ => (start, Timestamp(0)),
    };
    let mut reader = Reader {
        requester: end.requester().clone(),
        hub,
        group,
        partition,
        id: rand::random(),
        owner_level: attach.property("com.microsoft:epoch").number(),
        next,
        not_before,
        wants_metrics: attach.desires(METRICS),
        newest: None,
        is_at_end: false,
        runs: VecDeque::new(),
    };
    let (mut deliveries, mut retry) = (reader.open().await?, Retry::default());
    let filters = selector
        .map(|it| Writer::encode(|out| _ = out.map(|map| _ = map.symbol(SELECTOR).item(it))));
    end.accept(&Terms {
        filters: filters.unwrap_or_default(),
        capability: reader.wants_metrics.then_some(METRICS),
        ..Terms::default()
    });

    loop {
        let (demand, has_events) = (end.demand(), !reader.runs.is_empty());
        let is_idle = !has_events && reader.is_at_end;
        if demand.drain && demand.credit == 0 {
            end.drained();
        }
        tokio::select! {
            biased;
            input = inbox.recv() => if input.is_none() {
                return Ok(());
            },
            () = end.room(), if has_events && demand.credit > 0 => reader.send(end)?,
            next = deliveries.next(), if !has_events => match next.unwrap_or_else(ended) {
                Ok(delivery) => {
                    retry = Retry::default();
                    reader.take(delivery).await?;
                }
                Err(error) => {
                    retry.pause(error).await?;
                    deliveries = reader.open().await?;
                }
            },
            () = sleep(DRAIN_PATIENCE), if demand.drain && is_idle => end.drained(),
        }
    }
}

fn ended() -> tercet_model::Result<Delivery> {
    Err(Error::unavailable("the stream has ended"))
}

impl Reader {
    async fn open(&self) -> Result<BoxStream<'static, tercet_model::Result<Delivery>>> {
        let consuming = || Consuming {
            hub: self.hub.clone().into(),
            partitions: vec![PartitionRange {
                partition: self.partition,
                start: Some(self.next),
                end_offset: None,
            }],
            reader: Some(DirectReader {
                group: self.group.clone(),
                id: Some(self.id),
                owner_level: self.owner_level,
            }),
            start: self.next,
            stop_at_end: false,
        };
        Ok(persist(|| self.requester.consume(consuming())).await?.boxed())
    }

    async fn take(
        &mut self,
        Delivery { runs, next_offset, end_offset, .. }: Delivery,
    ) -> Result<()> {
        (self.next, self.is_at_end) = (Position::Offset(next_offset), next_offset >= end_offset);
        if let Some(last) = runs.last().filter(|_| self.wants_metrics) {
            let mut newest = Newest { end_offset, enqueued: Some(last.enqueued) };
            if last.offsets.end < end_offset {
                let info =
                    persist(|| self.requester.partition(self.hub.clone(), self.partition)).await?;
                newest = Newest { end_offset: info.end_offset, enqueued: info.last_time };
            }
            self.newest = Some((newest, SystemTime::now().into()));
        }
        self.runs = runs
            .into_iter()
            .filter(|run| run.enqueued >= self.not_before)
            .map(|run| run.into_encoding(Encoding::Amqp))
            .collect::<Result<_, _>>()?;
        Ok(())
    }

    /// As many as there is credit and window for.
    fn send(&mut self, end: &LinkEnd) -> Result<()> {
        let (mut credit, mut event) = (end.demand().credit, Vec::new());
        while credit > 0
            && let Some(EventRun { offsets, enqueued, bytes, .. }) = self.runs.front_mut()
        {
            if let Some(offset) = offsets.next() {
                event.clear();
                write_event(
                    &mut event,
                    &batch::split_first(bytes)?.1,
                    (offset, *enqueued),
                    self.newest,
                )?;
                credit = if end.send(offset.into(), true, &event) { credit - 1 } else { 0 };
            }
            self.runs.pop_front_if(|run| run.offsets.is_empty());
        }
        Ok(())
    }
}

/// Reads a selector such as `amqp.annotation.x-opt-offset > '-1'`.
fn position(selector: &str) -> Result<Position> {
    let read = || {
        let (name, bound) =
            selector.trim().strip_prefix("amqp.annotation.x-opt-")?.split_once('>')?;
        let (step, value) = bound.strip_prefix('=').map_or((1, bound), |value| (0, value));
        let value = value.trim().trim_matches('\'');
        if value.eq_ignore_ascii_case("@latest") {
            return Some(Position::Latest);
        }
        let number = value.parse::<i64>().ok()?;
        let first = u64::try_from(number).ok().map(|number| number + step);
        match name.trim() {
            "offset" | "sequence-number" => {
                Some(first.map_or(Position::Earliest, Position::Offset))
            }
            "enqueued-time" => {
                Some(first.map_or(Position::Earliest, |it| Position::Time(Timestamp(it))))
            }
            _ => None,
        }
    };
    read().ok_or_else(|| {
        Fault::not_allowed(format!(
            "the selector {selector:?} names no offset, sequence number or time"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_spaces_in_a_selector_are_optional() {
        let read = |rest| position(&format!("amqp.annotation.x-opt-{rest}")).ok();
        assert_eq!(read("offset > '-1'"), Some(Position::Earliest));
        assert_eq!(read("offset >'@latest'"), Some(Position::Latest));
        assert_eq!(read("offset > 7"), Some(Position::Offset(8)));
        assert_eq!(read("sequence-number >='7'"), Some(Position::Offset(7)));
        assert_eq!(read("enqueued-time > '1000'"), Some(Position::Time(Timestamp(1001))));
        assert_eq!([read("offset < 7"), read("colour > 7"), read("offset > 'x'")], [None; 3]);
    }
}
