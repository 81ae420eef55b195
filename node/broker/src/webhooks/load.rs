//! What all of a node's webhooks have under way. Each request holds a socket and its body.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Requests, and bytes. From here on each pusher gets one request, so slow ones leave room for all.
const CROWDED: (usize, usize) = (1024, 32 << 20);
/// From here on it gets none.
const FULL: (usize, usize) = (4096, 128 << 20);

#[derive(Default)]
pub(crate) struct Load {
    requests: AtomicUsize,
    bytes: AtomicUsize,
}

/// One request's part in the load, until it is dropped.
pub(crate) struct Share {
    load: Arc<Load>,
    bytes: usize,
}

impl Load {
    /// How many of the `wanted` requests a pusher may have under way now.
    pub(crate) fn allows(&self, wanted: usize) -> usize {
        let has_reached = |(requests, bytes): (usize, usize)| {
            self.requests.load(Relaxed) >= requests || self.bytes.load(Relaxed) >= bytes
        };
        if has_reached(CROWDED) { usize::from(!has_reached(FULL)) } else { wanted }
    }

    pub(crate) fn add(self: &Arc<Self>, bytes: usize) -> Share {
        self.requests.fetch_add(1, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
        Share { load: Arc::clone(self), bytes }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.load.requests.fetch_sub(1, Relaxed);
        self.load.bytes.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pusher_gets_one_request_in_a_crowd_and_none_on_a_full_node() {
        let load = Arc::new(Load::default());
        let crowd = Vec::from_iter((0..CROWDED.0).map(|_| load.add(1)));
        assert_eq!(load.allows(8), 1);
        let large = load.add(FULL.1);
        assert_eq!(load.allows(8), 0);
        drop((crowd, large));
        assert_eq!(load.allows(8), 8);
    }
}
