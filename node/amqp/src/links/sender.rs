//! A link on which a client sends to a hub, queue or topic.
//!
//! It works in rounds. Whatever has arrived during one round shares the batches of the next, so a client
//! that sends messages one by one gets the speed of batches, and a retry cannot reorder anything.

use std::pin::pin;

use futures::future::join_all;
use tercet_broker::retry::{Numbers, persist};
use tercet_broker::{Batch, Encoding, MessageBatch, Outlet, Requester, Target};
use tercet_model::limits::{
    MAX_BATCH_BYTES, MAX_BATCH_COPIES, MAX_BATCH_MESSAGES, MAX_SQL_RULES, MAX_SUBSCRIPTIONS,
};
use tercet_model::{EntityKind, ErrorKind, PartitionId, ProducerSequence};

use super::idempotent;
use crate::address::{Address, HubInlet};
use crate::fault::{Fault, Result};
use crate::link::{Link, LinkEnd, Ticket};
use crate::outgoing::{self, Parcel, Route};
use crate::wire::{Answer, Attach, Delivery, Terms, Verdict};

/// Batches in one round. Each has another key or partition.
const LANES: usize = 16;
/// So many make no more copies than a batch may, whatever a topic's rules are.
const MAX_JOINED_IN_TOPIC: usize = MAX_BATCH_COPIES / (MAX_SUBSCRIPTIONS + MAX_SQL_RULES) as usize;

pub(super) struct Inlet {
    requester: Requester,
    pub target: Target,
    pub partition: Option<PartitionId>,
    publisher: Option<String>,
}

#[derive(Default)]
struct Lane {
    parcel: Parcel,
    deliveries: Vec<(Option<u32>, Ticket)>,
}

pub(super) async fn serve(link: &mut Link, attach: &Attach, address: Address) -> Result<()> {
    // .NET's "send via" names the real target so. A transaction here reaches any entity anyway.
    let destination = attach.property("com.microsoft:transfer-destination-address").text();
    let (end, address) = (link.end.clone(), destination.map_or(address, Address::parse));
    let (mut inlet, outlet) = Inlet::open(end.requester(), &address).await?;
    if attach.desires(idempotent::CAPABILITY) {
        return idempotent::serve(link, attach, &inlet, &outlet).await;
    }
    end.accept(&Terms::default());

    let (mut lapse, mut numbers, mut held_over) =
        (pin!(outlet.lapse()), Vec::<Numbers>::new(), None);
    loop {
        let mut lanes = Vec::from_iter(held_over.take());
        let mut next = match lanes.is_empty() {
            false => link.waiting_delivery(),
            true => tokio::select! {
                lapsed = &mut lapse => return Err(lapsed.into()),
                next = link.next_delivery() => match next {
                    None => return Ok(()),
                    next => next,
                },
            },
        };
        end.shared.broker.refresh(&mut inlet.target);
        while let Some((delivery, ticket)) = next {
            held_over =
                inlet.take(&end, delivery, ticket).and_then(|lane| inlet.join(&mut lanes, lane));
            next = if held_over.is_some() { None } else { link.waiting_delivery() };
        }
        numbers.resize_with(numbers.len().max(lanes.len()), Numbers::default);
        let stored =
            lanes.into_iter().zip(&mut numbers).map(|(Lane { parcel, deliveries }, numbers)| {
                let (request, inlet, end) = (numbers.issue(), &inlet, &end);
                async move {
                    answer(
                        end,
                        deliveries.iter().filter_map(|it| it.0),
                        inlet.store(parcel, request).await.map_err(Fault::from),
                    )
                }
            });
        join_all(stored).await.into_iter().collect::<Result<()>>()?;
    }
}

/// Fails if the link must end instead.
pub(super) fn answer(
    end: &LinkEnd,
    deliveries: impl Iterator<Item = u32>,
    outcome: Result<()>,
) -> Result<()> {
    match outcome {
        Ok(()) => end.settle(deliveries, &Answer::ACCEPTED),
        Err(fault) if fault.is_transient() => return Err(fault),
        Err(fault) => end.settle(deliveries, &Answer::Failed(fault)),
    }
    Ok(())
}

