//! Hubs, with their consumer groups, partitions and revoked publishers.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::Response;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tercet_broker::GroupRef;
use tercet_model::{
    EntityPath, Error, Group, GroupName, Hub, HubName, HubUpdate, MaxAge, PartitionId,
    PartitionInfo, Result, Status,
};

use super::feed::{Entry, Paging, describing, require_kind};
use super::policies::{self, Wanted};
use super::{Intent, settings};
use crate::request::Request;
use crate::time::{NEVER, iso};
use crate::xml::Element;

pub(super) const DESCRIPTION: &str = "EventHubDescription";
const GROUP_DESCRIPTION: &str = "ConsumerGroupDescription";
const ARRAYS: &str = "http://schemas.microsoft.com/2003/10/Serialization/Arrays";

const DAY: u64 = 24 * 3600;
const UNLIMITED_DAYS: u64 = i64::MAX as u64;

/// The hub that has this path, if one has.
pub(super) async fn named_by(request: &Request, path: &EntityPath) -> Result<Option<HubName>> {
    match path.subscription {
        Some(_) => Ok(None),
        None => request.broker.hub_named(&path.name).await,
    }
}

pub(super) async fn get(request: &Request, name: HubName) -> Result<Entry> {
    entry(request, request.requester.hub(name).await?)
}

pub(super) async fn list(request: &Request) -> Result<Response> {
    let paging = Paging::of(request)?;
    let page = paging.collect(None, |first| request.requester.hubs(first)).await?;
    paging.respond(request, "eventhubs", page, |hub| entry(request, hub))
}

pub(super) async fn put(
    request: &Request,
    path: &EntityPath,
    description: Element,
    intent: Intent,
) -> Result<Entry> {
    let (requester, name) = (&request.requester, path.to_string().parse::<HubName>()?);
    let present = match intent {
        Intent::Create => None,
        Intent::Update => Some(requester.hub(name.clone()).await?),
    };
    let (settings, policies) = read(description, present.as_ref())?;
    let hub = match intent {
        Intent::Create => requester.create_hub(name, settings, None).await?,
        Intent::Update => requester.update_hub(name, settings).await?,
    };
    policies::replace(requester, &hub.name.clone().into(), policies).await?;
    entry(request, hub)
}

/// What an update leaves out stays, since a shorter retention would destroy events.
pub(super) fn read(
    mut from: Element,
    present: Option<&Hub>,
) -> Result<(HubUpdate, Option<Vec<Wanted>>)> {
    let max_age = match from.take_number::<u64>("MessageRetentionInDays")? {
        // It may have been rounded.
        same if same.is_none() || same == present.map(days) => None,
        Some(days @ ..UNLIMITED_DAYS) => {
            Some(MaxAge::new(Duration::from_secs(days.saturating_mul(DAY)))?)
        }
        _ => Some(MaxAge::UNLIMITED),
    };
    let partition_count = from.take_number("PartitionCount")?;
    let policies = policies::read(&mut from)?;
    if settings::read_status(&mut from)? != Status::Active {
        return Err(Error::invalid("a hub's Status is always Active"));
    }
    refuse_metadata(&mut from)?;
    from.finish(&["CreatedAt", "UpdatedAt", "PartitionIds"])?;
    Ok((HubUpdate { max_age, partition_count, ..HubUpdate::default() }, policies))
}

fn refuse_metadata(from: &mut Element) -> Result<()> {
    match from.take_text("UserMetadata").filter(|it| !it.is_empty()) {
        Some(_) => Err(Error::invalid("hubs and consumer groups have no UserMetadata")),
        None => Ok(()),
    }
}

fn days(hub: &Hub) -> u64 {
    hub.retention.max_age.get().map_or(UNLIMITED_DAYS, |age| age.as_secs().div_ceil(DAY))
}

fn entry(request: &Request, hub: Hub) -> Result<Entry> {
    let policies = request.requester.visible_policies(&hub.name.clone().into())?;
    let ids = (0..hub.partition_count).map(|id| Element::leaf("d2p1:string", id));
    let content = describing(DESCRIPTION)
        .with("MessageRetentionInDays", days(&hub))
        .holding(policies.as_deref().map(policies::describe))
        .with("Status", "Active")
        .with("CreatedAt", iso(hub.created))
        .with("UpdatedAt", iso(hub.created))
        .with("PartitionCount", hub.partition_count)
        .holding([Element::new("PartitionIds").attributed("xmlns:d2p1", ARRAYS).holding(ids)]);
    Ok(Entry {
        path: hub.name.to_string(),
        title: hub.name.to_string(),
        updated: Some(hub.created),
        content,
    })
}

