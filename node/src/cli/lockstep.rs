//! Finds out whether the reader of a pipe has used the lines that it was given.
//!
//! A reader such as `head` takes all that the pipe holds, and discards what it does not want. So the
//! last line of a round goes in alone, once the pipe is empty. A reader that comes back for it has
//! used the others.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::{ioctl_fionread, retry_on_intr};

/// A reader may wait for the command to end before it reads.
const PATIENCE: Duration = Duration::from_secs(2);
/// A quick reader is done long before the shortest sleep is.
const SPIN: Duration = Duration::from_micros(200);
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000 };

/// By default it is off.
#[derive(Default)]
pub(super) struct Lockstep {
    is_on: AtomicBool,
}

impl Lockstep {
    /// For output that uses up what it prints.
    pub(super) fn with_stdout() -> Self {
        let kind = fstat(io::stdout()).map(|it| FileType::from_raw_mode(it.st_mode));
        Self { is_on: (kind == Ok(FileType::Fifo)).into() }
    }

    pub(super) fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Waits until what has been flushed has been read. Fails if the reader leaves without it.
    pub(super) fn await_reader(&self) -> io::Result<()> {
        if self.is_on() && !is_emptied_in_time(io::stdout().as_fd())? {
            self.is_on.store(false, Relaxed);
        }
        Ok(())
    }
}

fn is_emptied_in_time(pipe: BorrowedFd<'_>) -> io::Result<bool> {
    let (started, mut is_closed) = (Instant::now(), false);
    // Other writers may keep the pipe filled, so only a new low counts as progress.
    let (mut lowest, mut since) = (u64::MAX, started);
    while let unread @ 1.. = ioctl_fionread(pipe)? {
        if is_closed {
            return Err(io::ErrorKind::BrokenPipe.into());
        } else if unread < lowest {
            (lowest, since) = (unread, Instant::now());
        } else if since.elapsed() > PATIENCE {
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
