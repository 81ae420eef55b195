//! `tercet init`, the ways to configure `tercet serve`, and completions.

use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::Signal;
use tercet_tests::wait_until;

use crate::support::*;

const THREE: &str = "--node a=one.invalid --node b=two.invalid --node c=2001:db8::3";

fn init(words: &str, folder: &Path) -> Program {
    tercet(&format!("init {words} --dir")).path(folder)
}

fn serve(words: &str, folder: &Path) -> Program {
    tercet(&format!("serve {words} --config")).path(folder.join("node-1/tercet.toml"))
}

#[tokio::test]
async fn a_node_runs_on_what_init_wrote_with_variables_and_flags_laid_over_it() {
    // The ports are the usual ones, so the address must be this story's own.
    let host =
        Ipv4Addr::new(127, rand::random_range(1..255), rand::random(), rand::random_range(1..255));
    let scratch = scratch_dir();
    let folder = &scratch.path().join("my config");
    init(&format!("--node a={host}"), folder).succeeds().await;

    let mut node = serve("--set cluster.name=from-a-flag", folder);
    node.0
        .env("TERCET_DATA_DIR", scratch.path().join("data"))
        .env("TERCET_CLUSTER__NAME", "from-a-variable");
    let node = node.spawn();
    let is_ready = async || {
        http_get(&format!("{host}:8672"), "/readyz", "").await.is_some_and(|it| it.0 == 200)
    };
    wait_until("a ready node", is_ready).await;

    let connection = fs::read_to_string(folder.join("connection.txt")).unwrap();
    assert!(!connection.contains("UseDevelopmentEmulator"));
    tercet("queue create jobs").at(&connection).succeeds().await;
    assert_mentions(&tercet("status --json").at(&connection).succeeds().await, "from-a-flag");
    assert!(scratch.path().join("data/shards").exists());
    signal(&node, Signal::TERM);
    output_of_success(finish(node).await);
}

#[tokio::test]
async fn init_keeps_what_is_there_and_keeps_it_private() {
    let scratch = scratch_dir();
    let folder = &scratch.path().join("config");
    for (words, cause) in [
        ("--node a=one.invalid --node b=two.invalid", "no safer than one"),
        (&THREE.replace("c=", "a="), "three zones"),
        (&THREE.replace("two", "one"), "one address twice"),
    ] {
        assert_mentions(&init(words, folder).fails().await, cause);
    }
    assert!(!folder.exists());

    init(&format!("{THREE} --address tercet.invalid --proxy 10.0.0.5"), folder).succeeds().await;
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    assert_mentions(&read("node-1/tercet.toml"), "proxies = [\"10.0.0.5\"]");
    assert_mentions(&read("node-1/tercet.toml"), "\"[2001:db8::3]:7672\"");
    assert!(!folder.join("node-1/ca.key").exists());
    for name in ["ca.key", "root.key", "connection.txt", "node-3/node.key", "node-3/root.key"] {
        assert_eq!(
            folder.join(name).metadata().unwrap().permissions().mode() & 0o777,
            0o600,
            "{name}"
        );
    }

    let kept = || ["ca.pem", "root.key", "node-1/tercet.toml", "node-1/node.pem"].map(read);
    let before = kept();
    init(&format!("{THREE} --node a=four.invalid"), folder).succeeds().await;
    assert_eq!((kept(), read("node-4/root.key")), (before.clone(), read("root.key")));
    assert_mentions(&init(&THREE.replace("one", "other"), folder).fails().await, "another host");
    init(&format!("{THREE} --renew"), folder).succeeds().await;
    assert!(kept()[..3] == before[..3] && kept()[3] != before[3]);
    assert_mentions(&read("connection.txt"), "Endpoint=sb://tercet.invalid:5671;");
    init(&format!("{THREE} --address second.invalid"), folder).succeeds().await;
    let certificate = tercet_tls::certificates(&folder.join("node-2/node.pem")).unwrap();
    for name in ["two.invalid", "tercet.invalid", "second.invalid"] {
        assert_mentions(&String::from_utf8_lossy(&certificate[0]), name);
    }
    serve("--check", folder).succeeds().await;

    for (flag, cause) in [
        ("--node 9", "node = 9 is not the id"),
        ("--set logging.fromat=json", "--set logging.fromat: unknown field `fromat`"),
        ("--set logging.filter=a=b=c", "logging.filter"),
        ("--set logging.traces=collector:4318", "logging.traces"),
        ("--set cluster.key=shown-to-every-user", "every user"),
        ("--set cluster.key_file=missing", "cluster.key_file"),
        ("--set tls.key=../node-2/node.key", "does not fit the certificate"),
        ("--set peer_tls.ca=root.key", "no certificate"),
        ("--set 'clients.deny=[\"10.0.0\"]'", "clients.deny"),
        ("--set emulator=true", "must listen on loopback"),
    ] {
        assert_mentions(&serve(&format!("--check {flag}"), folder).fails().await, cause);
    }
}

#[tokio::test]
async fn bash_completes_commands_and_options() {
    let complete = r#"
        COMP_WORDS=(tercet policy rotate --k) COMP_CWORD=3
        _tercet tercet --k rotate
        echo "${COMPREPLY[*]}"
    "#;
    let script = tercet("completions bash").succeeds().await + complete;
    assert_eq!(Program::new("bash").succeeds_on(&script).await, "--key\n");
    assert_mentions(&tercet("completions zsh").succeeds().await, "#compdef tercet");
}
