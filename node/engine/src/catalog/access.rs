//! The catalog's shared access policies and revoked publishers.

use minicbor::{Decode, Encode};
use tercet_model::limits::MAX_POLICIES;
use tercet_model::{
    EntityName, Error, ErrorKind, HubId, HubName, Policy, PolicyPath, PolicyUpdate, Result,
    Timestamp,
};

use super::change::as_retry;
use super::hub_row;
use crate::context::Context;
use crate::table::{Table, TableMut};
use crate::timers::Timer;
use crate::{Effect, Reply, keys};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Command {
    /// The number tells a retry from another attempt to use the name.
    #[n(0)]
    CreatePolicy(#[n(0)] Policy, #[n(1)] Option<u64>),
    #[n(1)]
    UpdatePolicy(#[n(0)] PolicyPath, #[n(1)] PolicyUpdate),
    #[n(2)]
    DeletePolicy(#[n(0)] PolicyPath),
    /// Revokes a publisher, or restores it.
    #[n(3)]
    SetRevoked(#[n(0)] HubName, #[n(1)] String, #[n(2)] bool),
}

#[derive(Encode, Decode)]
pub(crate) struct PolicyRow {
    #[n(0)]
    policy: Policy,
    #[n(1)]
    request: Option<u64>,
}

pub fn policy(table: &dyn Table, path: &PolicyPath) -> Result<Option<Policy>> {
    Ok(keys::policy(path).get(table)?.map(|row| row.policy))
}

/// Those of an entity, which must exist, or else those of the cluster.
pub fn policies(table: &dyn Table, entity: Option<&EntityName>) -> Result<Vec<Policy>> {
    entity.map(|name| owner(table, name)).transpose()?;
    keys::policies(entity).scan(table).map(|row| Ok(row?.1.policy)).collect()
}

/// Up to `limit` of anyone's, from the one at `first` on.
pub fn all_policies(
    table: &dyn Table,
    first: Option<&PolicyPath>,
    limit: usize,
) -> Result<Vec<Policy>> {
    let start = first.map(|path| keys::policy(path).into_bytes().split_off(1)).unwrap_or_default();
    keys::all_policies().scan_from(table, start).take(limit).map(|row| Ok(row?.1.policy)).collect()
}

pub fn is_revoked(table: &dyn Table, hub: HubId, publisher: &str) -> Result<bool> {
    Ok(keys::revoked_publisher(hub, publisher).get(table)?.is_some())
}

/// Up to `limit` names, from `first` on.
pub fn revoked_publishers(
    table: &dyn Table,
    hub: HubId,
    first: &str,
    limit: usize,
) -> Result<Vec<String>> {
    let rows = keys::revoked_publishers(hub).scan_from(table, first.to_lowercase());
    rows.take(limit).map(|row| Ok(row?.1)).collect()
}

pub(crate) fn apply(cx: &mut Context<'_>, command: Command) -> Result<Reply> {
    let reply = match command {
        Command::CreatePolicy(policy, request) => create(cx.table, policy, request)?,
        Command::UpdatePolicy(path, PolicyUpdate { rights, primary_key, secondary_key }) => {
            let PolicyRow { policy: old, request } = row(cx.table, &path)?;
            let policy = Policy {
                path: old.path,
                rights: rights.unwrap_or(old.rights),
                primary_key: primary_key.unwrap_or(old.primary_key),
                secondary_key: secondary_key.unwrap_or(old.secondary_key),
            };
            save(cx.table, PolicyRow { policy, request })
        }
        Command::DeletePolicy(path) => {
            row(cx.table, &path)?;
            keys::policy(&path).delete(cx.table);
            Reply::Done
        }
        Command::SetRevoked(hub, publisher, is_revoked) => {
            let key = keys::revoked_publisher(hub_row(cx.table, &hub)?.hub.id, &publisher);
            if is_revoked {
                key.put(cx.table, &publisher)
            } else {
                key.delete(cx.table)
            }
            Reply::Done
        }
    };
    cx.effects.push(Effect::AccessChanged);
    Ok(reply)
}

/// Deletes the policies of an entity that is being deleted, so that no successor inherits them.
pub(super) fn forget_policies(
    table: &mut dyn TableMut,
    entity: &EntityName,
    effects: &mut Vec<Effect>,
) -> Result<()> {
    let rows = keys::policies(Some(entity)).scan(table).collect::<Result<Vec<_>>>()?;
    effects.extend((!rows.is_empty()).then_some(Effect::AccessChanged));
    rows.into_iter().for_each(|(key, _)| key.delete(table));
    Ok(())
}

pub(super) fn forget_publishers(table: &mut dyn TableMut, hub: HubId, now: Timestamp) {
    if keys::revoked_publishers(hub).scan(table).next().is_some() {
        Timer::sweep(keys::revoked_publishers(hub)).set(table, now);
    }
}

fn create(table: &mut dyn TableMut, mut policy: Policy, request: Option<u64>) -> Result<Reply> {
    if let Some(row) = keys::policy(&policy.path).get(table)? {
        as_retry(request, row.request, row.policy.path.to_string())?;
        return Ok(Reply::Policy(Box::new(row.policy)));
    }
    policy.path.entity = policy.path.entity.map(|name| owner(table, &name)).transpose()?;
    if policies(table, policy.path.entity.as_ref())?.len() >= MAX_POLICIES {
        let message = format!("cannot create {}: the limit is {MAX_POLICIES}", policy.path);
        return Err(Error::new(ErrorKind::LimitReached, message));
    }
    Ok(save(table, PolicyRow { policy, request }))
}

fn save(table: &mut dyn TableMut, row: PolicyRow) -> Reply {
    keys::policy(&row.policy.path).put(table, &row);
    Reply::Policy(Box::new(row.policy))
}

fn row(table: &dyn Table, path: &PolicyPath) -> Result<PolicyRow> {
    let missing = || {
        let hint = "check its name, and whether it is on a hub, queue or topic";
        Error::new(ErrorKind::EntityNotFound, format!("there is no {path}; {hint}"))
    };
    keys::policy(path).get(table)?.ok_or_else(missing)
}

/// The name of a hub, queue or topic as it was created.
fn owner(table: &dyn Table, name: &EntityName) -> Result<EntityName> {
    if let Some(row) = keys::hubs().and(name.folded()).get(table)? {
        return Ok(row.hub.name.into());
    }
    let missing = format!("there is no hub, queue or topic named {name}");
    let row = keys::entity(None, &name.folded()).get(table)?;
    Ok(row.ok_or_else(|| Error::new(ErrorKind::EntityNotFound, missing))?.entity.path.name)
}
