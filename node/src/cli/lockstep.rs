//! Hands a pipe its first lines one by one.
//!
//! A reader such as `head` takes all that the pipe holds, and discards what it does not want. Those
//! lines would count as delivered. With one line in the pipe at a time, it takes only what it uses.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::{ioctl_fionread, retry_on_intr};

/// Each costs two switches between processes.
const LINES: u32 = 1000;
/// A reader may wait for the command to end before it reads.
const PATIENCE: Duration = Duration::from_secs(2);
/// A quick reader is done long before the shortest sleep is.
const SPIN: Duration = Duration::from_micros(200);
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };

/// By default it is off.
#[derive(Default)]
pub(super) struct Lockstep {
    lines_left: AtomicU32,
}

impl Lockstep {
    /// For output that uses up what it prints.
    pub(super) fn with_stdout() -> Self {
        let kind = fstat(io::stdout()).map(|it| FileType::from_raw_mode(it.st_mode));
        Self { lines_left: if kind == Ok(FileType::Fifo) { LINES } else { 0 }.into() }
    }

    pub(super) fn is_on(&self) -> bool {
        self.lines_left.load(Relaxed) > 0
    }

    /// Waits until the line that was just flushed has been read. Fails if the reader leaves without it.
    pub(super) fn await_reader(&self) -> io::Result<()> {
        let counted = self.lines_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        if counted.is_ok() && !is_emptied_in_time(io::stdout().as_fd())? {
            self.lines_left.store(0, Relaxed);
        }
        Ok(())
    }
}

fn is_emptied_in_time(pipe: BorrowedFd<'_>) -> io::Result<bool> {
    let (started, mut is_closed) = (Instant::now(), false);
    while ioctl_fionread(pipe)? > 0 {
        if is_closed {
            return Err(io::ErrorKind::BrokenPipe.into());
        } else if started.elapsed() > PATIENCE {
            return Ok(false);
        }
        std::thread::yield_now();
        let pause = if started.elapsed() < SPIN { Timespec::default() } else { PAUSE };
        // Asked for nothing, it still reports a pipe without a reader.
        let mut watched = [PollFd::new(&pipe, PollFlags::empty())];
        is_closed = retry_on_intr(|| poll(&mut watched, Some(&pause)))? > 0;
    }
    Ok(true)
}
