//! The order of events, other programs' files, and damage.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;
use std::{fs, io};

use apache_avro::types::Value as Datum;
use apache_avro::{Codec, Schema};
use tercet_proto::v1::Value;
use tercet_proto::v1::value::Kind;

use super::*;
use crate::store::{Entry, Source};

/// As Azure wrote it before properties could be null.
const OLDER_SCHEMA: &str = r#"{
    "type": "record", "name": "EventData", "namespace": "Microsoft.ServiceBus.Messaging",
    "fields": [
        {"name": "SequenceNumber", "type": "long"},
        {"name": "Offset", "type": "string"},
        {"name": "EnqueuedTimeUtc", "type": "string"},
        {"name": "SystemProperties", "type": {"type": "map", "values": ["long", "double", "string", "bytes"]}},
        {"name": "Properties", "type": {"type": "map", "values": ["long", "double", "string", "bytes"]}},
        {"name": "Body", "type": ["null", "bytes"]}
    ]
}"#;

fn avro_file(schema: &str, codec: Codec, record: Datum) -> Vec<u8> {
    let schema = Schema::parse_str(schema).unwrap();
    let mut writer = apache_avro::Writer::with_codec(&schema, Vec::new(), codec).unwrap();
    writer.append_value(record.resolve(&schema).unwrap()).unwrap();
    writer.into_inner().unwrap()
}

#[tokio::test]
async fn events_of_one_time_come_by_hub_partition_and_offset_whatever_the_names() {
    let folder = Folder::new();
    let pattern = "{Second}/{Minute}{Hour}{Day}{Month}{Year}/{PartitionId}/{EventHub}/{Namespace}";
    let mut expected = Vec::new();
    for (hub, partition) in [("a", 2), ("a", 10), ("b", 0)] {
        for (format, second, offset) in [(Avro, 40, 8), (Parquet, 50, 10), (Avro, 55, 12)] {
            let capture = Capture { format, pattern: pattern.into(), ..Capture::new("out") };
            let spec = FileSpec { hub: hub.parse().unwrap(), ..spec(partition, second, 1) };
            let batches = [noise(offset, 2, 8)];
            write(&folder.roots().resolve(&capture).unwrap().file(spec), &batches).await.unwrap();
            expected.extend(captured(partition, &batches));
        }
    }
    fs::write(folder.target().join("notes.txt"), "not a capture file").unwrap();
    assert_eq!(read_all(&folder.target()).await, Ok(expected));
}

/// Writes a file for each partition and list of offsets and times, and reads back the times.
async fn times_read(files: Vec<(PartitionId, Vec<(Offset, u64)>)>) -> Vec<(PartitionId, u64)> {
    let place = Place::Bucket(Arc::default());
    for (second, (partition, events)) in (0..).zip(files) {
        let batch = |(offset, time)| batch_of(offset, Timestamp(time), &[Event::default()]);
        let batches: Vec<_> = events.into_iter().map(batch).collect();
        write(&place.file(Avro, spec(partition, second, 1)), &batches).await.unwrap();
    }
    place.read().await.iter().map(|it| (it.partition.unwrap(), it.enqueued.0)).collect()
}

#[tokio::test]
async fn events_come_as_they_were_stored_across_partitions_and_hubs_of_one_name() {
    let files = vec![
        (0, vec![(0, 1), (1, 4)]),
        (1, vec![(0, 2), (1, 3), (2, 6)]),
        (0, vec![(2, 5)]),
        (0, vec![(0, 7), (1, 8)]),
    ];
    let times = times_read(files).await.into_iter().map(|(_, time)| time);
    assert_eq!(Vec::from_iter(times), Vec::from_iter(1..=8));
}

#[tokio::test]
async fn partitions_keep_their_order_when_too_many_files_overlap() {
    let file = |id, first| (id, vec![(first, first + 1), (first + 1, first + 2)]);
    let files = itertools::iproduct!(0..70, [2, 0]).map(|(id, first)| file(id, first));
    let mut read = times_read(files.collect()).await;
    assert_eq!(read[..64], Vec::from_iter((0..64).map(|id| (id, 1))));
    read.sort_by_key(|&(partition, _)| partition);
    assert_eq!(read, Vec::from_iter(itertools::iproduct!(0..70, 1..=4)));
}

#[tokio::test]
async fn azures_files_are_read_and_their_paths_give_the_partition() {
    let fields = [
        ("SequenceNumber", Datum::Long(7)),
        ("Offset", "4294967296".into()),
        ("EnqueuedTimeUtc", "3/5/2024 2:07:09 PM".into()),
        ("SystemProperties", Datum::Map(HashMap::new())),
        ("Properties", Datum::Map([("n".into(), Datum::Long(1))].into())),
        ("Body", Datum::Bytes(b"hello".into())),
    ];
    let record = Datum::Record(fields.map(|(name, value)| (name.into(), value)).into());
    let properties = [("n".into(), Value { kind: Some(Kind::IntValue(1)) })].into();
    let event = Event { body: "hello".into(), properties, ..Event::default() };

    for (name, codec, partition) in [
        ("ns/hub/5/2024/03/05/14/07/09.avro", Codec::Null, Some(5)),
        ("loose.avro", Codec::Deflate(Default::default()), None),
    ] {
        let folder = Folder::new();
        let path = folder.target().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, avro_file(OLDER_SCHEMA, codec, record.clone())).unwrap();
        let (enqueued, event) = (Timestamp(1_709_647_629_000), event.clone());
        let expected = CapturedEvent { partition, offset: 7, enqueued, event };
        assert_eq!(read_all(&path).await, Ok(vec![expected]));
    }
}

