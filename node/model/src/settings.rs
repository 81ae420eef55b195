//! The settings of queues, topics and subscriptions.

use std::time::Duration;

use minicbor::{Decode, Encode};

use crate::limits::{LOCK_DURATIONS, MAX_ENTITY_PARTITIONS, MAX_METADATA_BYTES};
use crate::{EntityKind, EntityName, Error, Hints, Result, StorageSettings, Timestamp, Webhook};

const MIN_TIME: Duration = Duration::from_secs(1);
/// Well over the time between the touches of an open receiver.
const MIN_IDLE_TIME: Duration = Duration::from_secs(5);

/// Those that do not apply to a kind of entity must keep their defaults.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Settings {
    #[n(0)]
    pub status: Status,
    /// The most that messages sent from now on may have.
    #[n(1)]
    pub time_to_live: Option<Duration>,
    /// Deletes the entity, with its messages, once nobody has used it for this long.
    #[n(2)]
    pub delete_when_idle: Option<Duration>,
    /// For people.
    #[n(3)]
    pub metadata: String,

    /// Queues and topics. Cannot change.
    #[n(4)]
    pub partition_count: u32,
    /// Queues and topics: discards a message whose id came within this time.
    #[n(5)]
    pub duplicate_window: Option<Duration>,
    /// Queues and topics: refuses sends beyond this size.
    #[n(6)]
    pub max_bytes: Option<u64>,

    /// Queues and subscriptions, as are the rest.
    #[n(7)]
    pub lock_duration: Duration,
    /// A message that has failed this often is dead-lettered.
    #[n(8)]
    pub max_deliveries: u32,
    /// Cannot change.
    #[n(9)]
    pub sessions: bool,
    /// Otherwise expired messages are dropped.
    #[n(10)]
    pub dead_letter_expired: bool,
    /// The wait before a failed message is delivered again.
    #[n(11)]
    pub retry: Option<Backoff>,
    #[n(12)]
    pub forward_to: Option<EntityName>,
    #[n(13)]
    pub forward_dead_letters_to: Option<EntityName>,

    /// Subscriptions only: otherwise a message on which a rule fails is dropped.
    #[n(14)]
    pub dead_letter_rule_errors: bool,
    /// Subscriptions only: its rules see only what no other subscription has taken.
    #[n(15)]
    pub catch_all: bool,

    /// An update without any keeps the present ones.
    #[n(16)]
    pub hints: Option<Hints>,
    /// Subscriptions only: takes every message, so that none can be received.
    #[n(17)]
    pub webhook: Option<Box<Webhook>>,
    /// Subscriptions only: it is deleted then, with its messages.
    #[n(18)]
    pub expires: Option<Timestamp>,
    /// Queues only. An update without any keeps the present ones.
    #[n(19)]
    pub storage: Option<Box<StorageSettings>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            status: Status::Active,
            time_to_live: None,
            delete_when_idle: None,
            metadata: String::new(),
            partition_count: 1,
            duplicate_window: None,
            max_bytes: None,
            lock_duration: Duration::from_mins(1),
            max_deliveries: 10,
            sessions: false,
            dead_letter_expired: false,
            retry: None,
            forward_to: None,
            forward_dead_letters_to: None,
            dead_letter_rule_errors: true,
            catch_all: false,
            hints: None,
            webhook: None,
            expires: None,
            storage: None,
        }
    }
}

/// What an entity allows. Its messages stay in any case.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, strum::Display, strum::EnumString,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[cbor(index_only)]
pub enum Status {
    /// Everything.
    #[default]
    #[n(0)]
    Active,
    /// Neither sending nor receiving.
    #[n(1)]
    Disabled,
    /// Receiving only. Such a subscription takes no new messages.
    #[n(2)]
    SendDisabled,
    /// Sending only.
    #[n(3)]
    ReceiveDisabled,
}

impl Status {
    /// Whether the entity takes new messages.
    pub fn allows_sending(self) -> bool {
        matches!(self, Self::Active | Self::ReceiveDisabled)
    }

    /// Whether it delivers and forwards.
    pub fn allows_receiving(self) -> bool {
        matches!(self, Self::Active | Self::SendDisabled)
    }
}

/// A wait that doubles with each failed delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Backoff {
    #[n(0)]
    pub first: Duration,
    /// The same as `first` for a constant wait.
    #[n(1)]
    pub max: Duration,
}

