//! Bounds the work that grows with the size of a message. The rest grows only with a rule's text.

use std::cell::Cell;

use tercet_model::Changes;

use crate::fault::Cause;
use crate::limits::{MAX_RULE_STEPS, OWN_STEPS, SHARED_STEPS};

/// Bytes that are copied or parsed cost more than those that are only looked at.
const STEPS_PER_BUILT_BYTE: usize = 16;

/// The steps that are left for one message. They are paid for before they are taken.
pub(crate) struct Budget {
    spent_by_rule: Cell<usize>,
    shared: Cell<usize>,
}

impl Budget {
    pub(crate) fn new() -> Self {
        Self { spent_by_rule: Cell::new(0), shared: Cell::new(SHARED_STEPS) }
    }

    pub(crate) fn begin_rule(&self) {
        self.spent_by_rule.set(0);
    }

    pub(crate) fn spend(&self, steps: usize) -> Result<(), Cause> {
        let before = self.spent_by_rule.get();
        let after = before + steps;
        if after > MAX_RULE_STEPS {
            return Err(format!(
                "the rule needs more than {MAX_RULE_STEPS} steps for this message"
            ));
        }
        let borrowed = after.saturating_sub(before.max(OWN_STEPS));
        let Some(shared) = self.shared.get().checked_sub(borrowed) else {
            return Err(format!(
                "the topic's rules together need more than {SHARED_STEPS} steps for this message"
            ));
        };
        self.spent_by_rule.set(after);
        self.shared.set(shared);
        Ok(())
    }

    pub(crate) fn spend_on_building(&self, bytes: usize) -> Result<(), Cause> {
        self.spend(bytes * STEPS_PER_BUILT_BYTE)
    }

    /// For comparing `name` with all that `changes` name, without regard to case.
    pub(crate) fn spend_on_names(&self, name: &str, changes: &Changes) -> Result<(), Cause> {
        let is_ascii = name.is_ascii();
        changes.properties.keys().try_for_each(|other| {
            let bytes = size_of::<u64>() + other.len();
            if is_ascii && other.is_ascii() {
                self.spend(bytes)
            } else {
                self.spend_on_building(bytes)
            }
        })
    }
}
