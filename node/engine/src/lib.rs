//! Tercet's deterministic state machines
