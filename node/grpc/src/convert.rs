//! The fields that several services have, as the broker's values.

use bytes::Bytes;
use tercet_broker::{GroupRef, HubRef};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{GroupName, HubId, MessageState, ProducerSequence, Result};
use tercet_proto::{from_enum, v1};

/// Converts a field that may be absent.
pub(crate) fn optional<Wire, T: TryFrom<Wire>>(field: Option<Wire>) -> Result<Option<T>, T::Error> {
    field.map(T::try_from).transpose()
}

/// Converts a field that stands for an empty message when it is absent.
pub(crate) fn or_default<Wire: Default, T: TryFrom<Wire>>(
    field: Option<Wire>,
) -> Result<T, T::Error> {
    field.unwrap_or_default().try_into()
}

/// The states in a list, or if that is empty those that are there `by_default`.
pub(crate) fn states(
    numbers: &[i32],
    by_default: impl Fn(MessageState) -> bool,
) -> Result<Vec<MessageState>> {
    let state = |&number| from_enum::<v1::MessageState, MessageState>(number, "state");
    let named = numbers.iter().map(state).collect::<Result<Vec<_>>>()?;
    let is_wanted =
        |&state: &_| if named.is_empty() { by_default(state) } else { named.contains(&state) };
    Ok(MessageState::ALL.iter().copied().filter(is_wanted).collect())
}

pub(crate) fn to_sequence(
    v1::ProducerSequence { id, sequence, previous }: v1::ProducerSequence,
) -> ProducerSequence {
    ProducerSequence { producer: id, sequence, previous }
}

/// Parses a name that is absent when it is empty.
pub(crate) fn optional_name<T: std::str::FromStr>(name: &str) -> Result<Option<T>, T::Err> {
    (!name.is_empty()).then(|| name.parse()).transpose()
}

pub(crate) fn group_or_default(name: &str) -> Result<GroupName> {
    Ok(optional_name(name)?.unwrap_or_default())
}

pub(crate) fn hub_ref(name: &str, id: Option<u64>) -> Result<HubRef> {
    Ok(HubRef { name: name.parse()?, id: id.map(HubId) })
}

pub(crate) fn group_ref(hub: &str, hub_id: Option<u64>, group: &str) -> Result<GroupRef> {
    Ok(GroupRef { hub: hub_ref(hub, hub_id)?, name: group_or_default(group)? })
}

/// A batch is a slice of the buffer that it arrived in, and the log's cache would hold all of that.
pub(crate) fn detached(batch: Bytes) -> Bytes {
    if batch.len() < MAX_BATCH_BYTES / 2 { Bytes::copy_from_slice(&batch) } else { batch }
}
