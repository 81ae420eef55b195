//! Times and durations, as .NET writes them.

use std::time::Duration;

use jiff::SignedDuration;
use jiff::fmt::rfc2822::{DateTimeParser, DateTimePrinter};
use tercet_model::Timestamp;

/// `TimeSpan.MaxValue`, which stands for no limit.
const UNLIMITED: &str = "P10675199DT2H48M5.4775807S";
/// SDKs round that in various ways, so 10,000 years count as the same.
const LEAST_UNLIMITED: Duration = Duration::from_hours(24 * 3_650_000);
/// `DateTime.MinValue`, which stands for a time that is not known.
pub(crate) const NEVER: &str = "0001-01-01T00:00:00Z";

const DAY: u64 = 24 * 3600;

pub(crate) fn instant(millis: i64) -> jiff::Timestamp {
    let nearest = if millis < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
    jiff::Timestamp::from_millisecond(millis).unwrap_or(nearest)
}

fn millis(time: Timestamp) -> i64 {
    time.0.try_into().unwrap_or(i64::MAX)
}

/// What lies before 1970 becomes its start.
pub(crate) fn timestamp(time: jiff::Timestamp) -> Timestamp {
    Timestamp(time.as_millisecond().try_into().unwrap_or(0))
}

pub(crate) fn iso(time: Timestamp) -> String {
    instant(millis(time)).to_string()
}

/// Takes a date alone, and a time without an offset, as UTC.
pub(crate) fn parse_iso(text: &str) -> Option<jiff::Timestamp> {
    let whole = [text.to_owned(), format!("{text}Z"), format!("{text}T00:00Z")];
    whole.iter().find_map(|text| text.parse().ok())
}

pub(crate) fn http_date(time: Timestamp) -> String {
    http_date_of(instant(millis(time)))
}

pub(crate) fn http_date_of(time: jiff::Timestamp) -> String {
    // The format has no years before 0.
    DateTimePrinter::new().timestamp_to_rfc9110_string(&time).unwrap_or_else(|_| time.to_string())
}

pub(crate) fn parse_http_date(text: &str) -> Option<jiff::Timestamp> {
    DateTimeParser::new().parse_timestamp(text).ok()
}

pub(crate) fn iso_duration(duration: Duration) -> String {
    let days = duration.as_secs() / DAY;
    let rest =
        SignedDuration::new((duration.as_secs() % DAY) as i64, duration.subsec_nanos() as i32);
    match days {
        0 => rest.to_string(),
        _ if rest.is_zero() => format!("P{days}D"),
        _ => rest.to_string().replacen('P', &format!("P{days}D"), 1),
    }
}

/// jiff reads what follows the days, since it counts fewer of them than .NET does.
pub fn parse_iso_duration(text: &str) -> Option<Duration> {
    let text = text.strip_prefix('P')?;
    let (days, rest) = text.split_once('D').unwrap_or(("0", text));
    let days = Duration::from_secs(u64::from(days.parse::<u32>().ok()?) * DAY);
    if rest.is_empty() {
        return text.ends_with('D').then_some(days);
    }
    days.checked_add(format!("P{rest}").parse::<SignedDuration>().ok()?.try_into().ok()?)
}

pub(crate) fn iso_limit(limit: Option<Duration>) -> String {
    limit.and_then(as_limit).map_or_else(|| UNLIMITED.to_owned(), iso_duration)
}

/// `None` for a duration that stands for no limit.
pub fn as_limit(duration: Duration) -> Option<Duration> {
    Some(duration).filter(|&it| it < LEAST_UNLIMITED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_written_as_they_are_read() {
        for (text, millis) in
            [("PT1M", 60_000), ("PT0.25S", 250), ("P14D", 1_209_600_000), ("P1DT2H3S", 93_603_000)]
        {
            assert_eq!(parse_iso_duration(text), Some(Duration::from_millis(millis)));
            assert_eq!(iso_duration(Duration::from_millis(millis)), text);
        }
        for text in ["", "P", "PD", "1M", "-PT1M", "P-1D", "P1Y", "P1M", "PT1X", "P99999999999D"] {
            assert_eq!(parse_iso_duration(text), None, "{text}");
        }
    }

    #[test]
    fn every_spelling_of_the_longest_duration_is_no_limit() {
        for text in [UNLIMITED, "P10675199DT2H48M5.477539S", "PT256204778H48M5.4775807S"] {
            assert_eq!(as_limit(parse_iso_duration(text).unwrap()), None, "{text}");
        }
    }
}
