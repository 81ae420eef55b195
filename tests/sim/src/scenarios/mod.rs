//! What happens in a run.
//!
//! A scenario begins with a healthy cluster under load. When it ends, its faults heal, the cluster
//! must become healthy, and the history is checked. To add one, write a function in [`scripts`] and
//! list it there.

mod leaders;
mod random;
mod scripts;

use anyhow::{Result, ensure};
use itertools::{Itertools, chain};

use crate::settings::Settings;
use crate::trial::Trial;

#[derive(Clone, Copy)]
pub(crate) struct Scenario {
    pub name: &'static str,
    /// Changes the settings that the seed has drawn.
    pub adjust: fn(&mut Settings),
    pub script: fn(&mut Trial),
}

impl Scenario {
    const fn new(name: &'static str, script: fn(&mut Trial)) -> Self {
        Self { name, adjust: |_| {}, script }
    }

    const fn with(self, adjust: fn(&mut Settings)) -> Self {
        Self { adjust, ..self }
    }
}

const OTHERS: &[Scenario] = &[
    Scenario::new("random", random::either),
    Scenario::new("passing-faults", random::passing_faults),
    Scenario::new("lasting-faults", random::lasting_faults),
    Scenario::new("changing-membership", random::changing_membership),
    // These two must fail.
    Scenario::new("skipped-syncs", scripts::skipped_syncs).with(|settings| {
        // The logs then end early and look whole, so only the checker can tell.
        (settings.segment_size, settings.catch_up_size) = (8 << 20, 8 << 20);
        settings.flush_chance = 0.0;
    }),
    Scenario::new("no-deduplication", scripts::lost_replies)
        .with(|settings| settings.strips_sequences = true),
];

/// One scenario, or all [`scripts`].
pub(crate) fn named(name: &str) -> Result<Vec<Scenario>> {
    if name == "scripted" {
        return Ok(scripts::ALL.to_vec());
    }
    let all = || chain!(OTHERS, scripts::ALL).copied();
    let found = all().filter(|scenario| scenario.name == name).collect_vec();
    let names = all().map(|scenario| scenario.name).format(", ");
    ensure!(!found.is_empty(), "there is no scenario {name:?}; there are scripted, {names}");
    Ok(found)
}
