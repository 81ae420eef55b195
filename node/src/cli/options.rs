//! The values that options of several commands take.

use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use bytesize::ByteSize;
use tercet_client::Switch;

/// How the options and the tables say that there is no limit.
pub(super) const UNLIMITED: &str = "unlimited";
/// How they say that a feature is not in use.
pub(super) const OFF: &str = "off";

/// Takes no bare number, which Azure would read as megabytes.
pub(super) fn size(text: &str) -> Result<u64> {
    anyhow::ensure!(text.trim().parse::<f64>().is_err(), "give it a unit, such as B, MB or GiB");
    Ok(text.parse::<ByteSize>().map_err(Error::msg)?.as_u64())
}

/// Takes no double quotes, which name a property but are typed for text.
pub(super) fn sql(text: &str) -> Result<String> {
    anyhow::ensure!(
        !text.split('\'').step_by(2).any(|outside_text| outside_text.contains('"')),
        "double quotes are ambiguous; put text in 'single quotes', and a property's name in [brackets]"
    );
    Ok(text.to_owned())
}

pub(super) fn size_or_unlimited(text: &str) -> Result<Switch<u64>> {
    switch(text, UNLIMITED, "a size such as 500MB", size)
}

pub(super) fn duration_or_unlimited(text: &str) -> Result<Switch<Duration>> {
    duration_or(text, UNLIMITED)
}

pub(super) fn duration_or_off(text: &str) -> Result<Switch<Duration>> {
    duration_or(text, OFF)
}

pub(super) fn number_or_unlimited(text: &str) -> Result<Switch<u32>> {
    number_or(text, UNLIMITED)
}

pub(super) fn number_or_off(text: &str) -> Result<Switch<u32>> {
    number_or(text, OFF)
}

fn duration_or(text: &str, off: &str) -> Result<Switch<Duration>> {
    switch(text, off, "a duration with a unit, such as 90s or 7d,", humantime::parse_duration)
}

fn number_or(text: &str, off: &str) -> Result<Switch<u32>> {
    switch(text, off, "a whole number", str::parse)
}

fn switch<T, E>(
    text: &str,
    off: &str,
    expected: &str,
    parse: fn(&str) -> Result<T, E>,
) -> Result<Switch<T>> {
    if text.eq_ignore_ascii_case(off) {
        return Ok(Switch::Off);
    }
    parse(text).map(Switch::On).map_err(|_| anyhow!("expected {expected} or `{off}`"))
}

/// The change that an option asks for, together with its `--no-` form.
pub(super) fn unless<T>(off: bool, new: Option<T>) -> Option<Switch<T>> {
    if off { Some(Switch::Off) } else { new.map(Switch::On) }
}

/// Compares limits, where `None` is no limit.
pub(super) fn is_lower<T: Ord>(new: Option<T>, old: Option<T>) -> bool {
    new.is_some_and(|new| old.is_none_or(|old| new < old))
}
