//! Sessions, and the flow frames that carry their windows.

use std::collections::{BTreeMap, HashMap, VecDeque};

use tercet_amqp_codec::{Item, Writer};

use super::frame::{Output, Performative};
use super::sending::Queued;
use super::{Event, LinkId, Wire, ahead, required};
use crate::fault::{Fault, Result};

/// This end holds a client back by not reading, so its window never closes.
const WINDOW: u32 = 1 << 30;

#[derive(Default)]
pub(super) struct SessionState {
    pub handles: HashMap<u32, LinkId>,
    /// Count frames.
    pub next_incoming: u32,
    pub next_outgoing: u32,
    /// How many more frames of deliveries the client takes.
    pub window: u32,
    pub next_delivery: u32,
    pub queue: VecDeque<Queued>,
    /// By delivery id: the link, and the tag.
    pub unsettled: BTreeMap<u32, (LinkId, u128)>,
}

/// A link's part of a flow frame.
#[derive(Clone, Copy)]
pub(super) struct LinkFlow {
    pub handle: u32,
    pub delivery_count: u32,
    pub credit: u32,
    pub drain: bool,
}

impl SessionState {
    pub(super) fn write_flow(&self, out: &mut Output, channel: u16, link: Option<LinkFlow>) {
        out.frame(channel, Performative::Flow, |list| {
            list.uint(self.next_incoming).uint(WINDOW).uint(self.next_outgoing).uint(WINDOW);
            match link {
                Some(it) => list
                    .uint(it.handle)
                    .uint(it.delivery_count)
                    .uint(it.credit)
                    .null()
                    .flag(it.drain),
                None => list.nulls(4).flag(false),
            };
            list.flag(false).null();
        });
    }
}

impl Wire {
    pub(super) fn on_begin(&mut self, channel: u16, fields: Item<'_>) -> Result<()> {
        let [_, next_incoming, window] = fields.fields();
        self.require_room(self.sessions.len(), "sessions")?;
        let session = SessionState {
            next_incoming: required(next_incoming.number())?,
            window: required(window.number())?,
            ..SessionState::default()
        };
        if self.sessions.insert(channel, session).is_some() {
            return Err(Fault::not_allowed(format!("channel {channel} has a session already")));
        }
        self.out.frame(channel, Performative::Begin, |list: &mut Writer<'_>| {
            list.ushort(channel).uint(0).uint(WINDOW).uint(WINDOW).uint(u32::MAX).nulls(3);
        });
        Ok(())
    }

    pub(super) fn on_end(&mut self, channel: u16) {
        let ids = self
            .sessions
            .get(&channel)
            .map(|session| Vec::from_iter(session.handles.values().copied()));
        let Some(ids) = ids else { return };
        for id in ids {
            // JavaScript's SDK waits a minute for the answer to a detach that it sent just before.
            if self.links.get(&id).is_some_and(|link| link.is_ending()) {
                self.detach(id, None);
            }
            self.forget(id);
            self.events.push_back(Event::Detached(id));
        }
        self.sessions.remove(&channel);
        self.out.frame(channel, Performative::End, |list| _ = list.null());
    }

    pub(super) fn on_flow(&mut self, channel: u16, fields: Item<'_>) -> Result<()> {
        let [next_incoming, window, _, _, handle, delivery_count, credit, _, drain, echo] =
            fields.fields();
        let session = self.session(channel)?;
        let under_way = ahead(session.next_outgoing, next_incoming.number().unwrap_or(0));
        session.window = required(window.number::<u32>())?.saturating_sub(under_way);
        let link = handle.number().and_then(|handle| session.handles.get(&handle)).copied();
        if let (Some(id), Some(credit)) = (link, credit.number()) {
            self.on_credit(id, delivery_count.number(), credit, drain.flag() == Some(true));
        }
        self.flush_queue(channel);
        if echo.flag() == Some(true) {
            let flow = link.and_then(|id| Some(self.attached(id)?.flow()));
            self.sessions[&channel].write_flow(&mut self.out, channel, flow);
        }
        Ok(())
    }

    pub(super) fn session(&mut self, channel: u16) -> Result<&mut SessionState> {
        self.sessions
            .get_mut(&channel)
            .ok_or_else(|| Fault::not_allowed(format!("channel {channel} has no session")))
    }
}
