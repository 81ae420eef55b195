//! What Kafka's admin clients ask for.

mod configs;
mod groups;
mod settings;
mod topics;

pub(crate) use self::configs::{change_configs, describe_configs, replace_configs};
pub(crate) use self::groups::{delete_groups, describe_groups, list_groups};
pub(crate) use self::topics::{create_partitions, create_topics, delete_topics};
