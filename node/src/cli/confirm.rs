//! Asking before data is destroyed.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub(super) struct Confirmation {
    /// Do not ask before destroying data
    #[arg(long, short)]
    yes: bool,
}

impl Confirmation {
    /// Succeeds if the user agrees to what this `does`, such as "deletes hub orders".
    pub(super) fn ask(&self, does: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
        ensure!(can_ask, "this {does}; pass --yes to go ahead");
        write!(io::stderr(), "This {does}. Go ahead? [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was changed");
        Ok(())
    }
}
