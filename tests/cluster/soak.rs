//! A short soak, and proof that a soak can fail. `make soak` runs a long one.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use tercet_faults::{Rule, Workload, check};
use tercet_soak::{Kind, Plan, Rig, Soak};
use tercet_tests::{Node, wait_until};
use tokio::sync::Mutex;

use crate::support::*;

/// Two unoptimised soaks at once leave each other too little of two cores.
static TURN: Mutex<()> = Mutex::const_new(());

fn plan() -> Plan {
    // What an unoptimised cluster keeps up with, beside other stories.
    let pace = Duration::from_millis(600);
    Plan { seed: 1, pace, kinds: vec![Kind::KillAll, Kind::FlipBits] }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_short_soak_breaks_no_promise() {
    let _turn = TURN.lock().await;
    let mut soak = Soak::start(binary(), scratch_root(), plan()).await;
    let report = soak.run_once().await.unwrap();
    println!("{report}");
    for done in ["events in capture files", "completions", "transactions", "checkpoints"] {
        assert!(report.checked.counts.contains_key(done), "no {done}");
    }
}

/// The rules that a round breaks if `harm` is done in it.
async fn rules_broken_by(harm: impl AsyncFnOnce(&Rig, &Workload)) -> Vec<Rule> {
    let (_turn, dir) = (TURN.lock().await, scratch_dir());
    let failure = Soak::start(binary(), dir.path(), plan()).await.run_with(harm).await.unwrap_err();
    assert_eq!(failure.mishap, None);
    assert!(["history.txt", "node-1.log"].iter().all(|file| failure.folder.join(file).exists()));
    failure.violations.iter().map(|violation| violation.rule).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn retries_that_are_not_recognised_are_caught() {
    let broken = rules_broken_by(async |rig, workload| {
        rig.gateways.iter().for_each(|gateway| gateway.tamper(Arc::new(disguise_producers)));
        wait_until("a batch to be stored twice", async || {
            // Lets the producers open their streams again.
            tokio::time::sleep(SECOND).await;
            rig.lose_replies().await;
            check(&workload.history()).iter().any(|it| it.rule == Rule::NothingTwice)
        })
        .await;
    });
    assert!(broken.await.contains(&Rule::NothingTwice));
}

/// Gives producers other ids on each connection, as if the nodes had forgotten them.
fn disguise_producers(connection: u64, requests: &mut [u8]) {
    for start in 0..requests.len() {
        // `ProduceRequest.producer`: its tag and length, then the id and the sequence with theirs.
        if let [0x22, 11..=24, 0x09, low, high, _, _, _, _, _, _, 0x10, ..] = &mut requests[start..]
        {
            [*low, *high] = (connection as u16).to_le_bytes();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_nodes_that_forget_what_they_synced_are_caught() {
    let broken = rules_broken_by(async |Rig { cluster, .. }, workload| {
        let (forgetful, backup) =
            (&cluster.nodes()[..2], |it: &Node| it.data_dir().with_extension("old"));
        cluster.kill_all();
        forgetful.iter().for_each(|node| copy(node.data_dir(), &backup(node)));
        cluster.restart_all().await;
        workload.expect_progress(Duration::ZERO).await;

        cluster.kill_all();
        for node in forgetful {
            node.lose_disk();
            copy(&backup(node), node.data_dir());
            node.restart();
        }
    });
    assert!(broken.await.contains(&Rule::AcknowledgedIsPresent));
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").arg(from.join(".")).arg(to).status().unwrap().success());
}
