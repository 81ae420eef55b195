//! Runs a file of tests that are written with other projects' SDKs.

use std::path::Path;
use std::time::Duration;

use tercet_tests::Cluster;

use super::{Program, output_of_success, python};

const OLDER_SDKS: &str = "TERCET_OLDER_SDKS";
const PATIENCE_FOR_A_FILE: Duration = Duration::from_mins(10);

/// Tests that are ready to run.
pub(crate) struct SdkTests(pub Program);

/// A file in `tests/python/sdk`, and any options for pytest.
pub(crate) async fn pytest(words: &str) -> SdkTests {
    install(python("pytest --version")).await;
    SdkTests(python(&format!("pytest tests/python/sdk/{words}")))
}

/// A file in `tests/js`, after any options for Node.js.
pub(crate) async fn node_test(words: &str) -> SdkTests {
    install(node_tools("node --version")).await;
    SdkTests(node_tools(&format!("node --test --test-reporter=spec {words}")))
}

fn node_tools(words: &str) -> Program {
    let mut node =
        Program::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/node-tools"));
    node.0.args(words.split_whitespace());
    node
}

/// The first run on a machine fetches the packages, so it has no deadline.
async fn install(mut tool: Program) {
    output_of_success(tool.0.output().await.unwrap());
}

impl SdkTests {
    /// Uses the releases in `tests/python/older-sdks.txt`.
    pub(crate) fn with_older_sdks(mut self) -> Self {
        self.0.0.env(OLDER_SDKS, "yes");
        self
    }

    pub(crate) async fn pass_on(self, cluster: &Cluster) {
        let Self(Program(mut command)) = self;
        command.env("TERCET_CLUSTER_FILE", cluster.dir().join("cluster.json"));
        command.env("NODE_EXTRA_CA_CERTS", cluster.dir().join("ca.pem"));
        // Before 7.15, Python's administration clients ignore `connection_verify`.
        if command.as_std().get_envs().any(|(name, _)| name == OLDER_SDKS) {
            command.envs(
                ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"]
                    .map(|name| (name, cluster.dir().join("ca.pem"))),
            );
        }
        command.envs(["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1")));
        let output = tokio::time::timeout(PATIENCE_FOR_A_FILE, command.output()).await;
        let output = output.expect("the tests should have ended").unwrap();
        let [report, errors] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(output.status.success(), "{}\n{report}\n{errors}", output.status);
    }
}
