//! What Event Hubs' `$management` tells of a hub or a partition.

use tercet_amqp_codec::{Item, Writer};
use tercet_broker::retry::persist;
use tercet_model::HubName;

use super::{Reply, present};
use crate::address;
use crate::annotate::{Newest, millis};
use crate::fault::{Fault, Result};
use crate::link::Shared;

const HUB: &str = "com.microsoft:eventhub";
const PARTITION: &str = "com.microsoft:partition";

pub(super) async fn read(shared: &Shared, request: Item<'_>) -> Result<Reply> {
    if let Some(token) = request.find("security_token").filter(|token| !token.is_null()) {
        present(shared, token).await?;
    }
    let text = |name| request.get(name).text().unwrap_or_default();
    let (name, requester): (HubName, _) = (text("name").parse()?, &shared.requester);
    match text("type") {
        HUB => {
            let hub = persist(|| requester.hub(name.clone())).await?;
            let ids = Vec::from_iter((0..hub.partition_count).map(|id| id.to_string()));
            Ok(Reply::with(|map| {
                map.string("name").string(hub.name.as_str()).string("type").string(HUB);
                map.string("created_at").timestamp(millis(hub.created));
                map.string("partition_count").int(hub.partition_count.cast_signed());
                map.string("partition_ids").strings(ids.iter().map(String::as_str));
                // With more, SDKs would take offsets to be opaque.
                map.string("georeplication_factor").int(1);
            }))
        }
        PARTITION => {
            let id = request
                .get("partition")
                .number()
                .map_or_else(|| address::partition(text("partition")), Ok)?;
            let info = persist(|| requester.partition(name.clone(), id)).await?;
            let first = info.first_offset.cast_signed().min(info.end_offset.cast_signed() - 1);
            Ok(Reply::with(|map| {
                map.string("name").string(name.as_str()).string("type").string(PARTITION);
                map.string("partition").string(&id.to_string());
                map.string("begin_sequence_number").long(first);
                Newest { end_offset: info.end_offset, enqueued: info.last_time }
                    .write(map, Writer::string);
                map.string("is_partition_empty").flag(info.first_time.is_none());
                map.string("begin_sequence_number_epoch")
                    .int(-1)
                    .string("last_enqueued_sequence_number_epoch")
                    .int(-1);
            }))
        }
        other => Err(Fault::unsupported(format!("there is nothing of the type {other:?} to read"))),
    }
}
