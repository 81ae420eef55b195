//! What is written is what is read.

use apache_avro::types::Value as Datum;
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use tercet_proto::v1::Value;
use tercet_proto::v1::value::Kind;

use super::*;

fn event() -> impl Strategy<Value = Event> {
    let bytes = || vec(any::<u8>(), 0..80).prop_map(Bytes::from);
    let kind = prop_oneof![
        ".{0,8}".prop_map(Kind::StringValue),
        any::<i64>().prop_map(Kind::IntValue),
        any::<u64>().prop_map(Kind::UintValue),
        any::<u64>().prop_map(f64::from_bits).prop_map(Kind::DoubleValue),
        prop::sample::select(&[f64::NAN, f64::INFINITY, -0.0, 0.0]).prop_map(Kind::DoubleValue),
        any::<bool>().prop_map(Kind::BoolValue),
        bytes().prop_map(Kind::BytesValue),
        any::<i64>().prop_map(Kind::TimestampValue),
    ];
    let properties = btree_map(".{0,3}", option::of(kind).prop_map(|kind| Value { kind }), 0..4);
    (option::weighted(0.8, bytes()), option::of(".{0,8}"), properties).prop_map(
        |(body, key, properties)| Event {
            tombstone: body.is_none(),
            body: body.unwrap_or_default(),
            key,
            properties,
        },
    )
}

fn batches() -> impl Strategy<Value = Vec<Batch>> {
    let batch = (0..1u64 << 62, 0..4_000_000_000_000u64, vec(event(), 0..6));
    vec(batch.prop_map(|(offset, time, events)| batch_of(offset, Timestamp(time), &events)), 0..5)
}

/// Encoded, because a NaN differs from itself.
fn bitwise(events: Vec<CapturedEvent>) -> Vec<(Option<PartitionId>, Batch)> {
    let encode = |it: CapturedEvent| (it.partition, batch_of(it.offset, it.enqueued, &[it.event]));
    events.into_iter().map(encode).collect()
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn every_event_comes_back_bit_for_bit(appends in vec(batches(), 0..3), partition in 0..1024u32) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        for format in FORMATS {
            let place = Place::Bucket(Arc::default());
            let read = runtime.block_on(async {
                let mut writer = place.file(format, spec(partition, 0, 1)).create().await.unwrap();
                for batches in &appends {
                    writer.append(batches.clone()).await.unwrap();
                }
                writer.finish().await.unwrap();
                place.read().await
            });
            prop_assert_eq!(bitwise(read), bitwise(captured(partition, &appends.concat())));
        }
    }
}

#[tokio::test]
async fn a_batch_may_span_blocks_and_row_groups() {
    let batches = [noise(7, 50_000, 0), noise(50_007, 1, 1_000_000), noise(50_008, 3, 8)];
    for format in FORMATS {
        let folder = Folder::new();
        write(&folder.file(format, spec(0, 0, 1)), &batches).await.unwrap();
        assert!(read_all(&folder.target()).await.unwrap() == captured(0, &batches), "{format}");
    }
}

#[tokio::test]
async fn an_avro_record_looks_like_one_of_azures() {
    let properties = [("big", Kind::UintValue(u64::MAX)), ("paid", Kind::BoolValue(true))];
    let properties = properties.map(|(name, kind)| (name.into(), Value { kind: Some(kind) }));
    let event = Event { key: Some("k".into()), properties: properties.into(), ..Event::default() };
    let folder = Folder::new();
    let file = folder.file(Avro, spec(3, 0, 1));
    write(&file, &[batch_of(42, TIME, &[Event { tombstone: true, ..event }])]).await.unwrap();

    let mut reader =
        apache_avro::Reader::new(std::fs::File::open(file.to_string()).unwrap()).unwrap();
    assert_eq!(reader.user_metadata()["tercet.hub"], b"orders");
    assert_eq!(reader.user_metadata()["tercet.partition"], b"3");
    let long = |number| Datum::Union(0, Datum::Long(number).into());
    let string = |text: &str| Datum::Union(2, Datum::from(text).into());
    let map = |entries: &[(&str, Datum)]| {
        Datum::Map(entries.iter().cloned().map(|(name, value)| (name.into(), value)).collect())
    };
    let system = [
        ("x-opt-enqueued-time", long(1_709_647_629_123)),
        ("x-opt-partition-key", string("k")),
        ("x-tercet-type:big", string("uint")),
        ("x-tercet-type:paid", string("bool")),
    ];
    let fields = [
        ("SequenceNumber", Datum::Long(42)),
        ("Offset", "42".into()),
        ("EnqueuedTimeUtc", "3/5/2024 2:07:09 PM".into()),
        ("SystemProperties", map(&system)),
        ("Properties", map(&[("big", string("18446744073709551615")), ("paid", long(1))])),
        ("Body", Datum::Union(0, Datum::Null.into())),
    ];
    let record = Datum::Record(fields.map(|(name, value)| (name.into(), value)).into());
    assert_eq!(reader.next().unwrap().unwrap(), record);
}
