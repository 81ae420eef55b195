//! Deliveries from the client.

use bytes::Bytes;
use tercet_amqp_codec::Item;

use super::frame::{MAX_FRAME_BYTES, Performative};
use super::{Answer, Direction, Event, LinkId, State, Wire, required};
use crate::fault::{Fault, Result};

/// Azure's. It leaves room within a batch's limit for what is added to a message.
pub(super) const MAX_MESSAGE_BYTES: usize = 1_046_528;
/// For all of a connection's links together.
const MAX_PARTIAL_BYTES: usize = 32 << 20;
/// Credit is not what bounds memory: Python's SDK ignores it. So it is generous, and never policed.
const CREDIT: u32 = 10_000;

pub(crate) struct Delivery {
    /// `None` if the client has settled it, and wants no answer.
    pub id: Option<u32>,
    pub format: u32,
    pub transaction: Option<Vec<u8>>,
    pub payload: Bytes,
}

pub(super) struct Partial {
    delivery: Delivery,
    parts: Vec<u8>,
    /// Of all its frames so far. Those of a delivery that is too large are not kept.
    size: usize,
}

impl Partial {
    pub(super) fn len(&self) -> usize {
        self.parts.len()
    }
}

impl Wire {
    pub(super) fn on_transfer(
        &mut self,
        channel: u16,
        fields: Item<'_>,
        payload: Bytes,
    ) -> Result<()> {
        let [handle, delivery_id, _, format, settled, more, _, state, _, aborted] = fields.fields();
        let session = self.session(channel)?;
        session.next_incoming = session.next_incoming.wrapping_add(1);
        let unattached =
            || Fault::new("amqp:session:unattached-handle", 400, "a transfer names no link");
        let id = *session.handles.get(&required(handle.number())?).ok_or_else(unattached)?;
        let Some(link) = self.links.get_mut(&id).filter(|link| !link.is_ending()) else {
            return Ok(());
        };
        if link.direction == Direction::ToClient {
            return Err(Fault::not_allowed("a transfer came on a link that receives"));
        }

        let Partial { mut delivery, mut parts, mut size } = match link.partial.take() {
            Some(partial) => partial,
            None => {
                (link.delivery_count, link.credit) =
                    (link.delivery_count.wrapping_add(1), link.credit.saturating_sub(1));
                let (id, format) =
                    (Some(required(delivery_id.number())?), format.number().unwrap_or(0));
                Partial {
                    delivery: Delivery { id, format, transaction: None, payload: Bytes::new() },
                    parts: Vec::new(),
                    size: 0,
                }
            }
        };
        self.partial_bytes -= parts.len();
        delivery.id.take_if(|_| settled.flag() == Some(true));
        delivery.transaction = delivery.transaction.or_else(|| State::read(state).transaction);
        let is_low = link.credit < CREDIT / 2;
        size += payload.len();
        if aborted.flag() == Some(true) {
            return Ok(());
        } else if size > MAX_MESSAGE_BYTES {
            let description =
                format!("a message or a batch takes at most {MAX_MESSAGE_BYTES} bytes");
            let fault = Fault::new("amqp:link:message-size-exceeded", 403, description);
            // Python's SDK takes a detach for a broken connection, and would send it all again.
            match (delivery.id, more.flag()) {
                (None, _) => self.detach(id, Some(&fault)),
                (_, Some(true)) => {
                    link.partial = Some(Partial { delivery, parts: Vec::new(), size })
                }
                (refused, _) => self.settle(id, refused, &Answer::Failed(fault)),
            }
        } else if more.flag() == Some(true) {
            parts.extend_from_slice(&payload);
            self.partial_bytes += parts.len();
            link.partial = Some(Partial { delivery, parts, size });
        } else {
            delivery.payload = if parts.is_empty() {
                payload
            } else {
                parts.extend_from_slice(&payload);
                parts.into()
            };
            self.events.push_back(Event::Delivery(id, delivery));
        }
        if is_low {
            self.grant_credit(id);
        }
        let limit = if self.is_authenticated { MAX_PARTIAL_BYTES } else { MAX_FRAME_BYTES };
        if self.partial_bytes > limit {
            return Err(Fault::too_many(format!(
                "unfinished deliveries take more than {limit} bytes"
            )));
        }
        Ok(())
    }

    pub(crate) fn grant_credit(&mut self, id: LinkId) {
        let Some(link) = self.attached(id).filter(|link| link.direction == Direction::FromClient)
        else {
            return;
        };
        link.credit = CREDIT;
        let (channel, flow) = (link.channel, link.flow());
        self.sessions[&channel].write_flow(&mut self.out, channel, Some(flow));
    }

    /// Settles deliveries of a link, whichever way they went.
    pub(crate) fn settle(
        &mut self,
        id: LinkId,
        deliveries: impl IntoIterator<Item = u32>,
        answer: &Answer,
    ) {
        let Some(link) = self.links.get(&id) else { return };
        let mut deliveries = deliveries.into_iter().peekable();
        while let Some(first) = deliveries.next() {
            let mut last = first;
            while let Some(next) = deliveries.next_if(|&next| Some(next) == last.checked_add(1)) {
                last = next;
            }
            self.out.frame(link.channel, Performative::Disposition, |list| {
                list.flag(link.direction == Direction::FromClient)
                    .uint(first)
                    .uint(last)
                    .flag(true);
                answer.write(list);
                list.flag(false);
            });
        }
    }
}
