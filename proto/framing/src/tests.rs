use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tonic::body::Body;
use tonic::codec::BufferSettings;
use tonic::{Code, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::rope::LARGE_FIELD;
use crate::{Incoming, encode};

#[derive(Clone, PartialEq, prost::Message)]
struct Parcel {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    fields: Vec<Bytes>,
    #[prost(uint32, tag = "2")]
    after: u32,
}

fn parcel(lens: &[usize]) -> Parcel {
    let field = |&len: &usize| (0..len).map(|at| (at ^ len) as u8).collect();
    Parcel { fields: lens.iter().map(field).collect(), after: lens.len() as u32 }
}

fn now<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().expect("everything is ready")
}

fn bytes_of(parcels: Vec<Parcel>) -> Bytes {
    now(encode::request(stream::iter(parcels).map(Ok)).collect()).unwrap().to_bytes()
}

fn in_frames(bytes: &[u8], frame_len: usize) -> Body {
    let frames = bytes.chunks(frame_len).map(|chunk| Frame::data(Bytes::copy_from_slice(chunk)));
    Body::new(StreamBody::new(stream::iter(Vec::from_iter(frames)).map(Ok::<_, Status>)))
}

#[test]
fn a_large_field_arrives_in_the_memory_that_it_left_in() {
    let sent = parcel(&[10, LARGE_FIELD, 10]);
    let body = encode::response(stream::iter([Ok(sent.clone())]));
    let received: Vec<Parcel> = now(Incoming::responses(body).try_collect()).unwrap();
    assert_eq!(received[0].fields[1].as_ptr(), sent.fields[1].as_ptr());
    assert_eq!(received, [sent]);
}

#[test]
fn an_error_follows_the_messages_before_it_and_ends_the_stream() {
    let sent = [Ok(parcel(&[1])), Err(Status::not_found("no hub")), Ok(parcel(&[2]))];
    let mut received = Incoming::responses(encode::response(stream::iter(sent)));
    assert_eq!(now(received.message()).unwrap(), Some(parcel(&[1])));
    let status = now(received.message()).unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::NotFound, "no hub"));
    assert_eq!(now(received.message()).unwrap(), None);
}

#[test]
fn a_stream_that_is_cut_anywhere_is_not_taken_for_complete() {
    let bytes = bytes_of(vec![parcel(&[9])]);
    for len in 1..bytes.len() {
        assert!(now(Incoming::<Parcel>::requests(in_frames(&bytes[..len], 3)).message()).is_err());
    }
    assert!(now(Incoming::<Parcel>::responses(Body::empty()).message()).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn tonic_and_this_crate_read_the_same_however_the_frames_fall(
        lens in vec(vec(prop_oneof![0..300usize, LARGE_FIELD - 2..LARGE_FIELD + 2], 0..3), 0..5),
        frame_len in prop_oneof![1..20usize, 1000..100_000usize],
    ) {
        let sent: Vec<_> = lens.iter().map(|lens| parcel(lens)).collect();
        let bytes = bytes_of(sent.clone());
        let decoder = ProstCodec::<Parcel, Parcel>::raw_decoder(BufferSettings::default());
        let by_tonic = Streaming::new_request(decoder, in_frames(&bytes, frame_len), None, None);
        prop_assert_eq!(&now(by_tonic.try_collect::<Vec<_>>()).unwrap(), &sent);
        let here = Incoming::<Parcel>::requests(in_frames(&bytes, frame_len));
        prop_assert_eq!(&now(here.try_collect::<Vec<_>>()).unwrap(), &sent);
    }
}
