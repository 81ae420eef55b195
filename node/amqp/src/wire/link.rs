//! Attaching and detaching links.

use tercet_amqp_codec::{Item, Writer};

use super::frame::Performative;
use super::receiving::{MAX_MESSAGE_BYTES, Partial};
use super::session::LinkFlow;
use super::{Event, Wire, required};
use crate::fault::{Fault, Result};

const SOURCE: u64 = 0x28;
const TARGET: u64 = 0x29;
const COORDINATOR: u64 = 0x30;
const DISTRIBUTION_FIELD: usize = 6;
const FILTER_FIELD: usize = 7;
const SETTLED_MODE: u8 = 1;
const MIXED_MODE: u8 = 2;

/// Never reused within a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct LinkId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    FromClient,
    ToClient,
}

/// A client's request for a link.
#[derive(Clone)]
pub(crate) struct Attach {
    pub channel: u16,
    encoded: Vec<u8>,
}

impl Attach {
    fn field(&self, at: usize) -> Item<'_> {
        Item::of(&self.encoded).items().nth(at).unwrap_or(Item::NULL)
    }

    pub(crate) fn name(&self) -> &str {
        self.field(0).text().unwrap_or_default()
    }

    pub(crate) fn direction(&self) -> Direction {
        if self.field(2).flag() == Some(true) { Direction::ToClient } else { Direction::FromClient }
    }

    /// Whether the client wants its deliveries settled when they are sent.
    pub(crate) fn wants_settled(&self) -> bool {
        self.field(3).number() == Some(SETTLED_MODE)
    }

    /// That of this end.
    pub(crate) fn address(&self) -> Option<&str> {
        let terminus = if self.direction() == Direction::ToClient { 5 } else { 6 };
        self.field(terminus).fields::<1>()[0].text()
    }

    /// That of a receiving client's own end.
    pub(crate) fn target_address(&self) -> Option<&str> {
        self.field(6).fields::<1>()[0].text()
    }

    pub(crate) fn is_for_transactions(&self) -> bool {
        self.field(6).described_as(&[(COORDINATOR, "amqp:coordinator:list")]) == Some(COORDINATOR)
    }

    pub(crate) fn filters(&self) -> Item<'_> {
        self.field(5).fields::<8>()[FILTER_FIELD]
    }

    /// Fails if it has any filter but the `known` one.
    pub(crate) fn require_no_filter_but(&self, known: &str) -> Result<()> {
        let mut names = self.filters().entries().map(|(name, _)| name.text().unwrap_or_default());
        names.find(|&name| name != known).map_or(Ok(()), |name| {
            let description =
                format!("the filter {name:?} is not supported; this link takes {known}");
            Err(Fault::unsupported(description))
        })
    }

    /// Whether it wants the messages left where they are.
    pub(crate) fn browses(&self) -> bool {
        self.field(5).fields::<7>()[DISTRIBUTION_FIELD].text() == Some("copy")
    }

    pub(crate) fn desires(&self, capability: &str) -> bool {
        self.field(12).one_or_many().any(|it| it.text() == Some(capability))
    }

    pub(crate) fn property(&self, name: &str) -> Item<'_> {
        self.field(13).get(name)
    }
}

/// What this end adds when it accepts a link. Each is an encoded map, or empty.
#[derive(Default)]
pub(crate) struct Terms {
    /// The filters that are in force.
    pub filters: Vec<u8>,
    pub properties: Vec<u8>,
    pub capability: Option<&'static str>,
}

pub(super) struct LinkState {
    pub channel: u16,
    pub handle: u32,
    pub direction: Direction,
    pub delivery_count: u32,
    pub credit: u32,
    pub drain: bool,
    pub partial: Option<Partial>,
    /// Until it has been answered.
    request: Option<Attach>,
    /// Whether the client has detached, and if so whether it has closed the link.
    detached_by_client: Option<bool>,
    is_detached_here: bool,
}

impl LinkState {
    pub(super) fn flow(&self) -> LinkFlow {
        let Self { handle, delivery_count, credit, drain, .. } = *self;
        LinkFlow { handle, delivery_count, credit, drain }
    }

    pub(super) fn is_ending(&self) -> bool {
        self.is_detached_here || self.detached_by_client.is_some()
    }
}

