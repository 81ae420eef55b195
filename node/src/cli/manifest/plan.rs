//! The steps from what a cluster has to what a file describes. All is checked before any is taken.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use tercet_client::{
    ClusterUpdate, EntityKind, EntityPath, Filter, Hub, PolicyPath, PolicyUpdate, Rights, Rule,
    Settings, Sql, Switch,
};
use tercet_model::limits::MAX_PARTITIONS;
use tercet_model::{GroupName, HubName, check_publisher};

use super::file::{Entry, Manifest, PolicyEntry};
use super::present::{Present, PresentEntity, PresentHub};
use super::settings::{self, changes, options};
use super::step::{Change, Step};
use crate::cli::entity::{Noun, Queue, SettingArgs, Subscription, Topic, loss_of_update};
use crate::cli::hub::losses;
use crate::cli::hub::settings::ChangeArgs;
use crate::cli::output::Text;
use crate::cli::throughput::ThroughputArgs;

#[derive(Default)]
pub(super) struct Plan {
    pub steps: Vec<Step>,
    /// Of what the file does not name.
    pub deletions: Vec<Step>,
}

impl Plan {
    pub(super) fn new(file: &Manifest, present: &Present) -> Result<Self> {
        let mut plan = Self::default();
        plan.cluster(file, present).context("cluster")?;
        plan.policies(None, &file.policies, present)?;

        let top_level = || file.hubs.iter().chain(&file.queues).chain(&file.topics);
        let named = distinct("hubs, queues and topics", top_level().map(|it| &it.name))?;
        for entry in &file.hubs {
            plan.hub(entry, present)
                .with_context(|| format!("hub {}", Text(entry.name.clone())))?;
        }
        file.queues.iter().try_for_each(|entry| plan.top_level::<Queue>(entry, present))?;
        file.topics.iter().try_for_each(|entry| plan.top_level::<Topic>(entry, present))?;
        top_level()
            .try_for_each(|entry| plan.policies(Some(&entry.name), &entry.policies, present))?;

        for (_, PresentHub { hub, uncaptured, .. }) in
            present.hubs.iter().filter(|it| !named.contains(it.0))
        {
            let step = Step::new(
                format_args!("hub {}", hub.name),
                Change::DeleteHub(hub.name.to_string()),
            );
            plan.deletions
                .push(Step { losses: vec![losses::of_deletion(hub, *uncaptured)], ..step });
        }
        present
            .entities
            .iter()
            .filter(|it| !named.contains(it.0))
            .for_each(|(_, it)| plan.delete_entity(it));

        let queues_and_topics = BTreeSet::from_iter(
            file.queues.iter().chain(&file.topics).map(|it| it.name.to_ascii_lowercase()),
        );
        for Step { subject, change, .. } in &plan.steps {
            let (Change::Forward(_, settings) | Change::UpdateEntity(_, settings)) = change else {
                continue;
            };
            let is_known = |name: String| {
                queues_and_topics.contains(&name) || present.entities.contains_key(&name)
            };
            if let Some(target) = settings.targets().find(|target| !is_known(target.folded())) {
                bail!("{subject} forwards to {target}, which is no queue or topic");
            }
        }
        Ok(plan)
    }

    fn update(
        &mut self,
        subject: impl ToString,
        change: Change,
        details: Vec<String>,
        losses: Vec<String>,
    ) {
        self.steps.extend((!details.is_empty()).then(|| Step {
            details,
            losses,
            ..Step::new(subject, change)
        }));
    }

    fn delete(&mut self, subject: impl ToString, change: Change) {
        let step = Step::new(subject, change);
        self.deletions.push(Step { losses: vec![format!("deletes {}", step.subject)], ..step });
    }

    fn delete_entity(&mut self, PresentEntity { entity, .. }: &PresentEntity) {
        self.delete(entity, Change::DeleteEntity(entity.path.clone()));
    }

    fn cluster(
        &mut self,
        file: &Manifest,
        &Present { throughput: old, .. }: &Present,
    ) -> Result<()> {
        let throughput = options::<ThroughputArgs>(&file.cluster)?.applied_to(old)?;
        let [before, after] =
            [old, throughput.map_or(old, Switch::on)].map(settings::of_throughput);
        self.update(
            "the cluster",
            Change::UpdateCluster(ClusterUpdate { throughput }),
            changes(&before, &after),
            Vec::new(),
        );
        Ok(())
    }

