//! A quick set of seeds, and the proof that the simulation replays and can fail.
#![cfg(target_os = "linux")]

use std::process::Command;

/// Whether every run passed, and what was printed.
fn simulate(args: &str) -> (bool, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_tercet-sim")).args(args.split(' ')).output();
    let output = output.unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

fn assert_passes(args: &str) -> String {
    let (has_passed, printed) = simulate(args);
    assert!(has_passed, "{printed}");
    printed
}

fn assert_breaks(rule: &str, args: &str) {
    let (has_passed, printed) = simulate(args);
    assert!(!has_passed && printed.contains(&format!("{rule} is broken")), "{printed}");
}

#[test]
fn a_seed_replays_its_history_and_every_byte_with_or_without_logs() {
    let fingerprint = |args| {
        let printed = assert_passes(args);
        printed.lines().find(|line| line.starts_with("fingerprint")).unwrap().to_owned()
    };
    let first = fingerprint("--seeds 2..3");
    assert_eq!(fingerprint("--seed 2"), first);
    assert_ne!(fingerprint("--scenario forgotten-tail --seeds 2..3"), first);
}

#[test]
fn a_disk_that_skips_syncs_is_caught() {
    assert_breaks("AcknowledgedIsPresent", "--scenario skipped-syncs --seeds 0..1");
}

#[test]
fn lost_deduplication_is_caught() {
    assert_breaks("NothingTwice", "--scenario no-deduplication --seeds 0..1");
}
