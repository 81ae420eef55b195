//! Takes the outbox's parcels to their target shard, several at a time and in order.

use bytes::Bytes;
use tercet_cluster::Shard;
use tercet_engine::catalog::entities;
use tercet_engine::outbox::{self, Cargo, Delivery, Origin, Parcel, Report, Target};
use tercet_engine::queues::QueueKey;
use tercet_engine::{Append, Command, Encoding, Reply};
use tercet_model::{Error, ErrorKind, Field, Result, ShardId, SubQueue};
use tercet_proto::batch;

use super::into_hub::as_events;
use crate::queues::Items;
use crate::queues::bodies::{self, LoadedRun};
use crate::queues::prepare::{Fanout, Outgoing};
use crate::{Broker, deadline, encoding};

const PARCELS_AT_ONCE: usize = 64;
/// Bounds the work of reporting on them, too.
const RUNS_AT_ONCE: usize = 2048;
const BYTES_AT_ONCE: usize = 4 << 20;

impl Broker {
    pub(super) async fn deliver(&self, source: &Shard, target: ShardId) -> Result<()> {
        let (shard, deadline, mut runs) = (self.cluster.shard(target)?, deadline(), 0);
        let parcels = source.read(|table| {
            let has_room = |parcel: &Result<(u64, Parcel)>| {
                let had_room = runs < RUNS_AT_ONCE;
                runs += parcel.as_ref().map_or(0, |(_, parcel)| parcel.runs.len());
                had_room
            };
            outbox::waiting(table, target)?
                .take(PARCELS_AT_ONCE)
                .take_while(has_room)
                .collect::<Result<Vec<_>>>()
        })?;
        let Some(&(oldest, _)) = parcels.first() else { return Ok(()) };

        let (mut report, mut under_way) =
            (Report { target, end: oldest, refusals: Vec::new() }, Vec::new());
        let submitted = async {
            let mut bytes = 0;
            for (number, parcel) in parcels {
                let (cargo, payload) = match self.pack(source, parcel).await? {
                    Ok((cargo, payload)) => (Ok(cargo), Some(payload)),
                    Err(refusal) => (Err(refusal), None),
                };
                bytes += payload.as_ref().map_or(0, Bytes::len);
                let delivery =
                    Command::Deliver(Delivery { source: source.id(), number, oldest, cargo });
                under_way.push(shard.submit(&delivery, payload, deadline).await?);
                if bytes >= BYTES_AT_ONCE {
                    break;
                }
            }
            Ok(())
        };
        let mut outcome = submitted.await;
        for pending in under_way {
            match pending.outcome(deadline).await {
                Ok(Reply::Refused(refusal)) => report.refusals.push((report.end, refusal)),
                Ok(_) => {}
                Err(error) => {
                    outcome = Err(error);
                    break;
                }
            }
            report.end += 1;
        }
        if report.end > oldest {
            source.propose(&Command::Delivered(report), None, crate::deadline()).await?;
        }
        outcome
    }

    /// What the target shard is to store, or why it cannot.
    async fn pack(&self, source: &Shard, parcel: Parcel) -> Result<Result<(Cargo, Bytes)>> {
        let Parcel { target, runs, origin } = parcel;
        if runs.is_empty() {
            return Ok(Err(Error::invalid("the parcel's content was lost with a replica")));
        }
        let (count, loaded) = (runs.len(), bodies::load(source, runs).await?);
        if loaded.len() < count {
            return Err(Error::unavailable("another leader has delivered the parcel"));
        }
        match target {
            Target::Entity(key) => self.pack_messages(key, loaded, origin).await,
            Target::Hub(hub, partition) => {
                let (Items { bytes, lens }, encoding) = match origin {
                    Some(_) => (as_events(&loaded)?, Encoding::Native),
                    None => {
                        (Items::concat(loaded.iter().map(|it| &it.items)), loaded[0].run.encoding)
                    }
                };
                if let (Some(_), Err(refusal)) = (origin, batch::check_size(&bytes)) {
                    return Ok(Err(refusal));
                }
                let (event_count, len) = (lens.len() as u32, bytes.len() as u32);
                let append = Append {
                    hub,
                    partition,
                    encoding,
                    event_count,
                    len,
                    producer: None,
                    chosen_among: None,
                    kafka: None,
                    checksum: None,
                };
                Ok(Ok((Cargo::Events(append), bytes)))
            }
        }
    }

    async fn pack_messages(
        &self,
        key: QueueKey,
        loaded: Vec<LoadedRun>,
        origin: Option<Origin>,
    ) -> Result<Result<(Cargo, Bytes)>> {
        let found = match self.find_surely(|table| entities::find_by_id(table, key.entity)).await? {
            Ok(found) => found,
            Err(deleted) => return Ok(Err(deleted)),
        };
        let source = origin.and_then(|it| {
            self.cluster.catalog().read(|table| entities::find_by_id(table, it.queue.entity)).ok()
        });
        let died_in = source.map(|source| source.entity().path.to_string());
        // A batch has one form, and only AMQP's can hold all of the other.
        let has_amqp = loaded.iter().any(|it| it.run.encoding == Encoding::Amqp);
        let encoding = if has_amqp { Encoding::Amqp } else { Encoding::Native };
        let (mut messages, mut parts) = (Vec::new(), Vec::new());
        for loaded in loaded {
            let (run, is_dead) = (&loaded.run, loaded.run.sub_queue == SubQueue::DeadLetters);
            let (stored_as, hops) = (run.encoding, run.traits.hops + u8::from(origin.is_some()));
            let mut items = match (is_dead, &run.changes) {
                (true, _) => loaded.revised(|message| {
                    // A dead letter does not expire, least of all by the time that may have killed it.
                    message.time_to_live = None;
                    message
                        .fields
                        .extend(died_in.clone().map(|path| (Field::DeadLetterSource, path)));
                })?,
                (false, Some(_)) => loaded.revised(|_| {})?,
                (false, None) => loaded.items,
            };
            if stored_as != encoding {
                items = encoding::convert_messages(stored_as, items.bytes, encoding)?;
            }
            for message in encoding::messages(encoding, items.bytes.clone()) {
                messages.push((message?, hops));
            }
            parts.push(items);
        }
        let items = Items::concat(&parts);
        let (payload, fanout) = (
            items.bytes.clone(),
            if origin.is_some() { Fanout::Limited } else { Fanout::Promised },
        );
        let outgoing = Outgoing { encoding, items, messages };
        let mut send = match self.prepare(&found, outgoing, fanout).await {
            Err(refusal) if refusal.kind() == ErrorKind::BatchTooLarge => return Ok(Err(refusal)),
            outcome => outcome?,
        };
        if origin.is_some() {
            send.bytes_elsewhere = Some(self.bytes_elsewhere(found.entity(), key.partition).await?);
        }
        Ok(Ok((Cargo::Messages(key, send), payload)))
    }
}
