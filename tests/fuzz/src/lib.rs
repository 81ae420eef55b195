//! What must hold of each parser, whatever its input.

use bytes::{BufMut, Bytes};
use tercet_amqp_codec::{Sections, Writer};
use tercet_filter::{Facts, Router, Subscriber};
use tercet_kafka_records::{Batch, Header};
use tercet_model::{EntityId, Field, Filter, Message, Rule, Sql, Timestamp, Value};

/// Panics at a fault.
pub type Target = fn(&[u8]);

/// Each has a folder of its name in `samples`.
pub const TARGETS: [(&str, Target); 6] = [
    ("amqp-frames", tercet_amqp::fuzzing::converse),
    ("amqp-message", revise_message),
    ("filter", apply_rule),
    ("kafka-batch", thin_batch),
    ("kafka-request", tercet_kafka::fuzzing::take_request),
    ("xml", tercet_azure_http::fuzzing::read_document),
];

fn order() -> Message {
    Message::new("body")
        .with(Field::Subject, "Order")
        .with_property("colour", "red")
        .with_property("size", 10)
        .with_property("count", u64::MAX)
        .with_property("price", 2.5)
        .with_property("paid", true)
        .with_property("placed", Value::Timestamp(i64::MIN))
}

/// What is accepted can be revised, and keeps its body.
fn revise_message(input: &[u8]) {
    let original = Bytes::copy_from_slice(input);
    let Ok(sections) = Sections::read(&original) else { return };
    let revised = Writer::encode(|out| sections.write_revised(&sections.to_head(), &order(), out));
    let revised = Bytes::from(revised);
    let read = Sections::read(&revised).expect("a revision is a message").to_message(&revised);
    assert_eq!(read, Message { body: sections.to_message(&original).body, ..order() });
}

/// As a filter and as an action, text is run or refused in one printable line.
fn apply_rule(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let message = &order();
    let facts =
        Facts { message, enqueued: Timestamp(1), sequence_number: Some(7), failed_deliveries: 2 };
    for rule in [
        Rule { filter: Filter::Sql(Sql::new(text)), ..Rule::default() },
        Rule { action: Some(Sql::new(text)), ..Rule::default() },
    ] {
        let (id, rules) = (EntityId(1), vec![rule]);
        let subscriber = Subscriber { id, catch_all: false, dead_letter_rule_errors: true, rules };
        match Router::new(vec![subscriber]) {
            Ok(router) => assert!(router.route(facts).copies.len() <= 1),
            Err(error) => assert!(!error.message().contains(char::is_control), "{error:?}"),
        }
    }
}

/// What is accepted can be compacted. The input is a batch from its attributes on, so that the
/// fuzzer need not guess the length and the checksum.
fn thin_batch(input: &[u8]) {
    let (offset, leader_epoch, format) = (0, -1, 2);
    let mut sealed = Vec::with_capacity(Header::LEN + input.len());
    sealed.put_u64(offset);
    sealed.put_u32(input.len() as u32 + 9);
    sealed.put_i32(leader_epoch);
    sealed.put_u8(format);
    sealed.put_u32(crc_fast::crc32_iscsi(input));
    sealed.put_slice(input);

    let Ok(batch) = Batch::receive(&sealed.into()) else { return };
    let Ok(summary) = batch.validate(|record| record.headers().for_each(drop)) else { return };
    let thinned = batch.select(|record| record.position % 2 == 0).unwrap().finish();
    let left = Batch::open(&thinned).unwrap().records().map(Result::unwrap).count();
    assert_eq!(left, summary.record_count.div_ceil(2) as usize);
}

#[test]
fn every_target_has_samples_and_passes_them() {
    for (name, target) in TARGETS {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(name);
        let samples = folder.read_dir().unwrap().map(|file| std::fs::read(file?.path()));
        assert!(samples.map(|sample| target(&sample.unwrap())).count() > 0, "{name}");
    }
}
