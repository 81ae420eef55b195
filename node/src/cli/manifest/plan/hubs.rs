//! The steps for a hub, its groups and its publishers.

use anyhow::{Result, bail, ensure};
use tercet_client::Hub;
use tercet_model::limits::MAX_PARTITIONS;
use tercet_model::{GroupName, HubName, check_publisher};

use super::{Plan, distinct, require_lists};
use crate::cli::hub::losses;
use crate::cli::hub::settings::ChangeArgs;
use crate::cli::manifest::file::Entry;
use crate::cli::manifest::present::{Present, PresentHub};
use crate::cli::manifest::settings::{self, changes, options};
use crate::cli::manifest::step::{Change, Step};
use crate::cli::output::Text;

impl Plan {
    pub(super) fn hub(&mut self, entry: &Entry, present: &Present) -> Result<()> {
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
            "it can have {least} to {MAX_PARTITIONS} partitions, and never fewer than it has"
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
}

/// Those of the `names` that are not among the `others`.
fn absent<'a>(
    names: &'a [String],
    others: &[String],
) -> Result<impl Iterator<Item = &'a String> + use<'a>> {
    let others = distinct("entries of a list", others.iter())?;
    Ok(names.iter().filter(move |name| !others.contains(&name.to_lowercase())))
}
