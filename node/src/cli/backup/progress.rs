//! The progress bar of a backup or a restore.

use indicatif::ProgressBar;
use tercet_backup::Progress;
use tercet_client::Error;

use crate::cli::note;
use crate::cli::progress::progress_bar;

pub(super) struct Bar(ProgressBar);

impl Bar {
    pub(super) fn new() -> Self {
        Self(progress_bar(Some(0)))
    }
}

impl Progress for Bar {
    fn expect(&self, bytes: u64) {
        self.0.set_length(bytes);
    }

    fn advance(&self, bytes: u64) {
        self.0.inc(bytes);
        self.0.update(|bar| bar.set_len(bar.len().unwrap_or(0).max(bar.pos())));
    }

    fn resume(&self, cause: &Error) {
        self.0.suspend(|| note(format_args!("{cause}; going on from a later moment")));
    }
}