impl Inlet {
    async fn open(requester: &Requester, address: &Address) -> Result<(Self, Outlet)> {
        let (hub, partition, publisher) = match address.hub_inlet() {
            Some(HubInlet::Partition(hub, id)) => (Some(hub), Some(id), None),
            Some(HubInlet::Publisher(hub, name)) => (Some(hub), None, Some(name)),
            None => (None, None, None),
        };
        let through = |outlet: Outlet, partition, publisher| {
            let (requester, target) = (requester.clone(), outlet.target.clone());
            (Self { requester, target, partition, publisher }, outlet)
        };
        if let Some(hub) = hub {
            match persist(|| requester.hub_outlet(hub.clone(), partition, publisher.as_deref()))
                .await
            {
                // A queue's name may look like that too.
                Err(error) if error.kind() == ErrorKind::HubNotFound && address.name().is_ok() => {}
                outlet => return Ok(through(outlet?, partition, publisher)),
            }
        }
        let name = address.name()?;
        Ok(through(persist(|| requester.outlet(name.clone())).await?, None, None))
    }

    pub(super) fn parcel(&self, delivery: &Delivery) -> Result<Parcel> {
        let parcel = match &self.target {
            Target::Hub(hub) => {
                Parcel::of_events(delivery, self.publisher.as_deref(), hub.partition_count)?
            }
            Target::Entity(entity) => Parcel::of_messages(delivery, entity)?,
        };
        Ok(Parcel { route: self.partition.map_or(parcel.route, Route::Partition), ..parcel })
    }

    /// Returns a lane for the delivery alone, unless that has been answered here.
    fn take(&self, end: &LinkEnd, delivery: Delivery, ticket: Ticket) -> Option<Lane> {
        let answer = match (self.parcel(&delivery), delivery.transaction) {
            (Ok(parcel), None) => {
                return Some(Lane { parcel, deliveries: vec![(delivery.id, ticket)] });
            }
            (Ok(parcel), Some(id)) => {
                let added = end.shared.transactions.send(
                    &id,
                    &self.target,
                    self.partition,
                    parcel.into_bytes(),
                );
                added.map(|()| Answer::Done(Verdict::Accepted, Some(id)))
            }
            (Err(fault), transaction) => {
                transaction.inspect(|id| end.shared.transactions.doom(id, &fault));
                Err(fault)
            }
        };
        end.settle(delivery.id, &answer.unwrap_or_else(Answer::Failed));
        None
    }

    /// Gives the lane back if it must wait for the next round.
    fn join(&self, lanes: &mut Vec<Lane>, mut next: Lane) -> Option<Lane> {
        let max_count = match &self.target {
            Target::Entity(it) if it.kind == EntityKind::Topic => MAX_JOINED_IN_TOPIC,
            // Near its quota, it may have room for one and not for two.
            Target::Entity(it)
                if it.settings.max_bytes.is_some_and(|max| max < 64 * MAX_BATCH_BYTES as u64) =>
            {
                1
            }
            Target::Entity(_) => MAX_BATCH_MESSAGES,
            Target::Hub(_) => usize::MAX,
        };
        let has_room = lanes.len() < LANES;
        match lanes.iter_mut().find(|lane| lane.parcel.route == next.parcel.route) {
            None if has_room => lanes.push(next),
            Some(Lane { parcel, deliveries })
                if parcel.count + next.parcel.count <= max_count
                    && parcel.bytes.len() + next.parcel.bytes.len() <= MAX_BATCH_BYTES =>
            {
                parcel.count += next.parcel.count;
                parcel.bytes.append(&mut next.parcel.bytes);
                deliveries.append(&mut next.deliveries);
            }
            _ => return Some(next),
        }
        None
    }

    pub(super) async fn store(
        &self,
        parcel: Parcel,
        request: Option<ProducerSequence>,
    ) -> tercet_model::Result<()> {
        let (Self { requester, publisher, .. }, encoding) = (self, Encoding::Amqp);
        match &self.target {
            Target::Hub(hub) => {
                let partition =
                    if let Route::Partition(id) = parcel.route { Some(id) } else { None };
                for (place, bytes) in (0..).zip(outgoing::batches(parcel.into_bytes())?) {
                    let producer =
                        request.map(|it| ProducerSequence { producer: it.producer ^ place, ..it });
                    let batch = || {
                        let (hub, publisher) = (hub.name.clone().into(), publisher.clone());
                        Batch {
                            hub,
                            partition,
                            producer,
                            publisher,
                            encoding,
                            bytes: bytes.clone(),
                        }
                    };
                    persist(|| requester.produce(batch())).await?;
                }
            }
            Target::Entity(entity) => {
                let bytes = parcel.into_bytes();
                let batch = || {
                    let (entity, bytes) = (entity.path.name.clone(), bytes.clone());
                    MessageBatch { entity, id: None, request, partition: None, encoding, bytes }
                };
                persist(|| requester.send(batch())).await?;
            }
        }
        Ok(())
    }
}
