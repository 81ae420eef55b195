//! The argument of `--from` and `--to`.

use anyhow::{Context, Result};
use jiff::ZonedDateTime;
use tercet_client::Position;

use super::time;

pub(super) fn parse(text: &str) -> Result<Position> {
    parse_at(text.trim(), &ZonedDateTime::now())
}

fn parse_at(text: &str, now: &ZonedDateTime) -> Result<Position> {
    if text.eq_ignore_ascii_case("earliest") {
        Ok(Position::Earliest)
    } else if text.eq_ignore_ascii_case("latest") {
        Ok(Position::Latest)
    } else if text.bytes().all(|byte| byte.is_ascii_digit()) {
        Ok(Position::Offset(text.parse()?))
    } else {
        let expected = || format!("expected earliest, latest, an offset, or {}", time::EXAMPLES);
        time::round_up(time::parse_at(text, now)?.with_context(expected)?).map(Position::Time)
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use jiff::tz::TimeZone;

    use super::*;

    fn parse_in_berlin(text: &str) -> Result<Position> {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now: Timestamp = "2027-01-02T12:00:00Z".parse().unwrap();
        parse_at(text, &now.to_zoned_datetime(berlin))
    }

    #[test]
    fn one_instant_has_many_spellings() {
        let expected = Position::Time(tercet_client::Timestamp(1_798_844_400_000));
        for text in [
            "2027-01-01T23:00:00Z",
            "2027-01-01t22:59:59.9991z",
            "2027-01-01 23:00:00 UTC",
            "2027-01-01 18:00:00 -0500",
            "2027-01-02T04:30+05:30",
            "2027-01-01T23:00[UTC]",
            "Fri, 01 Jan 2027 23:00:00 GMT",
            "2027-01-02 00:00",
            "2027-01-02",
            "13h ago",
            "12 hours 60 minutes ago",
        ] {
            assert_eq!(parse_in_berlin(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_bare_number_is_an_offset_even_if_it_could_be_a_date() {
        assert_eq!(parse_in_berlin("20270102").unwrap(), Position::Offset(20_270_102));
    }

    #[test]
    fn an_ambiguous_time_is_refused() {
        for text in
            ["01/02/2027", "15:04:05", "10m", "2026-10-25 02:30", "2027-01-02 15:04 CST", ""]
        {
            assert!(parse_in_berlin(text).is_err(), "{text}");
        }
    }
}
