//! Cutting input into lines. A line is the bytes before a `\n` or the end; nothing is stripped.

use std::io::{self, BufRead, BufReader, Read};

use bytes::Bytes;

const READ_BYTES: usize = 256 << 10;

/// Runs of whole lines. Each comes as soon as a read completes it, so slow input is not held back.
pub(super) struct Chunks<R> {
    /// `None` after the end or an error.
    input: Option<BufReader<R>>,
    max_line_bytes: usize,
}

impl<R: Read> Chunks<R> {
    /// Fails rather than gather more than `max_line_bytes` of an unfinished line.
    pub(super) fn new(input: R, max_line_bytes: usize) -> Self {
        Self { input: Some(BufReader::with_capacity(READ_BYTES, input)), max_line_bytes }
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = Vec::new();
        let Some(mut input) = self.input.take() else { return Ok(chunk) };
        loop {
            let available = match input.fill_buf() {
                Ok([]) => return Ok(chunk),
                Ok(available) => available,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            let lines_end = memchr::memrchr(b'\n', available).map(|newline| newline + 1);
            let taken = lines_end.unwrap_or(available.len());
            chunk.extend_from_slice(&available[..taken]);
            input.consume(taken);
            if lines_end.is_some() {
                self.input = Some(input);
                return Ok(chunk);
            }
            if chunk.len() > self.max_line_bytes {
                let limit = self.max_line_bytes;
                return Err(io::Error::other(format!(
                    "it is longer than the limit of {limit} bytes"
                )));
            }
        }
    }
}

impl<R: Read> Iterator for Chunks<R> {
    type Item = io::Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().map(|chunk| (!chunk.is_empty()).then(|| chunk.into())).transpose()
    }
}

/// The lines of a chunk, without their `\n`.
pub(super) fn split(mut chunk: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', chunk).or((!chunk.is_empty()).then_some(chunk.len()))?;
        let line = &chunk[..end];
        chunk = chunk.get(end + 1..).unwrap_or_default();
        Some(line)
    })
}

/// As Windows PowerShell writes it: a byte order mark, and a zero byte beside each `\n`.
pub(super) fn is_utf16(first_chunk: &[u8]) -> bool {
    matches!(first_chunk, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) && first_chunk.contains(&0)
}

/// What an editor may have put into the first line without its user's knowing.
pub(super) fn invisible_marks(first_chunk: &[u8]) -> Option<&'static str> {
    let line = split(first_chunk).next()?;
    if line.len() == first_chunk.len() && line.contains(&b'\r') {
        return Some("\\r without \\n, which ends no line");
    }
    match (line.starts_with("\u{feff}".as_bytes()), line.ends_with(b"\r")) {
        (true, true) => Some("a byte order mark and Windows line endings"),
        (true, false) => Some("a byte order mark"),
        (false, true) => Some("Windows line endings"),
        (false, false) => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn lines_do_not_depend_on_how_reads_fall(reads in vec(vec(select(&b"\n\r\xff\0a"[..]), 0..6), 0..8)) {
            let empty: Box<dyn Read> = Box::new(io::empty());
            let input = reads.iter().fold(empty, |input, read| Box::new(input.chain(&read[..])));
            let mut lines = Vec::new();
            for chunk in Chunks::new(input, 100) {
                lines.extend(split(&chunk.unwrap()).map(<[u8]>::to_vec));
            }
            let expected = BufRead::split(&reads.concat()[..], b'\n').collect::<io::Result<Vec<_>>>();
            prop_assert_eq!(lines, expected.unwrap());
        }
    }

    #[test]
    fn marks_that_will_end_up_in_bodies_are_named() {
        assert_eq!(invisible_marks(b"a\r\nb\r\n"), Some("Windows line endings"));
        assert_eq!(invisible_marks("\u{feff}a\n".as_bytes()), Some("a byte order mark"));
        assert_eq!(invisible_marks(b"a\rb\n"), None);
        assert_eq!(invisible_marks(b"a\rb\r"), Some("\\r without \\n, which ends no line"));
    }

    #[test]
    fn an_endless_line_fails_after_the_lines_before_it() {
        let mut chunks = Chunks::new(b"a\nb".chain(io::repeat(b'b')), 1 << 20);
        assert_eq!(chunks.next().unwrap().unwrap(), "a\n");
        assert!(chunks.next().unwrap().unwrap_err().to_string().contains("longer than"));
        assert!(chunks.next().is_none());
    }
}
