use std::time::Duration;

use bytes::Bytes;
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use tercet_model::{Field, Message, Timestamp, Value};

use crate::{Item, MAX_DEPTH, Section, Sections, Writer};

fn messages() -> impl Strategy<Value = Message> {
    let value = prop_oneof![
        Just(Value::Null),
        ".{0,300}".prop_map(Value::String),
        any::<i64>().prop_map(Value::Int),
        any::<u64>().prop_map(Value::Uint),
        (-1e9..1e9).prop_map(Value::Double),
        any::<bool>().prop_map(Value::Bool),
        any::<Vec<u8>>().prop_map(Value::from),
        any::<i64>().prop_map(Value::Timestamp),
    ];
    let times = (option::of(prop_oneof![1..1000u64, 1..1u64 << 40]), option::of(0..1u64 << 42));
    let named = (btree_map(select(Field::ALL), ".{1,9}", 0..10), btree_map("[a-c]", value, 0..3));
    (vec(any::<u8>(), 0..300), times, named, 0..32u8).prop_map(
        |(body, (life, time), (fields, properties), priority)| Message {
            body: body.into(),
            fields,
            time_to_live: life.map(Duration::from_millis),
            scheduled: time.map(Timestamp),
            priority,
            properties,
        },
    )
}

fn encode(message: &Message) -> Bytes {
    Writer::encode(|out| out.message(message, true)).into()
}

fn decode(bytes: &Bytes) -> Message {
    Sections::read(bytes).unwrap().to_message(bytes)
}

fn revise(bytes: &[u8], new: &Message) -> Bytes {
    let sections = Sections::read(bytes).unwrap();
    Writer::encode(|out| sections.write_revised(&sections.to_head(), new, out)).into()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_message_survives_amqp_and_any_revision(first in messages(), second in messages()) {
        prop_assert_eq!(&decode(&encode(&first)), &first);
        prop_assert_eq!(decode(&revise(&encode(&first), &second)), Message { body: first.body, ..second });
    }

    #[test]
    fn whatever_passes_the_check_can_be_decoded_and_revised(message in messages(), damage in vec(any::<(Index, u8)>(), 1..4)) {
        let mut bytes = encode(&message).to_vec();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        if Sections::read(&bytes).is_ok() {
            let damaged = decode(&bytes.clone().into());
            prop_assert_eq!(decode(&revise(&bytes, &message)).body, damaged.body);
        }
    }
}

#[test]
fn a_revision_leaves_the_other_types_and_sections_alone() {
    let original = Writer::encode(|out| {
        out.start(Section::ApplicationProperties).map(|map| _ = map.string("small").short(7));
        out.start(Section::Value).described(1 << 40).list(|list| _ = list.uuid(1));
        out.start(Section::Footer).map(|map| _ = map.symbol("sum").uint(3));
    });
    let old = Sections::read(&original).unwrap();
    let revised = revise(&original, &old.to_head().with_property("reason", "late"));
    let new = Sections::read(&revised).unwrap();
    assert_eq!(new.application_properties.get("small"), old.application_properties.get("small"));
    assert_eq!(new.application_properties.get("reason").text(), Some("late"));
    assert_eq!((new.value(), new.footer), (old.value(), old.footer));
}

#[test]
fn false_lengths_and_deep_nests_are_refused() {
    fn nest(out: &mut Writer<'_>, depth: u32) {
        out.list(|list| {
            if depth > 1 {
                nest(list, depth - 1);
            }
        });
    }
    let flaw = |bytes: &[u8]| Item::read(&mut &*bytes).err();
    assert_eq!(flaw(&Writer::encode(|out| nest(out, MAX_DEPTH))), None);
    assert!(flaw(&Writer::encode(|out| nest(out, MAX_DEPTH + 1))).unwrap().contains("nested"));
    assert!(flaw(&[0xb0, 0xff, 0xff, 0xff, 0xff, 0]).unwrap().contains("cut short"));
    let billions_of_nulls = [0xf0, 0, 0, 0, 5, 0xff, 0xff, 0xff, 0xff, 0x40];
    assert!(flaw(&billions_of_nulls).unwrap().contains("claims more"));
    assert!(flaw(&[0; 1000]).unwrap().contains("descriptor"));
}
