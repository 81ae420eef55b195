//! What a link's address names.

use percent_encoding::percent_decode_str;
use tercet_model::address::{
    HubPart, is_keyword, split_hub_part, split_sub_queue, split_subscriptions,
};
use tercet_model::{
    EntityName, EntityPath, Error, ErrorKind, GroupName, HubName, PartitionId, Source, SubQueue,
};

use crate::fault::{Fault, Result};

/// The path of an address. SDKs put a scheme and a host before it, or a slash, or nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address(Vec<String>);

/// Where on a hub a sender's events go.
pub(crate) enum HubInlet {
    Partition(HubName, PartitionId),
    Publisher(HubName, String),
}

impl Address {
    pub(crate) fn parse(text: &str) -> Self {
        let path = text
            .split_once("://")
            .map_or(text, |(_, rest)| rest.split_once('/').map_or("", |it| it.1));
        let path = path.split('?').next().unwrap_or_default().trim_matches('/');
        Self(percent_decode_str(path).decode_utf8_lossy().split('/').map(str::to_owned).collect())
    }

    pub(crate) fn is_for_tokens(&self) -> bool {
        matches!(&self.0[..], [only] if is_keyword(only, "$cbs"))
    }

    /// The entity that it manages, if it ends in `$management`.
    pub(crate) fn managed(&self) -> Option<Self> {
        let (last, rest) = self.0.split_last()?;
        is_keyword(last, "$management").then(|| Self(rest.to_vec()))
    }

    pub(crate) fn name(&self) -> Result<EntityName> {
        if self
            .source()
            .is_ok_and(|it| it.path.subscription.is_some() || it.sub_queue != SubQueue::Main)
        {
            return Err(Fault::not_allowed(
                "a subscription and dead letters take no messages; send to the queue or topic",
            ));
        }
        Ok(self.0.join("/").parse()?)
    }

    pub(crate) fn hub_inlet(&self) -> Option<HubInlet> {
        let (hub, part) = split_hub_part(self.0.as_slice())?;
        Some(match part {
            HubPart::Partition(id) => HubInlet::Partition(hub.parse().ok()?, id.parse().ok()?),
            HubPart::Publisher(name) => HubInlet::Publisher(hub.parse().ok()?, name.to_owned()),
        })
    }

    pub(crate) fn group_partition(&self) -> Option<Result<(HubName, GroupName, PartitionId)>> {
        let [hub, groups, group, partitions, id] = &self.0[..] else { return None };
        let parse = || Ok((hub.parse()?, group.parse()?, partition(id)?));
        (is_keyword(groups, "consumergroups") && is_keyword(partitions, "partitions")).then(parse)
    }

    pub(crate) fn source(&self) -> Result<Source> {
        let (parts, sub_queue) = split_sub_queue(self.0.as_slice());
        let path = match split_subscriptions(parts) {
            (topic, [_, name]) => EntityPath::parse(&topic.join("/"), Some(name.as_str())),
            _ => EntityPath::parse(&parts.join("/"), None),
        };
        Ok(Source { path: path?, id: None, sub_queue })
    }
}

/// Ids are text to the SDKs.
pub(crate) fn partition(id: &str) -> Result<PartitionId> {
    let missing =
        |_| Error::new(ErrorKind::PartitionNotFound, format!("no hub has a partition {id:?}"));
    Ok(id.parse().map_err(missing)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sdk_names_the_same_dead_letters() {
        let path = EntityPath::parse("eu/news", Some("sport")).unwrap();
        for start in ["amqps://host:5671/", "/", ""] {
            let address = Address::parse(&format!(
                "{start}eu/news/Subscriptions/sport/%24Transfer/$DeadLetterQueue/$management"
            ));
            let source = address.managed().unwrap().source().unwrap();
            assert_eq!((&source.path, source.sub_queue), (&path, SubQueue::TransferDeadLetters));
        }
    }
}