#[tokio::test]
async fn a_block_without_records_does_not_end_a_file() {
    let folder = Folder::new();
    let (file, batches) = (folder.file(Avro, spec(0, 0, 0xAB)), [noise(0, 2, 8)]);
    write(&file, &batches).await.unwrap();
    let mut bytes = fs::read(file.to_string()).unwrap();
    let header_len = memchr::memmem::find(&bytes, &[0xAB; 16]).unwrap() + 16;
    bytes.splice(header_len..header_len, [0, 0].into_iter().chain([0xAB; 16]));
    fs::write(file.to_string(), bytes).unwrap();
    assert_eq!(read_all(&folder.target()).await, Ok(captured(0, &batches)));
}

#[tokio::test]
async fn a_file_that_was_cut_short_is_named() {
    for format in FORMATS {
        let folder = Folder::new();
        let file = folder.file(format, spec(0, 0, 1));
        write(&file, &[noise(0, 100, 8)]).await.unwrap();
        let bytes = fs::read(file.to_string()).unwrap();
        for len in [4, 100, bytes.len() / 2, bytes.len() - 1] {
            fs::write(file.to_string(), &bytes[..len]).unwrap();
            let error = read_all(&folder.target()).await.unwrap_err();
            assert_holds(error, &format!("cannot read {file}: it is damaged or cut short"));
        }
    }
}

#[tokio::test]
async fn a_read_that_fails_is_blamed_on_the_file_only_if_that_shrank() {
    let faults: [(fn() -> io::Error, _); _] = [
        (|| io::Error::other("the store is down"), "cannot read x: the store is down"),
        (|| io::ErrorKind::UnexpectedEof.into(), "cannot read x: it is damaged or cut short"),
    ];
    for (format, (fault, expected)) in itertools::iproduct!(FORMATS, faults) {
        let place = Place::Bucket(Arc::default());
        write(&place.file(format, spec(0, 0, 1)), &large()).await.unwrap();
        let bytes = place.contents().await.remove(0);
        let source = Source::new(bytes.len() as u64, move |range| match range.start {
            5_000_000..8_000_000 => Err(fault()),
            start => Ok(bytes.slice(start as usize..range.end as usize)),
        });
        let entry = Entry::new("x".into(), format, move || Ok(source.clone()));
        assert_holds(read_entries(vec![entry]).try_concat().await.unwrap_err(), expected);
    }
}

/// Neither format has a checksum here, so damage to a value goes unnoticed.
#[tokio::test]
async fn damage_to_any_byte_gives_events_or_an_error_that_names_the_file() {
    let properties = [("n".into(), Value { kind: Some(Kind::IntValue(1)) })].into();
    let event = Event { body: "hello".into(), key: Some("k".into()), properties, tombstone: false };
    for format in FORMATS {
        let folder = Folder::new();
        let file = folder.file(format, spec(0, 0, 1));
        write(&file, &[batch_of(0, TIME, &[event.clone(), Event::default()])]).await.unwrap();
        let (path, bytes) = (PathBuf::from(file.to_string()), fs::read(file.to_string()).unwrap());
        let damage = fs::File::options().write(true).open(&path).unwrap();
        for (at, byte) in (0..).zip(bytes) {
            damage.write_all_at(&[byte ^ (1 << (at % 8))], at).unwrap();
            if let Err(error) = read_all(&path).await {
                assert_holds(&error, &format!("cannot read {file}: it"));
            }
            damage.write_all_at(&[byte], at).unwrap();
        }
    }
}

#[tokio::test]
async fn what_is_not_a_capture_file_is_refused_with_its_flaw() {
    let folder = Folder::new();
    for (name, bytes, flaw) in [
        (
            "a.avro",
            avro_file(r#""long""#, Codec::Null, Datum::Long(1)),
            "a.avro: its schema is not",
        ),
        ("b.avro", Vec::new(), "b.avro: it is not an Avro file"),
        ("c.parquet", b"{}\n{}\n".into(), "c.parquet: it is not a Parquet file"),
        ("d.json", b"{}".into(), "there are no capture files"),
    ] {
        fs::write(folder.0.path().join(name), bytes).unwrap();
        assert_holds(read_all(&folder.0.path().join(name)).await.unwrap_err(), flaw);
    }
    assert_holds(read_all(&folder.target()).await.unwrap_err(), "check the place");
    fs::create_dir(folder.target()).unwrap();
    assert_holds(read_all(&folder.target()).await.unwrap_err(), "there are no capture files");
}
