//! A link of an idempotent producer, which numbers its events so that it can send them again.
//!
//! A partition remembers a producer's last sequence numbers. Each holds the producer's epoch above
//! the count of its events, so an earlier epoch's batches are out of sequence once a later one has
//! written. It is the partition that tells a repeat.

use std::pin::pin;

use tercet_amqp_codec::{Sections, Writer};
use tercet_broker::retry::persist;
use tercet_broker::{SendPermit, Target};
use tercet_model::{ErrorKind, ProducerSequence};

use super::sender::{Inlet, answer};
use crate::fault::{Fault, Result};
use crate::link::Link;
use crate::outgoing;
use crate::wire::{Attach, Delivery, Terms};

pub(super) const CAPABILITY: &str = "com.microsoft:idempotent-producer";
const ID: &str = "com.microsoft:producer-id";
const EPOCH: &str = "com.microsoft:producer-epoch";
const NUMBER: &str = "com.microsoft:producer-sequence-number";
const EPOCH_SHIFT: u32 = 48;
/// Clients' numbers start over here.
const CYCLE: u64 = 1 << 31;
/// Keeps the ids that applications choose apart from those of other protocols.
const ID_MARK: u64 = 0xa391_0000_0000_0000;

struct Producer {
    id: i64,
    epoch: u16,
    /// The number of its next event, which never starts over. An epoch may begin with any.
    next: Option<u64>,
}

/// What a partition's sequence number says of a producer.
#[derive(Clone, Copy)]
struct Written {
    epoch: u16,
    next: u64,
}

impl From<u64> for Written {
    fn from(sequence: u64) -> Self {
        Self { epoch: (sequence >> EPOCH_SHIFT) as u16, next: sequence % (1 << EPOCH_SHIFT) }
    }
}

pub(super) async fn serve(
    link: &mut Link,
    attach: &Attach,
    inlet: &Inlet,
    permit: &SendPermit,
) -> Result<()> {
    let (Target::Hub(hub), Some(partition)) = (&inlet.target, inlet.partition) else {
        return Err(Fault::not_allowed("an idempotent producer sends to one partition of a hub"));
    };
    // JavaScript's numbers hold no more.
    let id: i64 = attach.property(ID).number().unwrap_or_else(|| rand::random_range(1..1 << 53));
    let (end, marked_id) = (link.end.clone(), id.cast_unsigned() ^ ID_MARK);
    let stored = || async {
        let last =
            persist(|| end.requester().last_sequence(hub.name.clone(), partition, marked_id));
        Result::<_>::Ok(last.await?.map(Written::from))
    };
    let (mut producer, terms) = Producer::resume(id, attach, stored().await?)?;
    end.accept(&terms);

    let mut lapse = pin!(permit.lapse());
    loop {
        let (delivery, _ticket) = tokio::select! {
            lapsed = &mut lapse => return Err(lapsed.into()),
            next = link.next_delivery() => match next {
                None => return Ok(()),
                Some(next) => next,
            },
        };
        let outcome = async {
            let consignment = inlet.consignment(&delivery)?;
            let next = producer.after(first_number(&delivery)?, consignment.count as u64)?;
            let sequence = u64::from(producer.epoch) << EPOCH_SHIFT | next;
            let request = ProducerSequence { producer: marked_id, sequence, previous: None };
            match inlet.store(consignment, Some(request)).await {
                Err(error) if error.kind() == ErrorKind::OutOfSequence => {
                    producer.learn(stored().await?)?;
                    return Err(producer.out_of_order());
                }
                outcome => outcome?,
            }
            producer.next = producer.next.max(Some(next));
            Ok(())
        };
        answer(&end, delivery.id.into_iter(), outcome.await)?;
    }
}

fn first_number(delivery: &Delivery) -> Result<i32> {
    let (envelope, mut events) = outgoing::open(delivery)?;
    let first_event = events.next().and_then(|event| Sections::read(event).ok());
    let mut places = first_event.into_iter().chain([envelope]);
    let number = places.find_map(|it| it.annotations.get(NUMBER).number());
    number.ok_or_else(|| Fault::argument("an idempotent producer's event has no number"))
}

impl Producer {
    fn resume(id: i64, attach: &Attach, stored: Option<Written>) -> Result<(Self, Terms)> {
        let epoch = attach.property(EPOCH).number().or(stored.map(|it| it.epoch)).unwrap_or(0);
        let mut producer = Self { id, epoch, next: None };
        producer.learn(stored)?;
        // A client goes on from the number that it is told. Told more than it has claimed, it would
        // give new numbers to a batch that was stored without its knowing.
        let last = match attach.property(NUMBER).number::<i32>() {
            Some(claimed) => producer.after(claimed.wrapping_add(1), 0).map(|_| claimed)?,
            None => stored.map_or(-1, |it| (it.next.wrapping_sub(1) % CYCLE) as i32),
        };
        let terms = producer.terms(last);
        Ok((producer, terms))
    }

    /// Fails if a later epoch has written.
    fn learn(&mut self, stored: Option<Written>) -> Result<()> {
        if let Some(Written { epoch, .. }) = stored.filter(|it| it.epoch > self.epoch) {
            let description = format!("the producer has written under epoch {epoch}");
            return Err(Fault::new("com.microsoft:producer-epoch-stolen", 410, description));
        }
        self.next = stored.filter(|it| it.epoch == self.epoch).map(|it| it.next);
        Ok(())
    }

    fn terms(&self, last: i32) -> Terms {
        let properties = Writer::encode(|out| {
            out.map(|map| {
                map.symbol(ID).long(self.id);
                map.symbol(EPOCH).short(self.epoch.cast_signed());
                map.symbol(NUMBER).int(last);
            });
        });
        Terms { properties, capability: Some(CAPABILITY), ..Terms::default() }
    }

    /// The number after `count` events from the client's `first`, which are all new or all repeats.
    fn after(&self, first: i32, count: u64) -> Result<u64> {
        let first = u64::from(first.cast_unsigned()) % CYCLE;
        let Some(next) = self.next else { return Ok(first + count) };
        let behind = next.wrapping_sub(first) % CYCLE;
        let fits = behind == 0 || (count..CYCLE / 2).contains(&behind);
        (next + count).checked_sub(behind).filter(|_| fits).ok_or_else(|| self.out_of_order())
    }

    fn out_of_order(&self) -> Fault {
        let next = self.next.unwrap_or(0) % CYCLE;
        let description = format!("the producer's next event must have the number {next}");
        Fault::new("com.microsoft:out-of-order-sequence", 400, description)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_follow_on_or_repeat_also_where_they_start_over() {
        let after =
            |next, first, count| Producer { id: 1, epoch: 0, next }.after(first, count).ok();
        assert_eq!(after(None, 7, 2), Some(9));
        assert_eq!([after(Some(5), 5, 2), after(Some(5), 3, 2)], [Some(7), Some(5)]);
        assert_eq!([after(Some(5), 6, 2), after(Some(5), 4, 2)], [None; 2]);
        assert_eq!(after(Some(CYCLE + 1), 1, 2), Some(CYCLE + 3));
        assert_eq!(after(Some(CYCLE + 1), i32::MAX, 2), Some(CYCLE + 1));
    }
}
