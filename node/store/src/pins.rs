//! Keeps segments for a backup, which needs every payload that was live when it began.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use crate::segment::SegmentId;
use crate::state::locations::Ledger;

/// While it lasts, no segment is given up that was live when it was made.
pub(crate) struct Pin {
    _segments: Arc<BTreeSet<SegmentId>>,
    pub live_bytes: u64,
}

#[derive(Default)]
pub(crate) struct Pins(Vec<Weak<BTreeSet<SegmentId>>>);

impl Pins {
    pub(crate) fn add(&mut self, ledger: &Ledger) -> Pin {
        let segments = Arc::new(BTreeSet::from_iter(ledger.live_segments()));
        self.0.retain(|pin| pin.strong_count() > 0);
        self.0.push(Arc::downgrade(&segments));
        let live_bytes = segments.iter().map(|&id| ledger.live_bytes(id)).sum();
        Pin { _segments: segments, live_bytes }
    }

    pub(crate) fn hold(&self, id: SegmentId) -> bool {
        self.0.iter().filter_map(Weak::upgrade).any(|segments| segments.contains(&id))
    }
}