    fn hub(&mut self, entry: &Entry, present: &Present) -> Result<()> {
        require_lists(entry, &["groups", "revoked_publishers", "policies"])?;
        let (name, options) =
            (entry.name.parse::<HubName>()?, options::<ChangeArgs>(&entry.settings)?);
        if let Some(other) = present.entities.get(&name.folded()) {
            bail!("{} has that name", other.entity);
        }
        let (subject, old) = (format!("hub {name}"), present.hubs.get(&name.folded()));
        let name = || entry.name.clone();
        let least = old.map_or(1, |it| it.hub.partition_count);
        let count = if let Some(PresentHub { hub: old, uncaptured, .. }) = old {
            let update = options.applied_to(old)?;
            let new = Hub::updated(old.clone(), update.clone());
            let losses = losses::of_update(
                old,
                &update,
                if new.capture.is_none() { *uncaptured } else { 0 },
            );
            self.update(
                &subject,
                Change::UpdateHub(name(), update),
                changes(&settings::of_hub(old), &settings::of_hub(&new)),
                losses,
            );
            new.partition_count
        } else {
            let settings = options.of_new_hub()?;
            let count = settings.partition_count;
            self.steps.push(Step::new(&subject, Change::CreateHub(name(), settings)));
            count
        };
        ensure!(
            (least..=MAX_PARTITIONS).contains(&count),
            "it can have {least} to {MAX_PARTITIONS} partitions"
        );

        let groups = old.map_or(&[][..], |it| &it.groups);
        for group in absent(&entry.groups, groups)? {
            if !group.parse::<GroupName>()?.is_default() {
                self.steps.push(Step::new(
                    format_args!("group {group} of {subject}"),
                    Change::CreateGroup(name(), group.clone()),
                ));
            }
        }
        for group in absent(groups, &entry.groups)? {
            self.delete(
                format_args!("group {group} of {subject}"),
                Change::DeleteGroup(name(), group.clone()),
            );
        }
        // A file that is out of date must not let a stolen device back in, so none is restored.
        for publisher in
            absent(&entry.revoked_publishers, old.map_or(&[], |it| &it.revoked_publishers))?
        {
            check_publisher(publisher)?;
            let subject = format!("publisher {} of {subject}", Text(publisher.clone()));
            self.steps.push(Step::new(subject, Change::Revoke(name(), publisher.clone())));
        }
        Ok(())
    }

    fn top_level<N: Noun>(&mut self, entry: &Entry, present: &Present) -> Result<()> {
        let mut plan = || {
            require_lists(
                entry,
                if N::KIND == EntityKind::Topic {
                    &["policies", "subscriptions"]
                } else {
                    &["policies"]
                },
            )?;
            let path = EntityPath::parse(&entry.name, None)?;
            ensure!(!present.hubs.contains_key(&path.folded_name()), "a hub has that name");
            let old = present.entities.get(&path.folded_name());
            let is_partitioned = self.entity::<N>(&path, entry, old)?.partition_count > 1;

            let named = distinct("subscriptions", entry.subscriptions.iter().map(|it| &it.name))?;
            for each in &entry.subscriptions {
                let old = old.and_then(|it| it.subscriptions.get(&each.name.to_ascii_lowercase()));
                let planned = self.subscription(&entry.name, each, old, is_partitioned);
                planned.with_context(|| format!("subscription {}", Text(each.name.clone())))?;
            }
            let others =
                old.iter().flat_map(|it| &it.subscriptions).filter(|it| !named.contains(it.0));
            others.for_each(|(_, it)| self.delete_entity(it));
            Ok(())
        };
        plan().with_context(|| format!("{} {}", N::KIND, Text(entry.name.clone())))
    }

