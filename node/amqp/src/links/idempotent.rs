//! A link of an idempotent producer, which numbers its events so that it can send them again.
//!
//! A partition remembers a producer's last sequence number. That holds the producer's epoch above the
//! count of its events, so an earlier epoch's batches are out of sequence once a later one has written.

use std::pin::pin;

use tercet_amqp_codec::{Sections, Writer};
use tercet_broker::Target;
use tercet_model::{ErrorKind, ProducerSequence};

use super::sender::{Inlet, answer};
use crate::fault::{Fault, Result};
use crate::link::Link;
use crate::outgoing;
use crate::retry::persist;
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
    /// The number of its next event, which never starts over.
    next: u64,
}

pub(super) async fn serve(link: &mut Link, attach: &Attach, inlet: &Inlet) -> Result<()> {
    let (Target::Hub(hub), Some(partition)) = (&inlet.outlet.target, inlet.partition) else {
        return Err(Fault::not_allowed("an idempotent producer sends to one partition of a hub"));
    };
    // JavaScript's numbers hold no more.
    let id: i64 = attach.property(ID).number().unwrap_or_else(|| rand::random_range(1..1 << 53));
    let end = link.end.clone();
    let stored = || {
        persist(|| {
            end.session().last_sequence(hub.name.clone(), partition, id.cast_unsigned() ^ ID_MARK)
        })
    };
    let mut producer = Producer::resume(id, attach, stored().await?)?;
    end.accept(&producer.terms());

    let mut lapse = pin!(inlet.outlet.lapse());
    loop {
        let (delivery, _ticket) = tokio::select! {
            lapsed = &mut lapse => return Err(lapsed.into()),
            next = link.next_delivery() => match next {
                None => return Ok(()),
                Some(next) => next,
            },
        };
        let outcome = async {
            let parcel = inlet.parcel(&delivery)?;
            let Some(next) = producer.after(&delivery, parcel.count as u64)? else { return Ok(()) };
            let sequence = u64::from(producer.epoch) << EPOCH_SHIFT | next;
            let request = ProducerSequence {
                producer: id.cast_unsigned() ^ ID_MARK,
                sequence,
                previous: None,
            };
            if let Err(error) = inlet.store(parcel.into_bytes(), Some(request)).await {
                if error.kind() == ErrorKind::OutOfSequence {
                    require_unstolen(producer.epoch, stored().await?)?;
                }
                return Err(error.into());
            }
            producer.next = next;
            Ok(())
        };
        answer(&end, delivery.id.into_iter(), outcome.await)?;
    }
}

impl Producer {
    fn resume(id: i64, attach: &Attach, stored: Option<u64>) -> Result<Self> {
        let stored_epoch = stored.map(|sequence| (sequence >> EPOCH_SHIFT) as u16);
        let epoch = attach.property(EPOCH).number().or(stored_epoch).unwrap_or(0);
        require_unstolen(epoch, stored)?;
        let claimed = attach
            .property(NUMBER)
            .number::<i32>()
            .map(|last| (i64::from(last) + 1).rem_euclid(CYCLE as i64) as u64);
        let next = stored.map(|sequence| sequence % (1 << EPOCH_SHIFT)).or(claimed).unwrap_or(0);
        let producer = Self { id, epoch, next };
        claimed.map(|claimed| producer.behind(claimed)).transpose()?;
        Ok(producer)
    }

    fn terms(&self) -> Terms {
        let last = if self.next == 0 { -1 } else { ((self.next - 1) % CYCLE) as i32 };
        let properties = Writer::encode(|out| {
            out.map(|map| {
                _ = map
                    .symbol(ID)
                    .long(self.id)
                    .symbol(EPOCH)
                    .short(self.epoch.cast_signed())
                    .symbol(NUMBER)
                    .int(last)
            });
        });
        Terms { properties, capability: Some(CAPABILITY), ..Terms::default() }
    }

    /// What `next` will be once the delivery's events are stored, or `None` if they have been.
    fn after(&self, delivery: &Delivery, count: u64) -> Result<Option<u64>> {
        let (envelope, mut events) = outgoing::open(delivery)?;
        let first_event = events.next().and_then(|event| Sections::read(event).ok());
        let first = first_event
            .into_iter()
            .chain([envelope])
            .find_map(|it| it.annotations.get(NUMBER).number());
        match self.behind(
            first.ok_or_else(|| Fault::argument("an idempotent producer's event has no number"))?,
        )? {
            0 => Ok(Some(self.next + count)),
            behind if behind >= count => Ok(None),
            _ => Err(self.out_of_order()),
        }
    }

    /// How far a client's number lies before the next one. It must not lie after it.
    fn behind(&self, number: u64) -> Result<u64> {
        Some(self.next.wrapping_sub(number) % CYCLE)
            .filter(|&it| it < CYCLE / 2)
            .ok_or_else(|| self.out_of_order())
    }

    fn out_of_order(&self) -> Fault {
        let description =
            format!("the producer's next event must have the number {}", self.next % CYCLE);
        Fault::new("com.microsoft:out-of-order-sequence", 400, description)
    }
}

fn require_unstolen(epoch: u16, stored: Option<u64>) -> Result<()> {
    match stored.map(|sequence| sequence >> EPOCH_SHIFT).filter(|&later| later > epoch.into()) {
        Some(later) => Err(Fault::new(
            "com.microsoft:producer-epoch-stolen",
            410,
            format!("the producer has written under epoch {later}"),
        )),
        None => Ok(()),
    }
}
