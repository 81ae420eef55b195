//! Deliveries to the client.

use std::collections::BTreeMap;

use tercet_amqp_codec::{Item, Writer};

use super::frame::{Output, Performative};
use super::session::{LinkFlow, SessionState};
use super::{Direction, Event, LinkId, State, Wire, ahead, required};
use crate::fault::Result;

/// More than a transfer's header and fields take.
const TRANSFER_OVERHEAD: usize = 80;
/// Of a session. A client may settle by lock token instead, or never; the oldest are forgotten.
const MAX_UNSETTLED: usize = 1 << 18;

/// What a client asks of a link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Demand {
    pub credit: u32,
    /// It wants what is there now, and then [`Wire::drained`].
    pub drain: bool,
}

/// What a client has done with deliveries of one link.
pub(crate) struct Disposition {
    /// Each with its tag.
    pub deliveries: Vec<(u32, u128)>,
    /// It wants no answer.
    pub is_settled: bool,
    pub state: State,
}

/// What waits for the session's window, or behind something that does.
pub(super) struct Queued {
    pub link: LinkId,
    content: Content,
}

enum Content {
    Delivery(Outgoing, Vec<u8>),
    Drained(LinkFlow),
}

struct Outgoing {
    handle: u32,
    tag: u128,
    is_settled: bool,
    /// How much of it has been written.
    written: usize,
}

impl Queued {
    pub(super) fn len(&self) -> usize {
        if let Content::Delivery(_, message) = &self.content { message.len() } else { 0 }
    }
}

impl Wire {
    pub(crate) fn demand(&mut self, id: LinkId) -> Demand {
        self.attached(id)
            .map(|link| Demand { credit: link.credit, drain: link.drain })
            .unwrap_or_default()
    }

    /// How many messages of these `sizes` the link's session would begin to send at once.
    pub(crate) fn window_for(&self, id: LinkId, sizes: impl IntoIterator<Item = usize>) -> usize {
        let session = self.links.get(&id).and_then(|link| self.sessions.get(&link.channel));
        let open = session.filter(|session| session.queue.is_empty());
        let mut frames = open.map_or(0, |session| session.window as usize);
        let begins = |&size: &usize| {
            let is_open = frames > 0;
            frames =
                frames.saturating_sub(size.div_ceil(self.out.max_frame_bytes - TRANSFER_OVERHEAD));
            is_open
        };
        sizes.into_iter().take_while(begins).count()
    }

    /// Sends a message, whose `tag` is a UUID. Does nothing on a link that has ended.
    pub(crate) fn send(&mut self, id: LinkId, tag: u128, is_settled: bool, message: &[u8]) {
        let Some(link) = self.attached(id) else { return };
        (link.delivery_count, link.credit) =
            (link.delivery_count.wrapping_add(1), link.credit.saturating_sub(1));
        let (channel, mut outgoing) =
            (link.channel, Outgoing { handle: link.handle, tag, is_settled, written: 0 });
        let Some(session) = self.sessions.get_mut(&channel) else { return };
        if !session.queue.is_empty()
            || !session.write(&mut self.out, channel, id, &mut outgoing, message)
        {
            self.queued_bytes += message.len();
            session.queue.push_back(Queued {
                link: id,
                content: Content::Delivery(outgoing, message.to_vec()),
            });
        }
    }

    /// Uses up what is left of a link's credit, if the client still asks for that.
    pub(crate) fn drained(&mut self, id: LinkId) {
        let Some(link) = self.attached(id).filter(|link| link.drain) else { return };
        link.delivery_count = link.delivery_count.wrapping_add(std::mem::take(&mut link.credit));
        let (channel, flow) = (link.channel, link.flow());
        link.drain = false;
        if let Some(session) = self.sessions.get_mut(&channel) {
            session.queue.push_back(Queued { link: id, content: Content::Drained(flow) });
        }
        self.flush_queue(channel);
    }

    pub(super) fn on_credit(
        &mut self,
        id: LinkId,
        delivery_count: Option<u32>,
        credit: u32,
        drain: bool,
    ) {
        // Python's senders grant themselves credit.
        if let Some(link) =
            self.links.get_mut(&id).filter(|link| link.direction == Direction::ToClient)
        {
            link.credit =
                credit.saturating_sub(ahead(link.delivery_count, delivery_count.unwrap_or(0)));
            link.drain = drain;
            self.events.push_back(Event::Flow(id));
        }
    }