    fn entity<N: Noun>(
        &mut self,
        path: &EntityPath,
        entry: &Entry,
        old: Option<&PresentEntity>,
    ) -> Result<Settings> {
        let (kind, old) = (N::KIND, old.map(|it| &it.entity));
        let subject = format!("{kind} {path}");
        let new = options::<N::Settings>(&entry.settings)?
            .applied_to(&old.map(|it| it.settings.clone()).unwrap_or_default())?;
        let Some(old) = old else {
            new.check(kind)?;
            let alone = Settings { forward_to: None, forward_dead_letters_to: None, ..new.clone() };
            self.steps.extend(
                (alone != new)
                    .then(|| Step::new(&subject, Change::Forward(path.clone(), new.clone()))),
            );
            self.steps.push(Step::new(
                subject,
                Change::CreateEntity(path.clone(), kind, alone, Rule::default()),
            ));
            return Ok(new);
        };
        ensure!(old.kind == kind, "{old} has that name");
        new.check(kind)?;
        let sessions = entry.settings.get("sessions").and_then(toml::Value::as_bool);
        ensure!(
            sessions.is_none_or(|it| it == old.settings.sessions),
            "whether it has sessions cannot change"
        );
        ensure!(
            new.partition_count == old.settings.partition_count,
            "its partitions cannot change"
        );
        let details =
            changes(&settings::of_entity(kind, &old.settings), &settings::of_entity(kind, &new));
        self.update(
            subject,
            Change::UpdateEntity(path.clone(), new.clone()),
            details,
            Vec::from_iter(loss_of_update(old, &new)),
        );
        Ok(new)
    }

    fn subscription(
        &mut self,
        topic: &str,
        entry: &Entry,
        old: Option<&PresentEntity>,
        is_partitioned: bool,
    ) -> Result<()> {
        require_lists(entry, &["rules"])?;
        let path = EntityPath::parse(topic, Some(&entry.name))?;
        self.entity::<Subscription>(&path, entry, old)?;
        let Some(entries) = &entry.rules else { return Ok(()) };
        let named = distinct("rules", entries.iter().map(|it| &it.name))?;
        let check =
            |rule: Rule| Ok(tercet_filter::check_rule(&rule, is_partitioned).map(|()| rule)?);
        let rules = entries.iter().map(|it| {
            it.to_rule().and_then(check).with_context(|| format!("rule {}", Text(it.name.clone())))
        });
        let mut rules = rules.collect::<Result<Vec<_>>>()?.into_iter();

        if let (None, Some(Step { change: Change::CreateEntity(.., first), .. })) =
            (old, self.steps.last_mut())
        {
            let nothing = || Rule { filter: Filter::Sql(Sql::new("1=0")), ..Rule::default() };
            *first = rules.next().unwrap_or_else(nothing);
            self.steps.extend(entries.is_empty().then(|| {
                Step::new(
                    format_args!("subscription {path}"),
                    Change::DropPlaceholder(path.clone()),
                )
            }));
        }
        let (old, subject) = (old.map_or(&[][..], |it| &it.rules), |rule: &Rule| {
            format!("rule {} of {path}", rule.name)
        });
        for rule in rules {
            let step = |change: fn(_, _) -> _| {
                Step::new(subject(&rule), change(path.clone(), rule.clone()))
            };
            match old.iter().find(|it| it.name.folded() == rule.name.folded()) {
                Some(old) if (&old.filter, &old.action) == (&rule.filter, &rule.action) => {}
                Some(_) => self.steps.push(step(Change::UpdateRule)),
                None => self.steps.push(step(Change::CreateRule)),
            }
        }
        for rule in old.iter().filter(|it| !named.contains(&it.name.folded())) {
            self.delete(subject(rule), Change::DeleteRule(path.clone(), rule.name.clone()));
        }
        Ok(())
    }

    fn policies(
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

fn require_lists(entry: &Entry, allowed: &[&str]) -> Result<()> {
    entry
        .lists()
        .find(|list| !allowed.contains(list))
        .map_or(Ok(()), |list| bail!("it cannot have {list}"))
}

/// The names in lower case.
fn distinct<'a>(of: &str, names: impl Iterator<Item = &'a String>) -> Result<BTreeSet<String>> {
    let mut seen = BTreeSet::new();
    for name in names {
        ensure!(
            seen.insert(name.to_lowercase()),
            "two of the {of} are named {}",
            Text(name.clone())
        );
    }
    Ok(seen)
}

/// Those of the `names` that are not among the `others`.
fn absent<'a>(
    names: &'a [String],
    others: &[String],
) -> Result<impl Iterator<Item = &'a String> + use<'a>> {
    let others = distinct("entries of a list", others.iter())?;
    Ok(names.iter().filter(move |name| !others.contains(&name.to_lowercase())))
}
