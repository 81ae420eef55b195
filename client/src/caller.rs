//! The ids and sequence numbers by which a shard recognises a request that is sent again.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tercet_proto::v1::ProducerSequence;

type Idle = Mutex<Vec<ProducerSequence>>;

/// A shard remembers each id for days, so a client has no more than it has ever used at once.
#[derive(Clone, Default)]
pub(crate) struct Callers(Arc<Idle>);

impl Callers {
    /// An id that nobody else uses until it is dropped.
    pub(crate) fn lend(&self) -> Caller {
        let last = self.0.lock().pop().unwrap_or_else(unused);
        Caller { last, home: Arc::downgrade(&self.0) }
    }
}

/// Serves one call at a time, or one pipeline.
pub(crate) struct Caller {
    last: ProducerSequence,
    home: Weak<Idle>,
}

impl Caller {
    /// One that is never lent again.
    pub(crate) fn new() -> Self {
        Self { last: unused(), home: Weak::new() }
    }

    pub(crate) fn id(&self) -> u64 {
        self.last.id
    }

    pub(crate) fn next(&mut self) -> ProducerSequence {
        self.last.sequence += 1;
        self.last
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        if let Some(idle) = self.home.upgrade() {
            idle.lock().push(self.last);
        }
    }
}

fn unused() -> ProducerSequence {
    ProducerSequence { id: rand::random(), sequence: 0, previous: None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_lent_to_one_at_a_time_and_its_numbers_go_on() {
        let callers = Callers::default();
        let first = callers.lend().next();
        let (mut again, other) = (callers.lend(), callers.lend());
        assert_eq!(again.next(), ProducerSequence { sequence: 2, ..first });
        assert_ne!(other.id(), first.id);
    }
}
