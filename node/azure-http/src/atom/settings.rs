//! Reads the description of a queue, topic or subscription.
//!
//! As in Azure, an update replaces the settings, and one that it leaves out returns to its default.
//! Those that cannot change, or that Azure lacks, stay.

use tercet_model::{EntityKind, EntityName, Error, Hints, Result, Rule, Settings, Status};

use super::description::{MAX_MESSAGE_KILOBYTES, STATUSES, UNLIMITED_MEGABYTES, megabytes};
use super::policies::{self, Wanted};
use super::rules;
use crate::request::not_a;
use crate::time::as_limit;
use crate::xml::Element;

/// As in Azure's Standard tier.
const PARTITIONS: u32 = 16;

/// SDKs send back what they have read.
const READ_ONLY: &[&str] = &[
    "AccessedAt",
    "CountDetails",
    "CreatedAt",
    "EntityAvailabilityStatus",
    "MessageCount",
    "SizeInBytes",
    "SubscriptionCount",
    "UpdatedAt",
];

/// Flags that must be off.
const UNSUPPORTED: [&str; 3] = [
    "IsAnonymousAccessible",
    "FilteringMessagesBeforePublishing",
    "EnableSubscriptionPartitioning",
];

pub(super) struct Described {
    pub settings: Settings,
    /// If there is no list, the present ones stay.
    pub policies: Option<Vec<Wanted>>,
    /// A new subscription's first one.
    pub rule: Option<Rule>,
}

/// `present` are the settings that it is to replace, if any.
pub(super) fn read(
    mut description: Element,
    kind: EntityKind,
    present: Option<&Settings>,
) -> Result<Described> {
    let (from, default) = (&mut description, Settings::default());
    let before = present.unwrap_or(&default);
    refuse_unsupported(from)?;
    let hints = read_hints(from)?;
    let settings = Settings {
        status: read_status(from)?,
        time_to_live: from.take_duration("DefaultMessageTimeToLive")?.and_then(as_limit),
        delete_when_idle: from.take_duration("AutoDeleteOnIdle")?.and_then(as_limit),
        metadata: from.take_text("UserMetadata").unwrap_or_default(),
        partition_count: match from.take_flag("EnablePartitioning")? {
            Some(true) if before.partition_count == 1 => PARTITIONS,
            Some(false) => 1,
            _ => before.partition_count,
        },
        duplicate_window: from
            .take_flag("RequiresDuplicateDetection")?
            .unwrap_or(before.duplicate_window.is_some())
            .then_some(hints.duplicate_window),
        max_bytes: match from.take_number("MaxSizeInMegabytes")? {
            // It may have been rounded.
            Some(same) if same == megabytes(before) => before.max_bytes,
            Some(megabytes @ ..UNLIMITED_MEGABYTES) => Some(megabytes << 20),
            _ => None,
        },
        lock_duration: from.take_duration("LockDuration")?.unwrap_or(default.lock_duration),
        max_deliveries: from.take_number("MaxDeliveryCount")?.unwrap_or(default.max_deliveries),
        sessions: from.take_flag("RequiresSession")?.unwrap_or(before.sessions),
        dead_letter_expired: from.take_flag("DeadLetteringOnMessageExpiration")?.unwrap_or(false),
        forward_to: read_target(from, "ForwardTo")?,
        forward_dead_letters_to: read_target(from, "ForwardDeadLetteredMessagesTo")?,
        dead_letter_rule_errors: from
            .take_flag("DeadLetteringOnFilterEvaluationExceptions")?
            .unwrap_or(true),
        hints: Some(hints),
        ..before.clone()
    };
    let (mut policies, mut rule) = (None, None);
    if kind != EntityKind::Subscription {
        policies = policies::read(from)?;
    } else if present.is_none() {
        rule =
            from.take("DefaultRuleDescription").map(|rule| rules::read(rule, None)).transpose()?;
    }
    description.finish(READ_ONLY)?;
    Ok(Described { settings, policies, rule })
}

fn refuse_unsupported(from: &mut Element) -> Result<()> {
    for name in UNSUPPORTED {
        if from.take_flag(name)? == Some(true) {
            return Err(Error::invalid(format!("{name} is not supported; leave it false")));
        }
    }
    match from.take_number("MaxMessageSizeInKilobytes")? {
        None | Some(MAX_MESSAGE_KILOBYTES) => Ok(()),
        Some(_) => Err(Error::invalid(format!(
            "MaxMessageSizeInKilobytes is {MAX_MESSAGE_KILOBYTES} for every entity; leave it out"
        ))),
    }
}

fn read_hints(from: &mut Element) -> Result<Hints> {
    let default = Hints::default();
    Ok(Hints {
        batched_operations: from
            .take_flag("EnableBatchedOperations")?
            .unwrap_or(default.batched_operations),
        express: from.take_flag("EnableExpress")?.unwrap_or(default.express),
        ordering: from.take_flag("SupportOrdering")?.unwrap_or(default.ordering),
        duplicate_window: from
            .take_duration("DuplicateDetectionHistoryTimeWindow")?
            .unwrap_or(default.duplicate_window),
    })
}

pub(super) fn read_status(from: &mut Element) -> Result<Status> {
    let Some(text) = from.take_text("Status") else { return Ok(Status::Active) };
    let known = STATUSES.iter().find(|it| it.1.eq_ignore_ascii_case(text.trim()));
    known.map(|it| it.0).ok_or_else(|| not_a("status that can be set", "Status", &text))
}

/// SDKs send a URL. A cluster has many names, so its host is not compared.
fn read_target(from: &mut Element, name: &str) -> Result<Option<EntityName>> {
    let text = from.take_text(name).unwrap_or_default();
    let path = match text.trim().split_once("://") {
        Some((_, url)) => url.split_once('/').unwrap_or_default().1,
        None if text.trim().is_empty() => return Ok(None),
        None => text.trim(),
    };
    path.trim_matches('/').parse().map(Some)
}
