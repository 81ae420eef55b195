//! The language's limits. A *step* is the work of comparing or searching one byte.

/// Characters in a condition or an action.
pub(crate) const MAX_TEXT_LEN: usize = 16_384;
/// Bytes in a condition or an action, with a parameter's value counted wherever it is named.
pub(crate) const MAX_EXPANDED_BYTES: usize = 64 << 10;
/// Parentheses, `NOT`s and signs within each other.
pub(crate) const MAX_DEPTH: usize = 128;
/// Statements in an action.
pub(crate) const MAX_STATEMENTS: usize = 256;
/// Bytes in text that `+` makes.
pub(crate) const MAX_JOINED_BYTES: usize = 64 << 10;

/// What one rule may spend on one message.
pub(crate) const MAX_RULE_STEPS: usize = 16 << 20;
/// What it may spend whatever the other rules do. This covers comparisons with all its constants,
/// so a rule that the index skips would have taken nothing from the others.
pub(crate) const OWN_STEPS: usize = MAX_EXPANDED_BYTES;
/// What all rules together may spend on one message, beyond their own steps.
pub(crate) const SHARED_STEPS: usize = 256 << 20;
