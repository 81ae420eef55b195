//! A hub's retention and compaction, under the names that Kafka has for them.

use std::time::Duration;

use kafka_protocol::ResponseError::InvalidConfig;
use tercet_model::{
    Compaction, Error, Hub, HubUpdate, MaxAge, MaxBytes, Result, Retention, Switch,
};

use crate::codes::Failure;

const POLICY: &str = "cleanup.policy";
const MAX_AGE: &str = "retention.ms";
const MAX_BYTES: &str = "retention.bytes";
const TOMBSTONE_AGE: &str = "delete.retention.ms";
const MAX_BATCH: &str = "max.message.bytes";

/// A request may name these only with these values.
pub(super) const FIXED: [(&str, &str); 4] = [
    ("compression.type", "producer"),
    (MAX_BATCH, "1048576"),
    ("message.timestamp.type", "CreateTime"),
    ("min.compaction.lag.ms", "0"),
];

/// These tune Kafka's files and replication, and so are taken with any value.
const WITHOUT_EFFECT: [&str; 9] = [
    "segment.",
    "flush.",
    "index.interval.bytes",
    "file.delete.delay.ms",
    "preallocate",
    "max.compaction.lag.ms",
    "min.cleanable.dirty.ratio",
    "min.insync.replicas",
    "unclean.leader.election.enable",
];

#[derive(Clone, Copy)]
pub(super) struct Settings {
    /// Without this, Kafka disregards the `retention`.
    deletes: bool,
    compacts: bool,
    retention: Retention,
    compaction: Compaction,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            deletes: true,
            compacts: false,
            retention: Retention::default(),
            compaction: Compaction::default(),
        }
    }
}

const UNLIMITED: Retention =
    Retention { max_age: MaxAge::UNLIMITED, max_bytes: MaxBytes::UNLIMITED };

impl Settings {
    pub(super) fn of(&Hub { retention, compaction, .. }: &Hub) -> Self {
        let compacts = compaction.is_some();
        Self {
            deletes: !compacts || retention != UNLIMITED,
            compacts,
            retention,
            compaction: compaction.unwrap_or_default(),
        }
    }

    /// For a hub whose compaction is `present`.
    pub(super) fn update(self, present: Option<Compaction>) -> HubUpdate {
        let Retention { max_age, max_bytes } =
            if self.deletes { self.retention } else { UNLIMITED };
        let wanted = self.compacts.then_some(self.compaction);
        let compaction = (wanted != present).then(|| wanted.map_or(Switch::Off, Switch::On));
        HubUpdate {
            max_age: Some(max_age),
            max_bytes: Some(max_bytes),
            compaction,
            ..HubUpdate::default()
        }
    }

    pub(super) fn values(self) -> [(&'static str, String); 4] {
        let limit =
            |limit: Option<u128>| limit.map_or_else(|| "-1".to_owned(), |it| it.to_string());
        let policies = [self.compacts.then_some("compact"), self.deletes.then_some("delete")];
        [
            (POLICY, policies.into_iter().flatten().collect::<Vec<_>>().join(",")),
            (MAX_AGE, limit(self.retention.max_age.get().map(|age| age.as_millis()))),
            (MAX_BYTES, limit(self.retention.max_bytes.get().map(u128::from))),
            (TOMBSTONE_AGE, self.compaction.tombstone_retention().as_millis().to_string()),
        ]
    }

    /// `None` is the default.
    pub(super) fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), Failure> {
        let default = Self::default().values().into_iter().find(|(known, _)| *known == name);
        let Some(value) = value.or(default.as_ref().map(|(_, value)| value.as_str())) else {
            return Ok(());
        };
        self.parse(name, value.trim()).map_err(|flaw| invalid(name, &flaw))
    }

    pub(super) fn edit_list(
        &mut self,
        name: &str,
        items: &str,
        is_added: bool,
    ) -> Result<(), Failure> {
        let edited = if name == POLICY {
            self.set_policies(items, is_added)
        } else {
            Err(Error::invalid("it is no list"))
        };
        edited.map_err(|flaw| invalid(name, &flaw))
    }

    fn parse(&mut self, name: &str, value: &str) -> Result<()> {
        let number =
            || value.parse::<i64>().map_err(|_| Error::invalid("it must be a whole number"));
        // Kafka's way to say "for ever" is -1, and some tools' is the largest number.
        let limit = || number().map(|it| u64::try_from(it).ok().filter(|_| it < i64::MAX));
        match name {
            POLICY => {
                (self.deletes, self.compacts) = (false, false);
                self.set_policies(value, true)?;
            }
            MAX_AGE => {
                self.retention.max_age = limit()?
                    .map(Duration::from_millis)
                    .map_or(Ok(MaxAge::UNLIMITED), MaxAge::new)?
            }
            MAX_BYTES => {
                self.retention.max_bytes =
                    limit()?.map_or(Ok(MaxBytes::UNLIMITED), MaxBytes::new)?
            }
            TOMBSTONE_AGE => {
                self.compaction =
                    Compaction::new(Duration::from_millis(number()?.try_into().unwrap_or(0)))?
            }
            // Kafka's present and former defaults, which tools copy from topic to topic.
            MAX_BATCH if matches!(value, "1048588" | "1000012") => {}
            _ if WITHOUT_EFFECT.iter().any(|start| name.starts_with(start)) => {}
            _ => match FIXED.into_iter().find(|(fixed, _)| *fixed == name) {
                Some((_, only)) if only == value => {}
                Some((_, only)) => {
                    return Err(Error::invalid(format!("it is always {only} in Tercet")));
                }
                None => return Err(Error::invalid("Tercet has no such setting")),
            },
        }
        Ok(())
    }

    fn set_policies(&mut self, policies: &str, is_on: bool) -> Result<()> {
        for policy in policies.split(',').map(str::trim) {
            match policy {
                "delete" => self.deletes = is_on,
                "compact" => self.compacts = is_on,
                _ => return Err(Error::invalid("it takes delete, compact or both")),
            }
        }
        Ok(())
    }
}

fn invalid(name: &str, flaw: &Error) -> Failure {
    Failure(InvalidConfig, format!("cannot set {name:.100}: {flaw}"))
}