impl Backoff {
    /// The wait after this many `failures`, counted from 1.
    pub fn after(self, failures: u32) -> Duration {
        self.first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(self.max)
    }
}

impl Settings {
    /// Succeeds if an entity of `kind` may have them.
    pub fn check(&self, kind: EntityKind) -> Result<()> {
        if let Some(name) = self.inapplicable(kind) {
            return Err(Error::invalid(format!("{name} is not a setting of a {kind}")));
        }
        self.flaw().map_or(Ok(()), |flaw| Err(Error::invalid(flaw)))
    }

    /// The queues, topics and hubs that it forwards to.
    pub fn targets(&self) -> impl Iterator<Item = &EntityName> {
        self.forward_to.iter().chain(&self.forward_dead_letters_to)
    }

    /// Leaves out what only the right to manage may read.
    pub fn redact(&mut self) {
        self.webhook.iter_mut().for_each(|webhook| webhook.redact());
    }

    fn inapplicable(&self, kind: EntityKind) -> Option<&'static str> {
        let default = Self::default();
        macro_rules! first_changed {
            ($($setting:ident),*) => {
                [$((self.$setting != default.$setting).then_some(stringify!($setting))),*]
                    .into_iter()
                    .flatten()
                    .next()
            };
        }
        let of_subscriptions = first_changed!(dead_letter_rule_errors, catch_all, webhook, expires);
        match kind {
            EntityKind::Queue => of_subscriptions,
            EntityKind::Subscription => first_changed!(duplicate_window, max_bytes),
            EntityKind::Topic if self.status == Status::ReceiveDisabled => Some("receive-disabled"),
            EntityKind::Topic => of_subscriptions.or(first_changed!(
                lock_duration,
                max_deliveries,
                sessions,
                dead_letter_expired,
                retry,
                forward_to,
                forward_dead_letters_to
            )),
        }
    }

    fn flaw(&self) -> Option<String> {
        let is_below = |time: Option<Duration>, least| time.is_some_and(|time| time < least);
        Some(if !LOCK_DURATIONS.contains(&self.lock_duration) {
            "a lock lasts between 1 second and 7 days".into()
        } else if !(1..=MAX_ENTITY_PARTITIONS).contains(&self.partition_count) {
            format!("a queue or topic has 1 to {MAX_ENTITY_PARTITIONS} partitions")
        } else if self.max_deliveries == 0 {
            "max_deliveries is 1 or more".into()
        } else if self.max_bytes == Some(0) {
            "a size quota is 1 byte or more".into()
        } else if is_below(self.time_to_live, MIN_TIME) {
            "an entity's time to live is 1 second or more".into()
        } else if is_below(self.duplicate_window, MIN_TIME) {
            "a duplicate window is 1 second or more".into()
        } else if is_below(self.delete_when_idle, MIN_IDLE_TIME) {
            format!("the idle time before deletion is {} seconds or more", MIN_IDLE_TIME.as_secs())
        } else if self.retry.is_some_and(|it| it.first.as_millis() == 0 || it.max < it.first) {
            "a retry delay is a millisecond or more, and no more than its maximum".into()
        } else if self.metadata.len() > MAX_METADATA_BYTES {
            format!("the metadata takes more than {MAX_METADATA_BYTES} bytes")
        } else if self.sessions && self.forward_to.is_some() {
            "an entity that forwards cannot have sessions; give them to its target".into()
        } else if self.webhook.is_some() && (self.sessions || self.forward_to.is_some()) {
            "a subscription that has a webhook can neither forward nor have sessions".into()
        } else {
            return self.webhook.as_ref().and_then(|webhook| webhook.flaw());
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_of_another_kind_is_refused_by_name() {
        let sessions = Settings { sessions: true, ..Settings::default() };
        assert_eq!(sessions.check(EntityKind::Queue), Ok(()));
        let refusal = sessions.check(EntityKind::Topic).unwrap_err();
        assert_eq!(refusal.message(), "sessions is not a setting of a topic");
    }

    #[test]
    fn a_backoff_doubles_up_to_its_maximum() {
        let backoff = Backoff { first: Duration::from_secs(2), max: Duration::from_secs(9) };
        let waits = [1, 2, 3, 4, u32::MAX].map(|failures| backoff.after(failures).as_secs());
        assert_eq!(waits, [2, 4, 8, 9, 9]);
    }
}
