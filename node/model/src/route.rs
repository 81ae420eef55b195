//! What a topic's rules have decided for a message.

use minicbor::{Decode, Encode};

use crate::{Changes, EntityId};

/// The copies that a message makes.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Route {
    /// In the order of the subscriptions' ids. One subscription may take several.
    #[n(0)]
    pub copies: Vec<Destination>,
    /// No subscription takes it, unless a catch-all does.
    #[n(1)]
    pub is_unmatched: bool,
}

/// One copy of a message.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Destination {
    #[n(0)]
    pub subscription: EntityId,
    /// A rule has failed on it, so it goes to the dead letters; `changes` say why.
    #[n(1)]
    pub is_dead: bool,
    #[n(2)]
    pub changes: Option<Box<Changes>>,
}

impl Route {
    /// The way of every message that is sent to a queue.
    pub fn only(queue: EntityId) -> Self {
        let copy = Destination { subscription: queue, is_dead: false, changes: None };
        Self { copies: vec![copy], is_unmatched: false }
    }
}
