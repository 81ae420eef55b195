//! Remembers the ids of messages for the length of the duplicate window.

use minicbor::bytes::ByteArray;
use tercet_model::Result;

use super::{Queue, QueueKey};
use crate::context::Context;
use crate::keys;
use crate::timers::Timer;

/// A hash of what makes two messages the same, too long to collide.
pub type Fingerprint = ByteArray<16>;

impl Queue<'_> {
    /// Says of each message whether it is a duplicate, and remembers the others.
    pub(super) fn sift(&mut self, fingerprints: &[Option<Fingerprint>]) -> Result<Vec<bool>> {
        let Some(window) = self.row.settings.duplicate_window else { return Ok(Vec::new()) };
        let (queue, now, mut new) = (self.row.key, self.cx.now(), Vec::new());
        let mut is_duplicate = |fingerprint: &Option<Fingerprint>| {
            let Some(fingerprint) = fingerprint else { return Ok(false) };
            let key = keys::fingerprint(queue, fingerprint);
            let is_known = key.get(self.cx.table)?.is_some_and(|until| until > now);
            if !is_known {
                key.put(self.cx.table, &(now + window));
                new.push(*fingerprint);
            }
            Ok(is_known)
        };
        let duplicates = fingerprints.iter().map(&mut is_duplicate).collect::<Result<_>>()?;
        if !new.is_empty() {
            Timer::Duplicates(queue, self.cx.stamp.index, new).set(self.cx.table, now + window);
        }
        Ok(duplicates)
    }
}

pub(crate) fn on_duplicates_due(
    cx: &mut Context<'_>,
    queue: QueueKey,
    fingerprints: &[Fingerprint],
) -> Result<()> {
    cx.budget.overspend(fingerprints.len());
    for key in fingerprints.iter().map(|fingerprint| keys::fingerprint(queue, fingerprint)) {
        // It may have come again since its window ended.
        if key.get(cx.table)?.is_some_and(|until| until <= cx.now()) {
            key.delete(cx.table);
        }
    }
    Ok(())
}
