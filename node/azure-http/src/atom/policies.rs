//! An entity's authorization rules, which are its shared access policies.
//!
//! Azure has no right to monitor. It is neither shown nor taken away.

use itertools::Itertools;
use tercet_broker::{NewPolicy, Requester};
use tercet_model::limits::MAX_POLICIES;
use tercet_model::{
    EntityName, Error, Policy, PolicyName, PolicyPath, PolicyUpdate, Result, Rights, Secret,
};

use crate::xml::Element;

const RIGHTS: [(Rights, &str); 3] =
    [(Rights::MANAGE, "Manage"), (Rights::SEND, "Send"), (Rights::LISTEN, "Listen")];

/// A policy as a description has it.
pub(super) struct Wanted {
    name: PolicyName,
    rights: Rights,
    /// Those that are `None` are kept, or else made up.
    keys: [Option<Secret>; 2],
}

/// Azure lists the rights that Manage implies.
fn shown(rights: Rights) -> Vec<&'static str> {
    RIGHTS.iter().filter(|it| rights.allow(it.0)).map(|it| it.1).collect()
}

fn is_shown(policy: &Policy) -> bool {
    !shown(policy.rights).is_empty()
}

pub(super) fn describe(policies: &[Policy]) -> Element {
    let rule = |policy: &Policy| {
        let rights =
            shown(policy.rights).into_iter().map(|name| Element::leaf("AccessRights", name));
        Element::new("AuthorizationRule")
            .attributed("i:type", "SharedAccessAuthorizationRule")
            .with("ClaimType", "SharedAccessKey")
            .with("ClaimValue", "None")
            .holding([Element::new("Rights").holding(rights)])
            .with("KeyName", &policy.path.name)
            .with("PrimaryKey", policy.primary_key.expose())
            .with("SecondaryKey", policy.secondary_key.expose())
    };
    Element::new("AuthorizationRules").holding(policies.iter().filter(|it| is_shown(it)).map(rule))
}

pub(super) fn read(description: &mut Element) -> Result<Option<Vec<Wanted>>> {
    let Some(list) = description.take("AuthorizationRules") else { return Ok(None) };
    let wanted: Vec<_> = list.children.into_iter().map(read_one).try_collect()?;
    if wanted.len() > MAX_POLICIES || !wanted.iter().map(|it| it.name.folded()).all_unique() {
        let message =
            format!("there are up to {MAX_POLICIES} AuthorizationRules, each with its own KeyName");
        return Err(Error::invalid(message));
    }
    Ok(Some(wanted))
}

fn read_one(mut rule: Element) -> Result<Wanted> {
    let name = rule.require_text("KeyName")?.parse()?;
    let rights =
        Rights::named(rule.take("Rights").unwrap_or_default().children.iter().map(|it| &it.text))?;
    let mut key =
        |name| rule.take_text(name).filter(|it| !it.is_empty()).map(|it| it.parse()).transpose();
    let keys = [key("PrimaryKey")?, key("SecondaryKey")?];
    rule.finish(&["ClaimType", "ClaimValue", "CreatedTime", "ModifiedTime"])?;
    Ok(Wanted { name, rights, keys })
}

/// Makes the entity's policies the `wanted` ones, a change at a time, if there is such a list.
pub(super) async fn replace(
    requester: &Requester,
    entity: &EntityName,
    wanted: Option<Vec<Wanted>>,
) -> Result<()> {
    let Some(wanted) = wanted else { return Ok(()) };
    let present = requester.visible_policies(entity)?.unwrap_or_default();
    let is_same = |policy: &Policy, name: &PolicyName| policy.path.name.folded() == name.folded();
    for policy in &present {
        if is_shown(policy) && !wanted.iter().any(|it| is_same(policy, &it.name)) {
            requester.delete_policy(policy.path.clone()).await?;
        }
    }
    for Wanted { name, rights, keys } in wanted {
        let Some(policy) = present.iter().find(|it| is_same(it, &name)) else {
            let path = PolicyPath { entity: Some(entity.clone()), name };
            requester.create_policy(NewPolicy { path, rights, keys }, None).await?;
            continue;
        };
        let monitors = policy.rights.names().contains("monitor");
        let rights = if monitors { rights.with(Rights::MONITOR) } else { rights };
        let [primary_key, secondary_key] = keys;
        let update = PolicyUpdate {
            rights: Some(rights).filter(|&it| shown(it) != shown(policy.rights)),
            primary_key: primary_key.filter(|it| *it != policy.primary_key),
            secondary_key: secondary_key.filter(|it| *it != policy.secondary_key),
        };
        if update != PolicyUpdate::default() {
            requester.update_policy(policy.path.clone(), update).await?;
        }
    }
    Ok(())
}
