use std::time::Duration;

use minicbor::{Decode, Encode};

/// Azure's settings of an entity that have no effect here. They are kept for those who read them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Hints {
    /// Writes are always batched.
    #[n(0)]
    pub batched_operations: bool,
    /// Messages are always synced.
    #[n(1)]
    pub express: bool,
    /// A partition always keeps its order.
    #[n(2)]
    pub ordering: bool,
    /// What is shown while duplicates are not detected.
    #[n(3)]
    pub duplicate_window: Duration,
}

impl Default for Hints {
    fn default() -> Self {
        let duplicate_window = Duration::from_mins(10);
        Self { batched_operations: true, express: false, ordering: true, duplicate_window }
    }
}
