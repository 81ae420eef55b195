//! Carries out commands. Each is decided in full before a row is written.

use tercet_model::{Result, Timestamp};

use super::{
    Account, Action, Command, ContainerRow, Found, LeaseState, MAX_CONTAINERS, MAX_STORED_BYTES,
    Outcome, Properties, Refusal, Tags, checkpoints, lease, size_of_texts,
};
use crate::keys;
use crate::table::TableMut;
use crate::timers::Timer;

const MIN_CHARGE_BYTES: u64 = 1024;
/// Tags follow the clock, so that a cluster restored from a backup gives out none again.
const TAGS_PER_MILLISECOND: u64 = 10_000;

/// Says what the target has become, or what it was if it is deleted.
pub(crate) fn apply(
    table: &mut dyn TableMut,
    now: Timestamp,
    command: Command,
) -> Result<Outcome<Found>> {
    let mut account = keys::blob_account().get(table)?.unwrap_or_default();
    account.last_etag = (account.last_etag + 1).max(now.0.saturating_mul(TAGS_PER_MILLISECOND));
    let container = keys::container(&command.target.container).get(table)?;
    let present = match (&container, &command.target.blob) {
        (Some(container), Some(name)) => keys::blobs(container.id).and(name).get(table)?,
        (None, Some(_)) => return Ok(Err(Refusal::ContainerNotFound)),
        (container, None) => container.as_ref().map(|it| it.properties.clone()),
    };
    let outcome = decide(&command, present.clone(), account.last_etag, now).and_then(|next| {
        match container.clone().filter(|_| command.target.blob.is_some()) {
            Some(container) => {
                store_blob(table, &mut account, container, command, [&present, &next])
            }
            None => store_container(
                table,
                &mut account,
                container,
                &command.target.container,
                next.clone(),
                now,
            ),
        }?;
        keys::blob_account().put(table, &account);
        Ok(Found { properties: next.or(present).unwrap_or_default(), body: None, now })
    });
    Ok(outcome)
}

/// The properties that take the place of the `present` ones. `None` is a target that does not exist.
fn decide(
    command: &Command,
    present: Option<Properties>,
    etag: u64,
    now: Timestamp,
) -> Outcome<Option<Properties>> {
    command.check()?;
    admit(command, present.as_ref(), now)?;
    let present = present.unwrap_or(Properties { created: now, ..Properties::default() });
    // An expired lease can be renewed only as long as nobody else has written.
    let lease = present
        .lease
        .filter(|&it| command.target.blob.is_none() || LeaseState::of(Some(it), now).is_locked());
    let changed = Properties { etag, modified: now, lease, ..present.clone() };
    Ok(Some(match &command.action {
        Action::Put { metadata, headers, body } => Properties {
            metadata: metadata.clone(),
            headers: headers.clone(),
            len: body.len() as u64,
            ..changed
        },
        Action::SetMetadata(metadata) => Properties { metadata: metadata.clone(), ..changed },
        Action::SetHeaders(headers) => Properties { headers: headers.clone(), ..changed },
        Action::Lease(action) => Properties { lease: action.apply(present.lease, now)?, ..present },
        Action::Delete => return Ok(None),
    }))
}

fn admit(
    Command { target, conditions, action }: &Command,
    present: Option<&Properties>,
    now: Timestamp,
) -> Outcome<()> {
    let (is_blob, is_put) = (target.blob.is_some(), matches!(action, Action::Put { .. }));
    match (present, is_put, is_blob) {
        (None, false, _) => return Err(target.missing()),
        (Some(_), true, false) => return Err(Refusal::ContainerAlreadyExists),
        (Some(_), true, true) if conditions.matches_none == Some(Tags::Any) => {
            return Err(Refusal::BlobAlreadyExists);
        }
        _ => conditions.check(present).map_err(|_| Refusal::ConditionNotMet)?,
    }
    let lease = present.and_then(|it| it.lease);
    let needs_lease =
        LeaseState::of(lease, now).is_locked() && (is_blob || *action == Action::Delete);
    match action {
        Action::Lease(_) => Ok(()),
        _ if needs_lease && conditions.lease.is_none() => Err(Refusal::LeaseIdMissing),
        _ => lease::require(conditions.lease, lease, target, now),
    }
}

fn store_container(
    table: &mut dyn TableMut,
    account: &mut Account,
    present: Option<ContainerRow>,
    name: &str,
    next: Option<Properties>,
    now: Timestamp,
) -> Outcome<()> {
    let key = keys::container(name);
    match (present, next) {
        (Some(row), Some(properties)) => key.put(table, &ContainerRow { properties, ..row }),
        (None, _) if account.containers >= MAX_CONTAINERS => return Err(Refusal::AccountIsFull),
        (None, properties) => {
            account.containers += 1;
            let properties = properties.expect("nothing absent is deleted");
            key.put(table, &ContainerRow { id: account.last_etag, properties, bytes: 0 });
        }
        (Some(row), None) => {
            (account.containers, account.bytes) =
                (account.containers - 1, account.bytes - row.bytes);
            key.delete(table);
            Timer::sweep(keys::contents::<()>(row.id)).set(table, now);
        }
    }
    Ok(())
}

fn store_blob(
    table: &mut dyn TableMut,
    account: &mut Account,
    mut container: ContainerRow,
    Command { target, action, .. }: Command,
    [present, next]: [&Option<Properties>; 2],
) -> Outcome<()> {
    let (id, name) = (container.id, target.blob.as_deref().unwrap_or_default());
    let [freed, taken] = [present, next].map(|blob| blob.as_ref().map_or(0, |it| charge(name, it)));
    if taken > freed && account.bytes + taken - freed > MAX_STORED_BYTES {
        return Err(Refusal::AccountIsFull);
    }
    (account.bytes, container.bytes) =
        (account.bytes + taken - freed, container.bytes + taken - freed);
    keys::container(&target.container).put(table, &container);
    match action {
        Action::Put { body, .. } => keys::blob_body(id, name).put(table, &body),
        Action::Delete => keys::blob_body(id, name).delete(table),
        _ => {}
    }
    match next {
        Some(properties) => keys::blobs(id).and(name).put(table, properties),
        None => keys::blobs(id).and(name).delete(table),
    }
    checkpoints::index(table, id, name, next.as_ref());
    Ok(())
}

fn charge(name: &str, blob: &Properties) -> u64 {
    let described = name.len() + size_of_texts(&blob.metadata) + size_of_texts(&blob.headers);
    (described as u64 + blob.len).max(MIN_CHARGE_BYTES)
}