pub(super) async fn get_group(request: &Request, hub: HubName, name: GroupName) -> Result<Entry> {
    let progress = request.requester.progress(GroupRef { hub: hub.clone().into(), name }).await?;
    Ok(group_entry(&hub, &progress.group))
}

pub(super) async fn list_groups(request: &Request, hub: HubName) -> Result<Response> {
    let paging = Paging::of(request)?;
    let page = paging.cut(request.requester.groups(hub.clone()).await?);
    paging.respond(request, "consumergroups", page, |group| Ok(group_entry(&hub, &group)))
}

pub(super) async fn put_group(
    request: &Request,
    hub: HubName,
    name: GroupName,
    mut description: Element,
    intent: Intent,
) -> Result<Entry> {
    require_kind(&description, GROUP_DESCRIPTION)?;
    refuse_metadata(&mut description)?;
    description.finish(&["CreatedAt", "UpdatedAt"])?;
    match intent {
        Intent::Create => {
            Ok(group_entry(&hub, &request.requester.create_group(hub.clone(), name, None).await?))
        }
        // A group has no settings.
        Intent::Update => get_group(request, hub, name).await,
    }
}

fn group_entry(hub: &HubName, Group { name, created, .. }: &Group) -> Entry {
    let content = describing(GROUP_DESCRIPTION)
        .with("CreatedAt", iso(*created))
        .with("UpdatedAt", iso(*created));
    Entry {
        path: format!("{hub}/consumergroups/{name}"),
        title: name.to_string(),
        updated: Some(*created),
        content,
    }
}

/// All of them, or the one with this `id`. They are the same for every group.
pub(super) async fn partitions(
    request: &Request,
    hub: HubName,
    group: GroupName,
    id: Option<PartitionId>,
) -> Result<Response> {
    let entry = |partition: PartitionInfo| {
        let (id, last) = (partition.id, i128::from(partition.end_offset) - 1);
        let content = describing("PartitionDescription")
            .with("SizeInBytes", partition.bytes)
            .with("BeginSequenceNumber", partition.first_offset)
            .with("EndSequenceNumber", last)
            .with("LastEnqueuedOffset", last)
            .with("LastEnqueuedTimeUtc", partition.last_time.map_or_else(|| NEVER.to_owned(), iso));
        let path = format!("{hub}/consumergroups/{group}/partitions/{id}");
        Entry { path, title: id.to_string(), updated: partition.last_time, content }
    };
    let Some(id) = id else {
        let paging = Paging::of(request)?;
        let page = paging.cut(request.requester.partitions(hub.clone()).await?);
        return paging.respond(request, "partitions", page, |partition| Ok(entry(partition)));
    };
    request.requester.hub(hub.clone()).await?.shard_of(id)?;
    let partition = request.requester.partitions(hub.clone()).await?.into_iter().nth(id as usize);
    let partition =
        partition.ok_or_else(|| Error::unavailable("the hub has just changed; retry"))?;
    Ok(entry(partition).respond(request, StatusCode::OK))
}

pub(super) async fn revoke(request: &Request, hub: HubName, publisher: String) -> Result<Entry> {
    let entry = revoked_entry(&hub, &publisher);
    request.requester.set_revoked(hub, publisher, true).await.map(|()| entry)
}

pub(super) async fn list_revoked(request: &Request, hub: HubName) -> Result<Response> {
    let (paging, hub) = (Paging::of(request)?, &hub);
    let fetch = |first: Option<String>| async move {
        request.requester.revoked_publishers(hub.clone(), &first.unwrap_or_default()).await
    };
    let page = paging.collect(None, fetch).await?;
    paging.respond(request, "revokedpublishers", page, |name| Ok(revoked_entry(hub, &name)))
}

fn revoked_entry(hub: &HubName, name: &str) -> Entry {
    let path = format!("{hub}/revokedpublishers/{}", utf8_percent_encode(name, NON_ALPHANUMERIC));
    let content = describing("RevokedPublisherDescription").with("Name", name);
    Entry { path, title: name.to_owned(), updated: None, content }
}
