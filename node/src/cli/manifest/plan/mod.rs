//! The steps from what a cluster has to what a file describes. All is checked before any is taken.

mod entities;
mod hubs;
mod policies;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use tercet_client::{ClusterUpdate, EntityName, Switch};

use super::file::{Entry, Manifest};
use super::present::{Present, PresentEntity, PresentHub};
use super::settings::{self, changes, options};
use super::step::{Change, Step};
use crate::cli::entity::{Queue, Topic};
use crate::cli::hub::losses;
use crate::cli::output::Text;
use crate::cli::throughput::ThroughputArgs;

#[derive(Default)]
pub(super) struct Plan {
    pub steps: Vec<Step>,
    /// Of what the file does not name.
    pub deletions: Vec<Step>,
    forwardings: Vec<Forwarding>,
}

struct Forwarding {
    subject: String,
    target: EntityName,
    is_new: bool,
}

impl Plan {
    pub(super) fn new(file: &Manifest, present: &Present, prunes: bool) -> Result<Self> {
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

        plan.check_targets(file, present, prunes).map(|()| plan)
    }

    /// No forwarding may come to lead nowhere. One that does so already is left alone.
    fn check_targets(&self, file: &Manifest, present: &Present, prunes: bool) -> Result<()> {
        let named = file.hubs.iter().chain(&file.queues).chain(&file.topics);
        let named = BTreeSet::from_iter(named.map(|it| it.name.to_ascii_lowercase()));
        for Forwarding { subject, target, is_new } in &self.forwardings {
            let exists = present.entities.contains_key(&target.folded())
                || present.hubs.contains_key(&target.folded());
            match (named.contains(&target.folded()), exists) {
                (false, true) if prunes => {
                    bail!("{subject} forwards to {target}, which --prune would delete")
                }
                (false, false) if *is_new => {
                    bail!("{subject} forwards to {target}, which is no queue, topic or hub")
                }
                _ => {}
            }
        }
        Ok(())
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
