//! The steps for the policies of an entity, or of the cluster.

use anyhow::{Context, Result, ensure};
use tercet_client::{PolicyPath, PolicyUpdate, Rights};
use tercet_model::ROOT_KEY_NAME;

use super::{Plan, distinct};
use crate::cli::manifest::file::PolicyEntry;
use crate::cli::manifest::present::Present;
use crate::cli::manifest::step::{Change, Step};

impl Plan {
    pub(super) fn policies(
        &mut self,
        entity: Option<&str>,
        entries: &[PolicyEntry],
        present: &Present,
    ) -> Result<()> {
        let (named, old) = (
            distinct("policies", entries.iter().map(|it| &it.name))?,
            present.policies_of(entity.unwrap_or_default()),
        );
        for PolicyEntry { name, rights, primary_key, secondary_key } in entries {
            let path = PolicyPath::parse(entity, name)?;
            ensure!(
                !name.eq_ignore_ascii_case(ROOT_KEY_NAME),
                "{ROOT_KEY_NAME} is set in the nodes' configuration, and is no policy"
            );
            let key = |text: &Option<String>| {
                text.as_deref().map(str::parse).transpose().with_context(|| path.to_string())
            };
            let rights = Rights::named(rights).with_context(|| path.to_string())?;
            let update = PolicyUpdate {
                rights: Some(rights),
                primary_key: key(primary_key)?,
                secondary_key: key(secondary_key)?,
            };
            let Some(old) = old.iter().find(|it| it.path.name.folded() == path.name.folded())
            else {
                self.steps.push(Step::new(&path, Change::CreatePolicy(path.clone(), update)));
                continue;
            };
            let keys = [
                ("primary", &update.primary_key, &old.primary_key),
                ("secondary", &update.secondary_key, &old.secondary_key),
            ];
            let replaced = keys
                .into_iter()
                .filter(|(_, new, old)| new.as_ref().is_some_and(|new| new != *old))
                .map(|it| it.0);
            let losses = replaced
                .clone()
                .map(|it| format!("locks out whoever uses the {it} key of {path}"))
                .collect();
            let details =
                (rights != old.rights).then(|| format!("rights {} -> {rights}", old.rights));
            let details =
                details.into_iter().chain(replaced.map(|it| format!("another {it} key"))).collect();
            self.update(&path, Change::UpdatePolicy(path.clone(), update), details, losses);
        }
        for policy in old.iter().filter(|it| !named.contains(&it.path.name.folded())) {
            self.delete(&policy.path, Change::DeletePolicy(policy.path.clone()));
        }
        Ok(())
    }
}
