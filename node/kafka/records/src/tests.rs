use std::io::Write;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tercet_model::Timestamp;

use super::compression::{Codec, XERIAL_MARK, gzip};
use super::*;

type Content = (Option<Vec<u8>>, Option<Vec<u8>>, Vec<(String, Option<Vec<u8>>)>);
type Compress = fn(&[u8]) -> Vec<u8>;

const COMPRESSIONS: &[(Codec, Compress)] = &[
    (Codec::NONE, <[u8]>::to_vec),
    (Codec::GZIP, |plain| gzip(plain, Vec::new())),
    (Codec::SNAPPY, snappy),
    (Codec::SNAPPY, |plain| {
        let blocks = plain.chunks(plain.len() / 3 + 1).map(snappy);
        let blocks = blocks.flat_map(|block| [(block.len() as u32).to_be_bytes().into(), block]);
        [XERIAL_MARK, &[0, 0, 0, 1, 0, 0, 0, 1], &blocks.collect::<Vec<_>>().concat()].concat()
    }),
    (Codec::LZ4, |plain| {
        let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    }),
    (Codec::ZSTD, |plain| compress_to_vec(plain, CompressionLevel::Fastest)),
];

fn snappy(plain: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(plain).unwrap()
}

fn contents() -> impl Strategy<Value = Vec<Content>> {
    let bytes = || option::of(vec(any::<u8>(), 0..80));
    vec((bytes(), bytes(), vec((".{0,3}", bytes()), 0..3)), 1..6)
}

fn build(contents: &[Content], (codec, compress): (Codec, Compress)) -> Vec<u8> {
    let mut builder = Builder::new(Timestamp(7), contents.len() as u32 - 1);
    for (position, (key, value, headers)) in (0..).zip(contents) {
        let headers = headers.iter().map(|(name, value)| (&**name, value.as_ref()));
        builder.push(position, key.as_deref(), value.as_deref(), headers);
    }
    let plain = builder.finish();
    let mut batch = [&plain[..Header::LEN], &compress(&plain[Header::LEN..])].concat();
    Header::read(&plain).unwrap().with_codec(codec).write(&mut batch);
    batch
}

fn content_of(record: &Record<'_>) -> Content {
    let headers = record.headers().map(|(name, value)| (name.into(), value.map(Vec::from)));
    (record.key.map(Vec::from), record.value.map(Vec::from), headers.collect())
}

fn validate(bytes: &Bytes, on_record: impl FnMut(&Record<'_>)) -> Result<Summary> {
    Batch::receive(bytes)?.validate(on_record)
}

fn refusal(batch: Vec<u8>) -> Error {
    validate(&batch.into(), |_| {}).unwrap_err()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn records_come_back_from_every_compression(contents in contents(), compression in select(COMPRESSIONS)) {
        let mut read = Vec::new();
        let summary = validate(&build(&contents, compression).into(), |it| read.push(content_of(it)));
        let plain_len = build(&contents, COMPRESSIONS[0]).len() as u32;
        let expanded_len = (compression.0 != Codec::NONE).then_some(plain_len);
        prop_assert_eq!(summary, Ok(Summary { record_count: contents.len() as u32, expanded_len, latest_timestamp: 7 }));
        prop_assert_eq!(read, contents);
    }

    #[test]
    fn a_selection_keeps_its_positions(contents in contents(), compression in select(COMPRESSIONS), mask: u8) {
        let is_kept = |position: u32| mask & (1 << position) != 0;
        let batch = Batch::open(&build(&contents, compression).into()).unwrap();
        let selection = batch.select(|record| is_kept(record.position)).unwrap();
        let expected: Vec<_> = (0..).zip(contents).filter(|(position, _)| is_kept(*position)).collect();
        for bytes in [selection.finish_compressed(), selection.finish()] {
            prop_assert_eq!(Header::require_intact(&bytes), Ok(()));
            let thinned = Batch::open(&bytes).unwrap();
            prop_assert_eq!(thinned.header.last_position, batch.header.last_position);
            prop_assert_eq!(thinned.header.record_count as usize, expected.len());
            let read = thinned.records().map(Result::unwrap).map(|it| (it.position, content_of(&it)));
            prop_assert_eq!(&read.collect::<Vec<_>>(), &expected);
        }
    }

    #[test]
    fn a_mangled_batch_is_refused_or_can_be_read(
        contents in contents(), compression in select(COMPRESSIONS), damage in vec(any::<(Index, u8)>(), 1..4), cut in 0..3usize,
    ) {
        let mut batch = build(&contents, compression);
        for (at, byte) in damage {
            *at.get_mut(&mut batch) = byte;
        }
        // A true length and checksum let the damage reach the records.
        if let Ok(header) = Header::read(&batch) {
            batch.truncate(batch.len() - cut);
            header.write(&mut batch);
        }
        let batch = batch.into();
        if let Ok(summary) = validate(&batch, |_| {}) {
            let records = Batch::open(&batch).unwrap().records().map(Result::unwrap).count();
            prop_assert_eq!(records, summary.record_count as usize);
        }
    }

    #[test]
    fn any_flipped_bit_after_the_leader_epoch_is_noticed(contents in contents(), at: Index, bit in 0..8u8) {
        let mut batch = build(&contents, COMPRESSIONS[0]);
        *at.get_mut(&mut batch[16..]) ^= 1u8 << bit;
        prop_assert_eq!(refusal(batch).kind(), ErrorKind::MalformedBatch);
    }
}

#[test]
fn a_batch_that_expands_too_far_is_refused() {
    let contents = vec![(None, Some(vec![0; 1_000_000]), Vec::new()); 17];
    for &compression in &COMPRESSIONS[1..] {
        let error = refusal(build(&contents, compression));
        assert!(error.message().contains("decompressed"), "{compression:?}: {error}");
        assert_eq!(error.kind(), ErrorKind::BatchTooLarge);
    }
}

#[test]
fn compression_does_not_let_a_record_exceed_the_size_of_a_batch() {
    let contents = [(None, Some(vec![0; MAX_BATCH_BYTES]), Vec::new())];
    assert!(refusal(build(&contents, COMPRESSIONS[2])).message().contains("has a record of"));
}

#[test]
fn two_batches_in_a_row_are_refused() {
    let batch = build(&[Content::default()], COMPRESSIONS[0]);
    assert!(refusal(batch.repeat(2)).message().contains("another batch follows"));
}
