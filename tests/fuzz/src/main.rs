//! Run by `make fuzz`, which names the parser in `TERCET_FUZZ`.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<tercet_fuzz::Target> = LazyLock::new(|| {
    let wanted = std::env::var("TERCET_FUZZ").unwrap_or_default();
    let found = tercet_fuzz::TARGETS.iter().find(|(name, _)| *name == wanted);
    found.expect("TERCET_FUZZ should name a folder in tests/fuzz/samples").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
