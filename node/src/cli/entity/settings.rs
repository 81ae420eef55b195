//! The options that set a queue, topic or subscription up, grouped by the kinds that have them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tercet_client::{Backoff, Settings, Status, Switch, Timestamp};
use tercet_model::EntityName;

use crate::cli::{options, time};

/// Options of which each changes one setting, and keeps the rest.
pub(crate) trait SettingArgs: clap::Args + Default + PartialEq {
    fn apply(&self, settings: &mut Settings) -> Result<()>;

    fn applied_to(&self, old: &Settings) -> Result<Settings> {
        let mut new = old.clone();
        self.apply(&mut new).map(|()| new)
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Two groups of options as one.
#[derive(clap::Args, Default, PartialEq)]
#[group(skip)]
pub(crate) struct Both<A: clap::Args, B: clap::Args> {
    #[command(flatten)]
    first: A,
    #[command(flatten)]
    second: B,
}

impl<A: SettingArgs, B: SettingArgs> SettingArgs for Both<A, B> {
    fn apply(&self, settings: &mut Settings) -> Result<()> {
        self.first.apply(settings)?;
        self.second.apply(settings)
    }
}

#[derive(clap::Args, Default, PartialEq)]
pub(crate) struct CommonArgs {
    /// The longest that messages sent from now on may wait, such as 90s, 7d or unlimited
    #[arg(long, value_name = "DURATION", value_parser = options::duration_or_unlimited)]
    ttl: Option<Switch<Duration>>,
    /// Delete it, with its messages, once nobody has used it for this long; or `off`
    #[arg(long, value_name = "DURATION", value_parser = options::duration_or_off)]
    delete_when_idle: Option<Switch<Duration>>,
    /// active, disabled, send-disabled or (not for a topic) receive-disabled
    #[arg(long, value_parser = parse_status)]
    status: Option<Status>,
    /// A description, for people
    #[arg(long, value_name = "TEXT")]
    metadata: Option<String>,
}

impl SettingArgs for CommonArgs {
    fn apply(&self, settings: &mut Settings) -> Result<()> {
        switch(&mut settings.time_to_live, self.ttl);
        switch(&mut settings.delete_when_idle, self.delete_when_idle);
        set(&mut settings.status, self.status);
        set(&mut settings.metadata, self.metadata.clone());
        Ok(())
    }
}

#[derive(clap::Args, Default, PartialEq)]
pub(crate) struct SendingArgs {
    /// From 1 (the default) to 64; cannot change later
    #[arg(long, value_name = "N")]
    partitions: Option<u32>,
    /// Discard a message whose id came within this time; or `off`
    #[arg(long, value_name = "DURATION", value_parser = options::duration_or_off)]
    duplicate_window: Option<Switch<Duration>>,
    /// Refuse sends beyond this size, such as 500MB, 1GiB or unlimited
    #[arg(long, value_name = "SIZE", value_parser = options::size_or_unlimited)]
    max_size: Option<Switch<u64>>,
}

impl SettingArgs for SendingArgs {
    fn apply(&self, settings: &mut Settings) -> Result<()> {
        set(&mut settings.partition_count, self.partitions);
        switch(&mut settings.duplicate_window, self.duplicate_window);
        switch(&mut settings.max_bytes, self.max_size);
        Ok(())
    }
}

#[derive(clap::Args, Default, PartialEq)]
pub(crate) struct ReceivingArgs {
    /// How long a receiver may hold a message without renewing, from 1s to 7d (default: 1m)
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    lock: Option<Duration>,
    /// Dead-letter a message that has failed this often (default: 10)
    #[arg(long, value_name = "N")]
    max_deliveries: Option<u32>,
    /// Deliver each session's messages in order, to one receiver at a time; cannot change later
    #[arg(long)]
    sessions: bool,
    /// Wait this long before a failed message is delivered again; or `off`
    #[arg(long, value_name = "DURATION", value_parser = options::duration_or_off)]
    retry_delay: Option<Switch<Duration>>,
    /// Double that wait with each failure, up to this; or `off`
    #[arg(long, value_name = "DURATION", value_parser = options::duration_or_off)]
    max_retry_delay: Option<Switch<Duration>>,
    /// Dead-letter expired messages instead of dropping them
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    dead_letter_expired: Option<bool>,
    /// Pass every message on to this queue, topic or hub
    #[arg(long, value_name = "TARGET")]
    forward_to: Option<EntityName>,
    /// Stop passing messages on
    #[arg(long, conflicts_with = "forward_to")]
    no_forward: bool,
    /// Pass every dead letter on to this queue, topic or hub
    #[arg(long, value_name = "TARGET")]
    forward_dead_letters_to: Option<EntityName>,
    /// Stop passing dead letters on
    #[arg(long, conflicts_with = "forward_dead_letters_to")]
    no_forward_dead_letters: bool,
}

impl SettingArgs for ReceivingArgs {
    fn apply(&self, settings: &mut Settings) -> Result<()> {
        set(&mut settings.lock_duration, self.lock);
        set(&mut settings.max_deliveries, self.max_deliveries);
        settings.sessions |= self.sessions;
        settings.retry = self.retry(settings.retry)?;
        set(&mut settings.dead_letter_expired, self.dead_letter_expired);
        switch(&mut settings.forward_to, options::unless(self.no_forward, self.forward_to.clone()));
        let target = self.forward_dead_letters_to.clone();
        let target = options::unless(self.no_forward_dead_letters, target);
        switch(&mut settings.forward_dead_letters_to, target);
        Ok(())
    }
}

impl ReceivingArgs {
    /// A wait that was constant stays so.
    fn retry(&self, old: Option<Backoff>) -> Result<Option<Backoff>> {
        let first = self.retry_delay.map_or(old.map(|it| it.first), Switch::on);
        let old_max = old.filter(|it| it.max > it.first).map(|it| it.max);
        let max = self.max_retry_delay.map_or(old_max, Switch::on);
        let is_stray = first.is_none() && matches!(self.max_retry_delay, Some(Switch::On(_)));
        ensure!(!is_stray, "--max-retry-delay needs a --retry-delay");
        Ok(first.map(|first| Backoff { first, max: max.unwrap_or(first) }))
    }
}

#[derive(clap::Args, Default, PartialEq)]
pub(crate) struct RoutingArgs {
    /// Take only the messages that no other subscription has taken
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    catch_all: Option<bool>,
    /// Dead-letter a message on which a rule fails, instead of dropping it (default: true)
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    dead_letter_rule_errors: Option<bool>,
    /// Delete it, with its messages, at this time, such as 2027-01-02T15:04:05Z; or `off`
    #[arg(long, value_name = "TIME", value_parser = parse_expiry)]
    expires: Option<Switch<Timestamp>>,
}

impl SettingArgs for RoutingArgs {
    fn apply(&self, settings: &mut Settings) -> Result<()> {
        set(&mut settings.catch_all, self.catch_all);
        set(&mut settings.dead_letter_rule_errors, self.dead_letter_rule_errors);
        switch(&mut settings.expires, self.expires);
        Ok(())
    }
}

pub(super) fn set<T>(setting: &mut T, new: Option<T>) {
    if let Some(new) = new {
        *setting = new;
    }
}

fn switch<T>(setting: &mut Option<T>, new: Option<Switch<T>>) {
    set(setting, new.map(Switch::on));
}

fn parse_expiry(text: &str) -> Result<Switch<Timestamp>> {
    if text.eq_ignore_ascii_case(options::OFF) {
        Ok(Switch::Off)
    } else {
        time::parse(text).map(Switch::On)
    }
}

fn parse_status(text: &str) -> Result<Status> {
    text.parse().context("expected active, disabled, send-disabled or receive-disabled")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        options: Both<Both<CommonArgs, SendingArgs>, Both<ReceivingArgs, RoutingArgs>>,
    }

    fn after(changes: &[&str]) -> Result<Settings> {
        changes.iter().try_fold(Settings::default(), |settings, options| {
            let line = Line::try_parse_from(["update"].into_iter().chain(options.split(' ')))?;
            line.options.applied_to(&settings)
        })
    }

    #[test]
    fn whatever_can_be_turned_on_can_be_turned_off() {
        for (on, off) in [
            ("--ttl 1h", "--ttl unlimited"),
            ("--delete-when-idle 1h", "--delete-when-idle off"),
            ("--status send-disabled", "--status active"),
            ("--metadata text", "--metadata="),
            ("--duplicate-window 10m", "--duplicate-window off"),
            ("--max-size 1GB", "--max-size unlimited"),
            ("--retry-delay 1s --max-retry-delay 1m", "--retry-delay off"),
            ("--dead-letter-expired", "--dead-letter-expired=false"),
            ("--forward-to off", "--no-forward"),
            ("--forward-dead-letters-to morgue", "--no-forward-dead-letters"),
            ("--catch-all", "--catch-all=false"),
            ("--dead-letter-rule-errors=false", "--dead-letter-rule-errors"),
        ] {
            assert_ne!(after(&[on, "--lock 1m"]).unwrap(), Settings::default(), "{on}");
            assert_eq!(after(&[on, off]).unwrap(), Settings::default(), "{off}");
        }
    }

    #[test]
    fn each_retry_option_keeps_what_the_other_has_set() {
        let waits = |changes| {
            after(changes).unwrap().retry.map(|it| (it.first.as_secs(), it.max.as_secs())).unwrap()
        };
        let doubling = "--retry-delay 1s --max-retry-delay 9s";
        assert_eq!(waits(&["--retry-delay 5s", "--retry-delay 2s"]), (2, 2));
        let (sooner, constant) =
            ([doubling, "--retry-delay 2s"], [doubling, "--max-retry-delay off"]);
        assert_eq!([waits(&sooner), waits(&constant)], [(2, 9), (1, 1)]);
        assert!(after(&["--max-retry-delay 9s"]).is_err());
    }
}
