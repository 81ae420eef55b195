use bytes::BytesMut;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tercet_amqp_codec::{Item, Writer};

use super::frame::{Frame, Output, Performative};
use super::*;

const AMQP_HEADER: &[u8] = b"AMQP\0\x01\0\0";

/// Writes what a client would.
#[derive(Default)]
struct Client(Output);

impl Client {
    /// With a session that takes `window` frames of 512 bytes, a link to send on and one to receive on.
    fn attached(window: u32) -> Self {
        let mut client = Self::default();
        client.0.bytes.extend(AMQP_HEADER);
        client.0.frame(0, Performative::Open, |list| _ = list.string("test").null().uint(512));
        client.0.frame(0, Performative::Begin, |list| _ = list.null().uint(0).uint(window).uint(9));
        for (handle, receives) in [(0, false), (1, true)] {
            client.0.frame(0, Performative::Attach, |list| {
                list.string("link").uint(handle).flag(receives).nulls(2);
                list.described(0x28)
                    .list(|it| _ = it.string("jobs"))
                    .described(0x29)
                    .list(|it| _ = it.string("jobs"));
            });
        }
        client
    }

    fn flow(
        &mut self,
        (seen, window): (u32, u32),
        (count, credit): (u32, u32),
        drain: bool,
    ) -> &mut Self {
        self.0.frame(0, Performative::Flow, |list| {
            list.uint(seen)
                .uint(window)
                .uint(0)
                .uint(9)
                .uint(1)
                .uint(count)
                .uint(credit)
                .null()
                .flag(drain);
        });
        self
    }

    fn transfer(&mut self, part: &[u8], has_more: bool) -> &mut Self {
        let fields = |list: &mut Writer<'_>| {
            _ = list.uint(0).uint(7).binary(b"t").uint(0).null().flag(has_more)
        };
        self.0.frame_with(0, Performative::Transfer, fields, part);
        self
    }

    fn accept(&mut self, first: u32, last: u32) -> &mut Self {
        self.0.frame(0, Performative::Disposition, |list| {
            _ = list.flag(true).uint(first).uint(last).flag(false).described(0x24).list(|_| {})
        });
        self
    }

    fn tell(&mut self, wire: &mut Wire) -> Vec<Event> {
        feed(wire, &std::mem::take(&mut self.0.bytes), usize::MAX)
    }
}

/// Accepts every link.
fn feed(wire: &mut Wire, bytes: &[u8], at_a_time: usize) -> Vec<Event> {
    let (mut input, mut events) = (BytesMut::new(), Vec::new());
    for part in bytes.chunks(at_a_time) {
        input.extend_from_slice(part);
        while let Some(event) = wire.next_event(&mut input) {
            if let Event::Attach(id, _) = event {
                wire.accept(id, &Terms::default());
            }
            events.push(event);
        }
    }
    events
}

/// Each frame's descriptor, its encoded fields and its payload.
fn heard(wire: &mut Wire) -> Vec<(u64, Vec<u8>, Vec<u8>)> {
    let output = wire.take_output(Vec::new());
    let mut output = BytesMut::from(output.strip_prefix(AMQP_HEADER).unwrap_or(&output));
    let frames = std::iter::from_fn(|| Frame::split_off(&mut output).unwrap());
    let split = |Frame { body, .. }| {
        let mut payload = &body[..];
        let descriptor = Item::read(&mut payload).unwrap().descriptor().number().unwrap();
        (descriptor, body[..body.len() - payload.len()].to_vec(), payload.to_vec())
    };
    frames.map(split).collect()
}

fn receiving(window: u32) -> (Wire, Client, LinkId) {
    let (mut wire, mut client) = (Wire::default(), Client::attached(window));
    let Some(&Event::Attach(id, _)) = client.tell(&mut wire).last() else { panic!("no link") };
    heard(&mut wire);
    (wire, client, id)
}

fn last_error(wire: &mut Wire) -> String {
    let (_, fields, _) = heard(wire).pop().unwrap();
    Item::of(&fields).items().last().unwrap().fields::<1>()[0].text().unwrap().to_owned()
}

