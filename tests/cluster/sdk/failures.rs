//! Repeats a file of tests through a stable address, with `tests/python/sdk/failures.py`.

use std::path::Path;

use crate::support::*;

impl SdkTests {
    /// First another node is killed than the one that they are connected to, and later that one.
    pub(crate) fn while_nodes_die(self) -> Self {
        self.sabotaged("AMQP")
    }

    /// The same for tests that speak no AMQP.
    pub(crate) fn while_nodes_die_under_http(self) -> Self {
        self.sabotaged("HTTP")
    }

    fn sabotaged(self, protocol: &str) -> Self {
        let Self(Program(tests)) = self;
        let (tests, mut runner) = (tests.as_std(), Program::new("python3"));
        runner.0.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/python/sdk/failures.py"));
        runner.0.arg(protocol).arg(tests.get_program()).args(tests.get_args());
        runner.0.envs(tests.get_envs().filter_map(|(name, value)| Some((name, value?))));
        if let Some(folder) = tests.get_current_dir() {
            runner.0.current_dir(folder);
        }
        Self(runner)
    }
}
