//! Times, as people type them.

use anyhow::{Context, Result};
use jiff::civil::DateTime;
use jiff::fmt::rfc2822;
use jiff::{Span, Timestamp, ZonedDateTime};

pub(super) const EXAMPLES: &str =
    "a time such as 2027-01-02T15:04:05Z, \"2027-01-02 15:04\" (local) or \"10m ago\"";

pub(super) fn parse(text: &str) -> Result<tercet_client::Timestamp> {
    round_up(parse_instant(text)?)
}

pub(super) fn parse_instant(text: &str) -> Result<Timestamp> {
    parse_at(text.trim(), &ZonedDateTime::now())?.with_context(|| format!("expected {EXAMPLES}"))
}

/// To a millisecond of 1970 or later.
pub(super) fn round_up(time: Timestamp) -> Result<tercet_client::Timestamp> {
    let nanos = u128::try_from(time.as_nanosecond()).unwrap_or(0);
    Ok(tercet_client::Timestamp(nanos.div_ceil(1_000_000).try_into()?))
}

/// `None` if `text` has none of the forms of a time.
pub(super) fn parse_at(text: &str, now: &ZonedDateTime) -> Result<Option<Timestamp>> {
    // Before the local form, which would parse these too and ignore their zone.
    if text.ends_with(']') {
        return Ok(Some(text.parse::<ZonedDateTime>()?.timestamp()));
    }
    let with_offset = text.replace(" UTC", "Z").replace(" +", "+").replace(" -", "-").parse();
    if let Ok(time) = with_offset.or_else(|_| rfc2822::parse(text).map(|it| it.timestamp())) {
        return Ok(Some(time));
    }
    if let Ok(local) = text.parse::<DateTime>() {
        let time = now.time_zone().to_ambiguous_timestamp(local).unambiguous().ok();
        let flaw = "the local clocks changed at that time; add an offset such as +01:00";
        return time.context(flaw).map(Some);
    }
    // Without "ago", 15:04:05 would be read as a span.
    let ago = text.parse::<Span>().ok().filter(|_| text.ends_with("ago"));
    ago.map(|ago| Ok(now.checked_add(ago)?.timestamp())).transpose()
}
