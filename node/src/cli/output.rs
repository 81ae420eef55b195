//! Records as tables or JSON, and notes beside them.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use bytesize::ByteSize;
use indicatif::HumanCount;
use serde::{Serialize, Serializer};
use tabwriter::TabWriter;
use tercet_client::Timestamp;

pub(super) const WRITE_FAILURE: &str = "cannot write to standard output";

/// Something to print as a row of a table, or as a JSON object.
pub(super) trait Record: Serialize {
    /// The columns' titles, separated by tabs.
    const HEADER: &str;

    /// The cells, separated by tabs.
    fn row(&self) -> String;

    /// Titles for cells that only some tables of this kind have, each after a tab.
    fn further_header(&self) -> String {
        String::new()
    }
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
}

pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(value)?)?)
}

pub(super) fn print_table<R: Record>(records: &[R]) -> Result<()> {
    let further = records.first().map(R::further_header).unwrap_or_default();
    print_rows([format!("{}{further}", R::HEADER)].into_iter().chain(records.iter().map(R::row)))
}

/// Aligns the cells, which are separated by tabs.
pub(super) fn print_rows(mut rows: impl Iterator<Item = String>) -> Result<()> {
    let mut table = TabWriter::new(io::stdout());
    rows.try_for_each(|row| writeln!(table, "{row}"))?;
    Ok(table.flush()?)
}

/// Prints an empty line and a table, unless that has no rows.
pub(super) fn print_next_table<R: Record>(records: &[R]) -> Result<()> {
    if records.is_empty() {
        return Ok(());
    }
    writeln!(io::stdout())?;
    print_table(records)
}

/// A cell that may have no value.
pub(super) fn cell(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub(super) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

pub(super) fn yes_or_no(flag: bool) -> &'static str {
    if flag { "yes" } else { "no" }
}

/// Such as "1 event" or "1,200 events".
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// Text from other people. In a table it can neither break a row nor command the terminal.
#[derive(Serialize)]
pub(super) struct Text(pub String);

impl Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|char| {
            let reorders_text = matches!(char, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if char.is_control() || reorders_text {
                char.escape_default().fmt(f)
            } else {
                char.fmt(f)
            }
        })
    }
}

/// A length of time: as the options take it in a table, and as a number of seconds in JSON.
#[derive(Clone, Copy)]
pub(super) struct Seconds(pub Duration);

impl Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DAY: u64 = 24 * 3600;
        let (days, rest) = (self.0.as_secs() / DAY, self.0.as_secs() % DAY);
        // humantime would write 90 days in months of 30.44.
        let time = humantime::format_duration(Duration::from_secs(rest));
        match (days, rest) {
            (0, _) => time.fmt(f),
            (_, 0) => write!(f, "{days}d"),
            _ => write!(f, "{days}d {time}"),
        }
    }
}

impl Seconds {
    /// The whole seconds that have passed.
    pub(super) fn since(time: Timestamp) -> Self {
        Self(Duration::from_secs(Timestamp::from(SystemTime::now()).since(time).as_secs()))
    }

    /// Unlike its display, not cut to whole seconds.
    pub(super) fn exact(self) -> String {
        match self.0.subsec_nanos() {
            0 => self.to_string(),
            _ => humantime::format_duration(self.0).to_string(),
        }
    }
}

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_nanos() {
            0 => serializer.serialize_u64(self.0.as_secs()),
            _ => serializer.serialize_f64(self.0.as_secs_f64()),
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_keeps_its_letters_and_loses_its_power_over_the_terminal() {
        let text = Text("Zoë's\t\u{1b}[2J\u{202e}\n".into());
        assert_eq!(text.to_string(), r"Zoë's\t\u{1b}[2J\u{202e}\n");
    }

    #[test]
    fn long_times_are_written_in_days() {
        let written =
            [0, 90, 90 * 86_400, 86_460].map(|it| Seconds(Duration::from_secs(it)).to_string());
        assert_eq!(written, ["0s", "1m 30s", "90d", "1d 1m"]);
    }
}
