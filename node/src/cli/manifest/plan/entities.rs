//! The steps for a queue, or for a topic with its subscriptions and their rules.

use anyhow::{Context, Result, ensure};
use tercet_client::{EntityKind, EntityPath, Filter, Rule, Settings, Sql};

use super::{Forwarding, Plan, distinct, require_lists};
use crate::cli::entity::{Noun, SettingArgs, Subscription, loss_of_update};
use crate::cli::manifest::file::Entry;
use crate::cli::manifest::present::{Present, PresentEntity};
use crate::cli::manifest::settings::{self, changes, options};
use crate::cli::manifest::step::{Change, Step};
use crate::cli::output::Text;

impl Plan {
    pub(super) fn top_level<N: Noun>(&mut self, entry: &Entry, present: &Present) -> Result<()> {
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
        self.forwardings.extend(new.targets().map(|target| Forwarding {
            subject: subject.clone(),
            target: target.clone(),
            is_new: old.is_none_or(|old| old.settings.targets().all(|it| it != target)),
        }));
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
            // Kept, it would take every message, whatever the file's rules say.
            if *rule == Rule::default() {
                self.steps.extend(self.deletions.pop());
            }
        }
        Ok(())
    }
}
