//! Consumer groups, by the classic protocol.

mod consumers;
mod members;
mod offsets;

use anyhow::anyhow;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;
use tercet_broker::kafka::{GroupId, MemberId, Objection, Refusal, Standing};
use tercet_model::{Result, Timestamp};

pub(crate) use self::members::{heartbeat, join, leave, sync};
pub(crate) use self::offsets::{commit_offsets, fetch_offsets};
use crate::produce::NO_TRANSACTIONS;
use crate::requests::Call;
use crate::{Hangup, broker_id, codes, metadata, text};

const OF_A_GROUP: i8 = 0;

pub(crate) async fn find_coordinator(
    call: &Call,
    request: FindCoordinatorRequest,
) -> Result<FindCoordinatorResponse, Hangup> {
    let (layout, response) = (metadata::layout(call)?, FindCoordinatorResponse::default());
    let (code, message) =
        match GroupId::new(&request.key).and_then(|group| call.requester.coordinator_of(&group)) {
            _ if request.key_type != OF_A_GROUP => (NO_TRANSACTIONS.0, text(NO_TRANSACTIONS.1)),
            Ok(shard) => {
                let node = layout
                    .node(layout.replicas(shard).leader)
                    .ok_or_else(|| anyhow!("the node has no Kafka address"))?;
                let (host, port) = metadata::address(node);
                return Ok(response
                    .with_error_message(None)
                    .with_node_id(broker_id(node.id))
                    .with_host(host)
                    .with_port(port));
            }
            Err(error) => (codes::of_group(&error.clone().into()), text(error)),
        };
    Ok(response
        .with_error_code(code.code())
        .with_error_message(Some(message))
        .with_node_id(BrokerId(-1))
        .with_port(-1))
}

pub(crate) fn member_text(MemberId { issued, number }: MemberId) -> StrBytes {
    text(format_args!("{:x}-{number:016x}", issued.0))
}

fn member_id(text: &str) -> Result<MemberId, Objection> {
    let number = |digits| u64::from_str_radix(digits, 16).ok();
    let parts = text.split_once('-').and_then(|(issued, own)| number(issued).zip(number(own)));
    parts
        .map(|(issued, number)| MemberId { issued: Timestamp(issued), number })
        .ok_or(Objection::UnknownMember)
}

fn standing(
    member: &str,
    instance: Option<&StrBytes>,
    generation: i32,
) -> Result<Standing, Refusal> {
    Ok(Standing { member: member_id(member)?, instance: instance_name(instance)?, generation })
}

fn instance_name(instance: Option<&StrBytes>) -> Result<Option<String>> {
    instance
        .map(|name| tercet_model::check_display_name("member", name).map(|()| name.to_string()))
        .transpose()
}
