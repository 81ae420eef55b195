//! The operating system's clocks and entropy, as the simulation's thread sees them.
//!
//! Libraries read both in places that no seam reaches: the order of a `HashMap`, the branch that
//! `select!` tries first, election timeouts, the timers of HTTP/2. All of it comes from two
//! functions of the C library, so this binary defines its own. Other threads, which are RocksDB's,
//! get the real ones.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::SmallRng;

/// The first of January 2027.
const EPOCH: Duration = Duration::from_secs(1_798_761_600);
/// Leaves room to subtract from an `Instant`.
const UPTIME: Duration = Duration::from_secs(1_000_000);

// None of these has a destructor, so they can be read at any point of a thread's life.
thread_local! {
    static ENTROPY: RefCell<Option<SmallRng>> = const { RefCell::new(None) };
    static ELAPSED: Cell<Option<Duration>> = const { Cell::new(None) };
    static WALL_CLOCK_ERROR_MILLIS: Cell<i64> = const { Cell::new(0) };
}

/// Takes over for this thread, which must not have drawn a random number yet.
pub(crate) fn simulate(seed: u64) {
    ENTROPY.set(Some(SmallRng::seed_from_u64(seed)));
    ELAPSED.set(Some(Duration::ZERO));
}

/// The time since the simulation began.
pub(crate) fn elapsed() -> Duration {
    ELAPSED.get().unwrap_or_default()
}

pub(crate) fn advance(step: Duration) {
    ELAPSED.set(Some(elapsed() + step));
}

pub(crate) fn set_wall_clock_error(millis: i64) {
    WALL_CLOCK_ERROR_MILLIS.set(millis);
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "a C function can be replaced in no other way")]
mod replacements {
    use libc::{c_int, c_uint, clockid_t, timespec};
    use rand::Rng;

    use super::*;

    /// # Safety
    ///
    /// `buffer` must be valid for writing `len` bytes.
    #[unsafe(no_mangle)]
    unsafe extern "C" fn getrandom(buffer: *mut u8, len: usize, flags: c_uint) -> isize {
        ENTROPY.with_borrow_mut(|entropy| match entropy {
            Some(entropy) if len > 0 => {
                let mut bytes = vec![0; len];
                entropy.fill_bytes(&mut bytes);
                // SAFETY: the caller vouches for `buffer`, and `bytes` is another allocation.
                unsafe { buffer.copy_from_nonoverlapping(bytes.as_ptr(), len) };
                len.cast_signed()
            }
            // SAFETY: the system call has the same contract.
            _ => unsafe { libc::syscall(libc::SYS_getrandom, buffer, len, flags) as isize },
        })
    }

    /// # Safety
    ///
    /// `time` must be valid for writing.
    #[unsafe(no_mangle)]
    unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
        let now = match (ELAPSED.get(), clock) {
            (Some(elapsed), libc::CLOCK_MONOTONIC) => UPTIME + elapsed,
            (Some(elapsed), libc::CLOCK_REALTIME) => {
                let millis = (EPOCH + elapsed).as_millis() as u64;
                Duration::from_millis(millis.saturating_add_signed(WALL_CLOCK_ERROR_MILLIS.get()))
            }
            // SAFETY: the system call has the same contract.
            _ => return unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) as c_int },
        };
        let now = timespec { tv_sec: now.as_secs() as _, tv_nsec: now.subsec_nanos().into() };
        // SAFETY: the caller vouches for `time`.
        unsafe { time.write(now) };
        0
    }
}
