//! Decompression, within a bound.

use std::io::{self, Read, Write};

use bytes::{Buf, Bytes};
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use ruzstd::decoding::StreamingDecoder;
use tercet_model::Result;

use crate::{MAX_EXPANDED_BYTES, malformed, too_large};

/// Java's snappy writes this, two version numbers, and then blocks with their lengths.
pub(crate) const XERIAL_MARK: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_LEN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Codec(pub u16);

impl Codec {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const GZIP: Self = Self(1);
    pub(crate) const SNAPPY: Self = Self(2);
    pub(crate) const LZ4: Self = Self(3);
    pub(crate) const ZSTD: Self = Self(4);
}

pub(crate) fn expand(codec: Codec, compressed: Bytes) -> Result<Bytes> {
    let mut output = Output(Vec::new());
    let outcome = match codec {
        Codec::NONE => return Ok(compressed),
        Codec::GZIP => output.take_in(MultiGzDecoder::new(&compressed[..])),
        Codec::SNAPPY => output.take_in_snappy(&compressed),
        Codec::LZ4 => {
            each_frame(&compressed, |rest| output.take_in(lz4_flex::frame::FrameDecoder::new(rest)))
        }
        Codec::ZSTD => each_frame(&compressed, |rest| {
            let frame = StreamingDecoder::new_with_max_window_size(rest, MAX_EXPANDED_BYTES as u64);
            output.take_in(frame.map_err(io::Error::other)?)
        }),
        Codec(unknown) => return Err(malformed(format_args!("there is no compression {unknown}"))),
    };
    match outcome {
        Ok(()) => Ok(output.0.into()),
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            Err(too_large("takes too many bytes once it is decompressed", MAX_EXPANDED_BYTES))
        }
        Err(error) => Err(malformed(format_args!("it cannot be decompressed: {error}"))),
    }
}

/// Appends to `output`. Every client reads gzip without a further library.
pub(crate) fn gzip(plain: &[u8], output: Vec<u8>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(output, Compression::default());
    encoder
        .write_all(plain)
        .and_then(|()| encoder.finish())
        .expect("writing to a vector cannot fail")
}

fn each_frame(
    mut rest: &[u8],
    mut read: impl FnMut(&mut &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    // Each costs a decoder's buffers, and clients write one.
    const MAX_FRAMES: usize = 64;
    for _ in 0..MAX_FRAMES {
        read(&mut rest)?;
        if rest.is_empty() {
            return Ok(());
        }
    }
    Err(io::Error::other(format!("it has more than {MAX_FRAMES} frames")))
}

struct Output(Vec<u8>);

impl Output {
    fn take_in(&mut self, decoder: impl Read) -> io::Result<()> {
        let room = MAX_EXPANDED_BYTES - self.0.len();
        decoder.take(room as u64 + 1).read_to_end(&mut self.0)?;
        self.require_room(0)
    }

    fn take_in_snappy(&mut self, compressed: &[u8]) -> io::Result<()> {
        let framed =
            compressed.get(XERIAL_HEADER_LEN..).filter(|_| compressed.starts_with(XERIAL_MARK));
        let Some(mut blocks) = framed else { return self.take_in_snappy_block(compressed) };
        while !blocks.is_empty() {
            let len = blocks.try_get_u32()? as usize;
            self.take_in_snappy_block(
                blocks.split_off(..len).ok_or(io::ErrorKind::UnexpectedEof)?,
            )?;
        }
        Ok(())
    }

    fn take_in_snappy_block(&mut self, block: &[u8]) -> io::Result<()> {
        let (start, len) = (self.0.len(), snap::raw::decompress_len(block)?);
        self.require_room(len)?;
        self.0.resize(start + len, 0);
        snap::raw::Decoder::new().decompress(block, &mut self.0[start..])?;
        Ok(())
    }

    fn require_room(&self, more: usize) -> io::Result<()> {
        let fits = self.0.len() + more <= MAX_EXPANDED_BYTES;
        if fits { Ok(()) } else { Err(io::ErrorKind::FileTooLarge.into()) }
    }
}
