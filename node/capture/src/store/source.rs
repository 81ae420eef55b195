//! Files as the decoders want them: read at any position, by calls that block.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use tercet_model::CaptureFormat;

/// Decoders read a few bytes at a time, and a fetch may be a request to an object store.
const READ_AHEAD_BYTES: u64 = 1 << 20;

/// A capture file that a listing found.
pub(crate) struct Entry {
    /// Its path or URL.
    pub(crate) name: String,
    pub(crate) format: CaptureFormat,
    open: Box<dyn Fn() -> io::Result<Source> + Send + Sync>,
}

impl Entry {
    pub(crate) fn new(
        name: String,
        format: CaptureFormat,
        open: impl Fn() -> io::Result<Source> + Send + Sync + 'static,
    ) -> Self {
        Self { name, format, open: Box::new(open) }
    }

    pub(crate) fn open(&self) -> io::Result<Source> {
        (self.open)()
    }
}

/// An open file.
#[derive(Clone)]
pub(crate) struct Source {
    len: u64,
    fetch: Arc<dyn Fn(Range<u64>) -> io::Result<Bytes> + Send + Sync>,
    /// The last fetch, and where it starts.
    window: Arc<Mutex<(u64, Bytes)>>,
}

impl Source {
    pub(crate) fn new(
        len: u64,
        fetch: impl Fn(Range<u64>) -> io::Result<Bytes> + Send + Sync + 'static,
    ) -> Self {
        Self { len, fetch: Arc::new(fetch), window: Arc::default() }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// Exactly `len` bytes.
    pub(crate) fn read_at(&self, start: u64, len: usize) -> io::Result<Bytes> {
        let end = start.checked_add(len as u64).filter(|&end| end <= self.len);
        let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
        if len == 0 {
            return Ok(Bytes::new());
        }
        let (window_start, window) = &mut *self.window.lock();
        if start < *window_start || end > *window_start + window.len() as u64 {
            let ahead = (start + READ_AHEAD_BYTES).clamp(end, self.len);
            (*window_start, *window) = (start, (self.fetch)(start..ahead)?);
            // The file has been replaced with a shorter one.
            if window.len() < len {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let skip = (start - *window_start) as usize;
        Ok(window.slice(skip..skip + len))
    }

    pub(crate) fn cursor(&self, position: u64) -> Cursor {
        Cursor { source: self.clone(), position: Arc::new(position.into()) }
    }
}

/// Reads on from a position, which its clones share.
#[derive(Clone)]
pub(crate) struct Cursor {
    source: Source,
    position: Arc<AtomicU64>,
}

impl Cursor {
    pub(crate) fn position(&self) -> u64 {
        self.position.load(Ordering::Relaxed)
    }

    pub(crate) fn remaining(&self) -> u64 {
        self.source.len.saturating_sub(self.position())
    }
}

impl io::Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.remaining().min(buffer.len() as u64) as usize;
        buffer[..len].copy_from_slice(&self.source.read_at(self.position(), len)?);
        self.position.fetch_add(len as u64, Ordering::Relaxed);
        Ok(len)
    }
}
