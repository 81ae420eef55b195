//! Records as tables or JSON, notes, and progress bars.

use std::fmt::{self, Display};
use std::io::{self, Write};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::{Serialize, Serializer};
use tabwriter::TabWriter;
use tercet_client::Timestamp;

/// Something to print as a row of a table, or as a JSON object.
pub(super) trait Record: Serialize {
    /// The columns' titles, separated by tabs.
    const HEADER: &str;

    /// The cells, separated by tabs.
    fn row(&self) -> String;
}

#[derive(clap::Args, Clone, Copy)]
pub(super) struct Format {
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
}

impl Format {
    pub(super) fn print<R: Record>(self, records: &[R]) -> Result<()> {
        if self.json { records.iter().try_for_each(print_json) } else { print_table(records) }
    }

    /// Prints a record with its partitions: as two tables, or as one object.
    pub(super) fn print_with_partitions<R: Record, P: Record>(
        self,
        record: R,
        partitions: &[P],
    ) -> Result<()> {
        #[derive(Serialize)]
        struct Whole<'a, R, P> {
            #[serde(flatten)]
            record: R,
            partitions: &'a [P],
        }

        if self.json {
            return print_json(&Whole { record, partitions });
        }
        print_table(&[record])?;
        writeln!(io::stdout())?;
        print_table(partitions)
    }
}

pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(value)?)?)
}

pub(super) fn print_table<R: Record>(records: &[R]) -> Result<()> {
    let mut table = TabWriter::new(io::stdout());
    writeln!(table, "{}", R::HEADER)?;
    records.iter().try_for_each(|record| writeln!(table, "{}", record.row()))?;
    Ok(table.flush()?)
}

/// A cell that may have no value.
pub(super) fn cell(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// A time, written as RFC 3339 in UTC.
#[derive(Clone, Copy)]
pub(super) struct Time(pub Timestamp);

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.0.try_into().unwrap_or(i64::MAX);
        write!(
            f,
            "{:.3}",
            jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX)
        )
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Prints a line on standard error. Unlike `eprintln!`, it survives a closed pipe.
pub(crate) fn note(line: impl Display) {
    _ = writeln!(io::stderr(), "{line}");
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