impl Wire {
    pub(super) fn on_attach(&mut self, channel: u16, encoded: &[u8]) -> Result<()> {
        let request = Attach { channel, encoded: encoded.to_vec() };
        let handle = required(request.field(1).number())?;
        if let Some(&earlier) = self.session(channel)?.handles.get(&handle) {
            // Python's SDK neither waits for a detach to be answered, nor answers that of a refusal.
            if !self.links[&earlier].is_ending() {
                return Err(Fault::new(
                    "amqp:session:handle-in-use",
                    400,
                    format!("handle {handle} is in use"),
                ));
            }
            self.detach(earlier, None);
            self.forget(earlier);
        }
        self.require_room(self.links.len(), "links")?;
        self.last_link += 1;
        let (id, direction) = (LinkId(self.last_link), request.direction());
        self.session(channel)?.handles.insert(handle, id);
        self.links.insert(
            id,
            LinkState {
                channel,
                handle,
                direction,
                delivery_count: request
                    .field(9)
                    .number()
                    .filter(|_| direction == Direction::FromClient)
                    .unwrap_or(0),
                credit: 0,
                drain: false,
                partial: None,
                request: Some(request.clone()),
                detached_by_client: None,
                is_detached_here: false,
            },
        );
        self.events.push_back(Event::Attach(id, request));
        Ok(())
    }

    pub(crate) fn accept(&mut self, id: LinkId, terms: &Terms) {
        self.answer_attach(id, Some(terms));
    }

    /// Without `terms`, it is the first half of a refusal.
    fn answer_attach(&mut self, id: LinkId, terms: Option<&Terms>) {
        let Some(link) = self.links.get_mut(&id) else { return };
        let Some(request) = link.request.take() else { return };
        let (is_receiver, [source, target]) =
            (link.direction == Direction::FromClient, [5, 6].map(|at| request.field(at)));
        self.out.frame(link.channel, Performative::Attach, |list| {
            list.item(request.field(0)).uint(link.handle).flag(is_receiver);
            list.ubyte(request.field(3).number().unwrap_or(MIXED_MODE));
            // This end settles what it receives at once, whatever the client would like.
            list.ubyte(request.field(4).number().filter(|_| !is_receiver).unwrap_or(0));
            let Some(Terms { filters, properties, capability }) = terms else {
                list.nulls(3).flag(false).uint(0).nulls(4);
                return;
            };
            list.described(SOURCE).revised_list::<11>(source, |field, at| {
                _ = (at == FILTER_FIELD).then(|| field.item(Item::of(filters)))
            });
            if request.is_for_transactions() {
                let abilities = [
                    "amqp:local-transactions",
                    "amqp:multi-txns-per-ssn",
                    "amqp:multi-ssns-per-txn",
                ];
                list.described(COORDINATOR).list(|field| _ = field.symbols(abilities));
            } else {
                list.described(TARGET).revised_list::<7>(target, |_, _| {});
            }
            list.null()
                .flag(false)
                .uint(0)
                .maybe(is_receiver.then_some(MAX_MESSAGE_BYTES as u64), Writer::ulong);
            list.symbols(*capability).null().item(Item::of(properties));
        });
    }

    /// Refuses a link, ends it, or confirms that the client has.
    pub(crate) fn detach(&mut self, id: LinkId, fault: Option<&Fault>) {
        self.answer_attach(id, None);
        let Some(link) = self.links.get_mut(&id).filter(|link| !link.is_detached_here) else {
            return;
        };
        link.is_detached_here = true;
        let (channel, handle, by_client) = (link.channel, link.handle, link.detached_by_client);
        self.out.frame(channel, Performative::Detach, |list| {
            list.uint(handle)
                .flag(by_client.unwrap_or(true))
                .maybe(fault.filter(|_| by_client.is_none()), Fault::write);
        });
        if by_client.is_some() { self.forget(id) } else { self.abandon_deliveries(id) }
    }

    pub(super) fn on_detach(&mut self, channel: u16, fields: Item<'_>) -> Result<()> {
        let [handle, closed] = fields.fields();
        let Some(&id) = self.session(channel)?.handles.get(&required(handle.number())?) else {
            return Ok(());
        };
        let Some(link) = self.links.get_mut(&id) else { return Ok(()) };
        link.detached_by_client = Some(closed.flag() == Some(true));
        if link.is_detached_here {
            self.forget(id);
        } else {
            self.abandon_deliveries(id);
            self.events.push_back(Event::Detached(id));
        }
        Ok(())
    }

    /// The link, if it has been accepted and neither end has detached.
    pub(super) fn attached(&mut self, id: LinkId) -> Option<&mut LinkState> {
        self.links.get_mut(&id).filter(|link| link.request.is_none() && !link.is_ending())
    }

    pub(super) fn forget(&mut self, id: LinkId) {
        self.abandon_deliveries(id);
        if let Some(link) = self.links.remove(&id)
            && let Some(session) = self.sessions.get_mut(&link.channel)
        {
            session.handles.remove(&link.handle);
        }
    }

    fn abandon_deliveries(&mut self, id: LinkId) {
        let Some(link) = self.links.get_mut(&id) else { return };
        self.partial_bytes -= link.partial.take().map_or(0, |partial| partial.len());
        let Some(session) = self.sessions.get_mut(&link.channel) else { return };
        session.unsettled.retain(|_, (owner, _)| *owner != id);
        session.queue.retain(|queued| {
            self.queued_bytes -= if queued.link == id { queued.len() } else { 0 };
            queued.link != id
        });
    }
}
