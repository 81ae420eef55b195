//! Describes queues, topics and subscriptions, with their elements in Azure's order.

use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Counts, Entity, EntityKind, EntityName, Policy, Settings, Status};

use super::feed::describing;
use super::policies;
use crate::time::{NEVER, iso, iso_duration, iso_limit};
use crate::xml::Element;

const COUNTS: &str = "http://schemas.microsoft.com/netservices/2011/06/servicebus";

/// Every SDK needs a quota, and this is the largest that all of them can read.
pub(super) const UNLIMITED_MEGABYTES: u64 = i32::MAX as u64;
pub(super) const MAX_MESSAGE_KILOBYTES: usize = MAX_BATCH_BYTES >> 10;

pub(super) const STATUSES: [(Status, &str); 4] = [
    (Status::Active, "Active"),
    (Status::Disabled, "Disabled"),
    (Status::SendDisabled, "SendDisabled"),
    (Status::ReceiveDisabled, "ReceiveDisabled"),
];

pub(super) fn name_of(kind: EntityKind) -> &'static str {
    match kind {
        EntityKind::Queue => "QueueDescription",
        EntityKind::Topic => "TopicDescription",
        EntityKind::Subscription => "SubscriptionDescription",
    }
}

pub(super) fn megabytes(settings: &Settings) -> u64 {
    settings.max_bytes.unwrap_or(u64::MAX).div_ceil(1 << 20).min(UNLIMITED_MEGABYTES)
}

/// The `policies` are left out unless the caller may read them.
pub(super) fn describe(
    entity: &Entity,
    counts: &Counts,
    policies: Option<&[Policy]>,
    host: &str,
) -> Element {
    let (settings, hints) = (&entity.settings, entity.settings.hints.unwrap_or_default());
    let window = iso_duration(settings.duplicate_window.unwrap_or(hints.duplicate_window));
    let time_to_live = iso_limit(settings.time_to_live);
    let status = STATUSES.iter().find(|it| it.0 == settings.status).map(|it| it.1);
    let metadata = Some(&settings.metadata).filter(|it| !it.is_empty());
    let url =
        |target: &Option<EntityName>| target.as_ref().map(|name| format!("sb://{host}/{name}"));
    let times = [
        Element::leaf("CreatedAt", iso(entity.created)),
        Element::leaf("UpdatedAt", iso(entity.updated)),
        Element::leaf("AccessedAt", NEVER),
    ];
    let (total, details) = count(counts);
    let description = describing(name_of(entity.kind));
    match entity.kind {
        EntityKind::Queue => description
            .with("LockDuration", iso_duration(settings.lock_duration))
            .with("MaxSizeInMegabytes", megabytes(settings))
            .with("RequiresDuplicateDetection", entity.detects_duplicates())
            .with("RequiresSession", settings.sessions)
            .with("DefaultMessageTimeToLive", time_to_live)
            .with("DeadLetteringOnMessageExpiration", settings.dead_letter_expired)
            .with("DuplicateDetectionHistoryTimeWindow", window)
            .with("MaxDeliveryCount", settings.max_deliveries)
            .with("EnableBatchedOperations", hints.batched_operations)
            .with("SizeInBytes", counts.bytes)
            .with("MessageCount", total)
            .with("IsAnonymousAccessible", false)
            .holding(policies.map(policies::describe))
            .with_any("Status", status)
            .with_any("ForwardTo", url(&settings.forward_to))
            .with_any("UserMetadata", metadata)
            .holding(times)
            .with("SupportOrdering", hints.ordering)
            .holding([details])
            .with("AutoDeleteOnIdle", iso_limit(settings.delete_when_idle))
            .with("EnablePartitioning", settings.partition_count > 1)
            .with("EntityAvailabilityStatus", "Available")
            .with_any("ForwardDeadLetteredMessagesTo", url(&settings.forward_dead_letters_to))
            .with("EnableExpress", hints.express)
            .with("MaxMessageSizeInKilobytes", MAX_MESSAGE_KILOBYTES),
        EntityKind::Topic => description
            .with("DefaultMessageTimeToLive", time_to_live)
            .with("MaxSizeInMegabytes", megabytes(settings))
            .with("RequiresDuplicateDetection", entity.detects_duplicates())
            .with("DuplicateDetectionHistoryTimeWindow", window)
            .with("EnableBatchedOperations", hints.batched_operations)
            .with("SizeInBytes", counts.bytes)
            .with("FilteringMessagesBeforePublishing", false)
            .with("IsAnonymousAccessible", false)
            .holding(policies.map(policies::describe))
            .with_any("Status", status)
            .holding(times)
            .with("SupportOrdering", hints.ordering)
            .holding([details])
            .with("SubscriptionCount", entity.subscription_count)
            .with("AutoDeleteOnIdle", iso_limit(settings.delete_when_idle))
            .with("EnablePartitioning", settings.partition_count > 1)
            .with("EntityAvailabilityStatus", "Available")
            .with("EnableSubscriptionPartitioning", false)
            .with("EnableExpress", hints.express)
            .with_any("UserMetadata", metadata)
            .with("MaxMessageSizeInKilobytes", MAX_MESSAGE_KILOBYTES),
        EntityKind::Subscription => description
            .with("LockDuration", iso_duration(settings.lock_duration))
            .with("RequiresSession", settings.sessions)
            .with("DefaultMessageTimeToLive", time_to_live)
            .with("DeadLetteringOnMessageExpiration", settings.dead_letter_expired)
            .with("DeadLetteringOnFilterEvaluationExceptions", settings.dead_letter_rule_errors)
            .with("MessageCount", total)
            .with("MaxDeliveryCount", settings.max_deliveries)
            .with("EnableBatchedOperations", hints.batched_operations)
            .with_any("Status", status)
            .with_any("ForwardTo", url(&settings.forward_to))
            .holding(times)
            .holding([details])
            .with_any("UserMetadata", metadata)
            .with_any("ForwardDeadLetteredMessagesTo", url(&settings.forward_dead_letters_to))
            .with("AutoDeleteOnIdle", iso_limit(settings.delete_when_idle))
            .with("EntityAvailabilityStatus", "Available"),
    }
}

/// The total, and its parts.
fn count(counts: &Counts) -> (u64, Element) {
    let parts = [
        (
            "d2p1:ActiveMessageCount",
            counts.active + counts.locked + counts.delayed + counts.deferred,
        ),
        ("d2p1:DeadLetterMessageCount", counts.dead_letters),
        ("d2p1:ScheduledMessageCount", counts.scheduled),
        ("d2p1:TransferMessageCount", counts.in_transfer),
        ("d2p1:TransferDeadLetterMessageCount", counts.transfer_dead_letters),
    ];
    let details = Element::new("CountDetails").attributed("xmlns:d2p1", COUNTS);
    let details = details.holding(parts.map(|(name, count)| Element::leaf(name, count)));
    (parts.iter().map(|(_, count)| count).sum(), details)
}