#[test]
fn a_large_message_waits_for_the_window_and_a_drain_is_answered_after_it() {
    let (mut wire, mut client, link) = receiving(2);
    client.flow((0, 2), (0, 5), true).tell(&mut wire);
    let message = Vec::from_iter((0..=255).cycle().take(1500));
    assert_eq!([10, 1500].map(|size| wire.window_for(link, [size; 5])), [2, 1]);
    wire.send(link, 1, false, &message);
    wire.drained(link);
    let mut frames = heard(&mut wire);
    assert_eq!((frames.len(), wire.queued_bytes()), (2, 1500));

    client.flow((2, 9), (0, 5), false).tell(&mut wire);
    frames.extend(heard(&mut wire));
    let (_, drained, _) = frames.pop().unwrap();
    assert_eq!(Item::of(&drained).fields::<7>().map(Item::number::<u32>)[5..], [Some(5), Some(0)]);
    assert!(frames.iter().all(|(_, fields, part)| 8 + fields.len() + part.len() <= 512));
    assert_eq!(frames.into_iter().flat_map(|it| it.2).collect::<Vec<_>>(), message);
    assert_eq!((wire.demand(link).credit, wire.queued_bytes()), (0, 0));
}

#[test]
fn a_disposition_names_each_delivery_once_however_wide_its_range() {
    let (mut wire, mut client, link) = receiving(9);
    (10..13).for_each(|tag| wire.send(link, tag, false, b"x"));
    let settled = client.accept(1, 0).accept(0, u32::MAX).tell(&mut wire);
    let [Event::Disposition(_, Disposition { deliveries, .. })] = &settled[..] else {
        panic!("not one disposition")
    };
    assert_eq!(deliveries, &[(1, 11), (2, 12), (0, 10)]);
}

#[test]
fn an_oversized_message_is_rejected_and_an_oversized_frame_ends_the_connection() {
    let (mut wire, mut client, _) = receiving(9);
    wire.note_authenticated();
    (0..20).for_each(|_| _ = client.transfer(&[0; 60_000], true));
    client.tell(&mut wire);
    assert_eq!((wire.is_ending(), wire.partial_bytes), (false, 0));
    assert!(client.transfer(b"end", false).tell(&mut wire).is_empty());
    let (_, disposition, _) = heard(&mut wire).pop().unwrap();
    let [error] = Item::of(&disposition).fields::<5>()[4].fields();
    assert_eq!(error.fields::<1>()[0].text(), Some("amqp:link:message-size-exceeded"));

    feed(&mut wire, &[0x7f, 0, 0, 0, 2, 0, 0, 0], 1);
    assert_eq!(last_error(&mut wire), "amqp:connection:framing-error");
    assert!(wire.is_ending());
}

fn conversation() -> Vec<u8> {
    let mut client = Client::attached(9);
    client
        .flow((0, 9), (0, 3), false)
        .transfer(b"one ", true)
        .transfer(b"message", false)
        .accept(0, 0);
    client.0.frame(0, Performative::Detach, |list| _ = list.uint(1).flag(true));
    client.0.frame(0, Performative::End, |_| {});
    client.0.frame(0, Performative::Close, |_| {});
    client.0.bytes
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn it_does_not_matter_how_the_input_is_cut(at_a_time in 1..300usize) {
        let mut wire = Wire::default();
        let events = feed(&mut wire, &conversation(), at_a_time);
        let payloads = events.iter().filter_map(|it| if let Event::Delivery(_, it) = it { Some(&it.payload[..]) } else { None });
        prop_assert_eq!(payloads.collect::<Vec<_>>(), [b"one message"]);
        prop_assert!(wire.is_ending());
    }

    #[test]
    fn damaged_input_is_answered_with_whole_frames(damage in vec(any::<(Index, u8)>(), 1..5)) {
        let (mut wire, mut bytes) = (Wire::default(), conversation());
        for (place, byte) in damage {
            *place.get_mut(&mut bytes[AMQP_HEADER.len()..]) = byte;
        }
        for event in feed(&mut wire, &bytes, 50) {
            if let Event::Attach(id, _) | Event::Flow(id) | Event::Detached(id) = event {
                wire.send(id, 1, false, &[0; 999]);
                wire.drained(id);
                wire.detach(id, None);
            }
        }
        wire.close(None);
        let frames = heard(&mut wire);
        prop_assert_eq!(frames.last().map(|it| it.0), Some(Performative::Close as u64));
        prop_assert_eq!((wire.partial_bytes, wire.queued_bytes), (0, 0));
    }
}
