//! Drives the state machine with any input, in the place of a connection and its links.

use bytes::BytesMut;
use tercet_amqp_codec::Item;

use super::frame::Frame;
use super::{Answer, Event, SaslOutcome, Terms, Wire};

const HEADER_LEN: usize = 8;

/// Panics unless the output is whole frames, and the connection ends holding nothing.
pub fn converse(input: &[u8]) {
    let (mut wire, mut unread) = (Wire::default(), BytesMut::from(input));
    while let Some(event) = wire.next_event(&mut unread) {
        match event {
            Event::Credentials { .. } => wire.conclude_sasl(SaslOutcome::Accepted),
            Event::Attach(link, _) => wire.accept(link, &Terms::default()),
            Event::Flow(link) => {
                wire.send(link, 1, false, &[0x40; 999]);
                wire.drained(link);
            }
            Event::Delivery(link, delivery) => {
                _ = crate::outgoing::Consignment::of_events(&delivery, None, 4);
                wire.settle(link, delivery.id, &Answer::ACCEPTED);
            }
            Event::Disposition(..) => {}
            Event::Detached(link) => wire.detach(link, None),
        }
    }
    wire.close(None);
    assert_eq!((wire.partial_bytes, wire.queued_bytes), (0, 0));

    let mut output = BytesMut::from(&wire.take_output(Vec::new())[..]);
    while !output.is_empty() {
        if output.starts_with(b"AMQP") {
            _ = output.split_to(HEADER_LEN);
        } else {
            let Ok(Some(Frame { body, .. })) = Frame::split_off(&mut output) else {
                panic!("the output is no frame");
            };
            Item::read(&mut &body[..]).expect("a frame has a performative");
        }
    }
}