    pub(super) fn flush_queue(&mut self, channel: u16) {
        let Some(session) = self.sessions.get_mut(&channel) else { return };
        while let Some(mut queued) = session.queue.pop_front() {
            match &mut queued.content {
                Content::Drained(flow) => session.write_flow(&mut self.out, channel, Some(*flow)),
                Content::Delivery(outgoing, message) => {
                    if !session.write(&mut self.out, channel, queued.link, outgoing, message) {
                        return session.queue.push_front(queued);
                    }
                    self.queued_bytes -= message.len();
                }
            }
        }
    }

    pub(super) fn on_disposition(&mut self, channel: u16, fields: Item<'_>) -> Result<()> {
        let [is_receiver, first, last, is_settled, state] = fields.fields();
        let (first, is_settled): (u32, _) =
            (required(first.number())?, is_settled.flag() == Some(true));
        let (last, state) = (last.number().unwrap_or(first), State::read(state));
        let unsettled = &mut self.session(channel)?.unsettled;
        if is_receiver.flag() != Some(true) || state.verdict.is_none() && !is_settled {
            return Ok(());
        }
        // Ids wrap around.
        let ranges = if first <= last {
            [Some(first..=last), None]
        } else {
            [Some(first..=u32::MAX), Some(0..=last)]
        };
        let mut by_link = BTreeMap::<_, Vec<_>>::new();
        for (&delivery, &(link, tag)) in
            ranges.into_iter().flatten().flat_map(|ids| unsettled.range(ids))
        {
            by_link.entry(link).or_default().push((delivery, tag));
        }
        // After a rollback it can be settled again.
        if state.transaction.is_none() {
            by_link.values().flatten().for_each(|(delivery, _)| _ = unsettled.remove(delivery));
        }
        let event = |(link, deliveries)| {
            Event::Disposition(link, Disposition { deliveries, is_settled, state: state.clone() })
        };
        self.events.extend(by_link.into_iter().map(event));
        Ok(())
    }
}

impl SessionState {
    /// Writes as many frames of a delivery as the window allows, and says whether that was all.
    fn write(
        &mut self,
        out: &mut Output,
        channel: u16,
        link: LinkId,
        outgoing: &mut Outgoing,
        message: &[u8],
    ) -> bool {
        let Outgoing { handle, tag, is_settled, .. } = *outgoing;
        while self.window > 0 {
            // Only now, so that ids have no gaps when a link ends with deliveries waiting.
            if outgoing.written == 0 {
                self.begin_delivery((!is_settled).then_some((link, tag)));
            }
            let rest = &message[outgoing.written..];
            let part = &rest[..rest.len().min(out.max_frame_bytes - TRANSFER_OVERHEAD)];
            let (id, has_more) = (self.next_delivery.wrapping_sub(1), part.len() < rest.len());
            let fields = |list: &mut Writer<'_>| {
                // Azure's tags are lock tokens, in the byte order of .NET.
                list.uint(handle)
                    .uint(id)
                    .binary(&uuid::Uuid::from_u128(tag).to_bytes_le())
                    .uint(0);
                list.flag(is_settled).flag(has_more).nulls(2).flag(false).flag(false).flag(false);
            };
            out.frame_with(channel, Performative::Transfer, fields, part);
            (self.window, self.next_outgoing) =
                (self.window - 1, self.next_outgoing.wrapping_add(1));
            outgoing.written += part.len();
            if !has_more {
                return true;
            }
        }
        false
    }

    fn begin_delivery(&mut self, unsettled: Option<(LinkId, u128)>) {
        self.unsettled.extend(unsettled.map(|it| (self.next_delivery, it)));
        self.next_delivery = self.next_delivery.wrapping_add(1);
        if self.unsettled.len() > MAX_UNSETTLED {
            let oldest = self
                .unsettled
                .range(self.next_delivery..)
                .chain(&self.unsettled)
                .next()
                .map(|(&id, _)| id);
            oldest.map(|id| self.unsettled.remove(&id));
        }
    }
}
