//! What the catalog remembers for the whole cluster, and no shard acts on.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};
use tercet_model::Result;

use crate::keys;
use crate::table::{Table, TableMut};

/// The properties of the Storage Queue service: each section's XML, by its name.
pub type Sections = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Command {
    /// Replaces these sections, and keeps the others.
    #[n(0)]
    QueueService(#[n(0)] Sections),
    /// The zones that have been announced as lost, and not yet as back.
    #[n(1)]
    LostZones(#[n(0)] BTreeSet<String>),
}

pub fn queue_service(table: &dyn Table) -> Result<Sections> {
    Ok(keys::queue_service().get(table)?.unwrap_or_default())
}

pub fn lost_zones(table: &dyn Table) -> Result<BTreeSet<String>> {
    Ok(keys::lost_zones().get(table)?.unwrap_or_default())
}

pub(crate) fn apply(table: &mut dyn TableMut, command: Command) -> Result<()> {
    match command {
        Command::QueueService(changed) => {
            let mut sections = queue_service(table)?;
            sections.extend(changed);
            keys::queue_service().put(table, &sections);
        }
        Command::LostZones(zones) => keys::lost_zones().put(table, &zones),
    }
    Ok(())
}
