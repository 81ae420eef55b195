//! Progress bars.

use std::io::{self, IsTerminal};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A count of the bytes printed, unless it would draw over them.
pub(super) fn output_progress() -> ProgressBar {
    if io::stdout().is_terminal() { ProgressBar::hidden() } else { progress_bar(None) }
}

/// A count of bytes on standard error, drawn only if that is a terminal and erased at the end.
pub(super) fn progress_bar(total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => (
            ProgressBar::new(total),
            "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left",
        ),
        None => (ProgressBar::no_length(), "{spinner} {decimal_bytes}, {decimal_bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
