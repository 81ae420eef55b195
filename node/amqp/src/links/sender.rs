//! A link on which a client sends to a hub, queue or topic.
//!
//! It works in rounds. Whatever has arrived during one round shares the batches of the next, so a client
//! that sends messages one by one gets the speed of batches, and a retry cannot reorder anything.

use std::pin::pin;

use futures::future::join_all;
use tercet_broker::retry::{Numbers, persist, persist_change};
use tercet_broker::{Batch, Encoding, MessageBatch, Requester, SendPermit, Target};
use tercet_model::limits::{
    MAX_BATCH_BYTES, MAX_BATCH_COPIES, MAX_BATCH_MESSAGES, MAX_SQL_RULES, MAX_SUBSCRIPTIONS,
};
use tercet_model::{EntityKind, ErrorKind, PartitionId, ProducerSequence};

use super::idempotent;
use crate::address::{Address, HubInlet};
use crate::fault::{Fault, Result};
use crate::link::{Link, LinkEnd, Ticket};
use crate::outgoing::{self, Consignment, Route};
use crate::wire::{Answer, Attach, Delivery, Terms, Verdict};

/// Batches in one round. Each has another key or partition.
const BATCHES_PER_ROUND: usize = 16;
/// So many make no more copies than a batch may, whatever a topic's rules are.
const MAX_JOINED_IN_TOPIC: usize = MAX_BATCH_COPIES / (MAX_SUBSCRIPTIONS + MAX_SQL_RULES) as usize;

pub(super) struct Inlet {
    requester: Requester,
    pub target: Target,
    pub partition: Option<PartitionId>,
    publisher: Option<String>,
}

/// Deliveries that share a batch.
#[derive(Default)]
struct Joined {
    consignment: Consignment,
    deliveries: Vec<(Option<u32>, Ticket)>,
}

pub(super) async fn serve(link: &mut Link, attach: &Attach, address: Address) -> Result<()> {
    // .NET's "send via" names the real target so. A transaction here reaches any entity anyway.
    let destination = attach.property("com.microsoft:transfer-destination-address").text();
    let (end, address) = (link.end.clone(), destination.map_or(address, Address::parse));
    let (mut inlet, permit) = Inlet::open(end.requester(), &address).await?;
    if attach.desires(idempotent::CAPABILITY) {
        return idempotent::serve(link, attach, &inlet, &permit).await;
    }
    end.accept(&Terms::default());

    let (mut lapse, mut numbers, mut held_over) =
        (pin!(permit.lapse()), Vec::<Numbers>::new(), None);
    loop {
        let mut round = Vec::from_iter(held_over.take());
        let mut next = match round.is_empty() {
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
            held_over = inlet
                .take(&end, delivery, ticket)
                .and_then(|joined| inlet.join(&mut round, joined));
            next = if held_over.is_some() { None } else { link.waiting_delivery() };
        }
        numbers.resize_with(numbers.len().max(round.len()), Numbers::default);
        let stored = round.into_iter().zip(&mut numbers).map(
            |(Joined { consignment, deliveries }, numbers)| {
                let (request, inlet, end) = (numbers.issue(), &inlet, &end);
                async move {
                    answer(
                        end,
                        deliveries.iter().filter_map(|it| it.0),
                        inlet.store(consignment, request).await.map_err(Fault::from),
                    )
                }
            },
        );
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
    async fn open(requester: &Requester, address: &Address) -> Result<(Self, SendPermit)> {
        let (hub, partition, publisher) = match address.hub_inlet() {
            Some(HubInlet::Partition(hub, id)) => (Some(hub), Some(id), None),
            Some(HubInlet::Publisher(hub, name)) => (Some(hub), None, Some(name)),
            None => (None, None, None),
        };
        let through = |permit: SendPermit, partition, publisher| {
            let (requester, target) = (requester.clone(), permit.target.clone());
            (Self { requester, target, partition, publisher }, permit)
        };
        if let Some(hub) = hub {
            match persist(|| {
                requester.hub_send_permit(hub.clone(), partition, publisher.as_deref())
            })
            .await
            {
                // A queue's name may look like that too.
                Err(error) if error.kind() == ErrorKind::HubNotFound && address.name().is_ok() => {}
                permit => return Ok(through(permit?, partition, publisher)),
            }
        }
        let name = address.name()?;
        Ok(through(persist(|| requester.send_permit(name.clone())).await?, None, None))
    }

    pub(super) fn consignment(&self, delivery: &Delivery) -> Result<Consignment> {
        let consignment = match &self.target {
            Target::Hub(hub) => {
                Consignment::of_events(delivery, self.publisher.as_deref(), hub.partition_count)?
            }
            Target::Entity(entity) => Consignment::of_messages(delivery, entity)?,
        };
        Ok(Consignment {
            route: self.partition.map_or(consignment.route, Route::Partition),
            ..consignment
        })
    }

    /// Returns a batch of the delivery alone, unless that has been answered here.
    fn take(&self, end: &LinkEnd, delivery: Delivery, ticket: Ticket) -> Option<Joined> {
        let answer = match (self.consignment(&delivery), delivery.transaction) {
            (Ok(consignment), None) => {
                return Some(Joined { consignment, deliveries: vec![(delivery.id, ticket)] });
            }
            (Ok(consignment), Some(id)) => {
                let added = end.shared.transactions.send(
                    &id,
                    &self.target,
                    self.partition,
                    consignment.into_bytes(),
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

    /// Gives `next` back if it must wait for the next round.
    fn join(&self, round: &mut Vec<Joined>, mut next: Joined) -> Option<Joined> {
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
        let has_room = round.len() < BATCHES_PER_ROUND;
        match round.iter_mut().find(|joined| joined.consignment.route == next.consignment.route) {
            None if has_room => round.push(next),
            Some(Joined { consignment, deliveries })
                if consignment.count + next.consignment.count <= max_count
                    && consignment.bytes.len() + next.consignment.bytes.len()
                        <= MAX_BATCH_BYTES =>
            {
                consignment.count += next.consignment.count;
                consignment.bytes.append(&mut next.consignment.bytes);
                deliveries.append(&mut next.deliveries);
            }
            _ => return Some(next),
        }
        None
    }

    pub(super) async fn store(
        &self,
        consignment: Consignment,
        request: Option<ProducerSequence>,
    ) -> tercet_model::Result<()> {
        let (Self { requester, publisher, .. }, encoding) = (self, Encoding::Amqp);
        match &self.target {
            Target::Hub(hub) => {
                let partition =
                    if let Route::Partition(id) = consignment.route { Some(id) } else { None };
                for (place, bytes) in (0..).zip(outgoing::batches(consignment.into_bytes())?) {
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
                    persist_change(|| requester.produce(batch())).await?;
                }
            }
            Target::Entity(entity) => {
                let bytes = consignment.into_bytes();
                let batch = || {
                    let (entity, bytes) = (entity.path.name.clone(), bytes.clone());
                    MessageBatch { entity, id: None, request, partition: None, encoding, bytes }
                };
                persist_change(|| requester.send(batch())).await?;
            }
        }
        Ok(())
    }
}
