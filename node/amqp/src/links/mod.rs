//! What each kind of link does, from its attach to its detach.

mod dispositions;
mod idempotent;
mod reader;
mod receiver;
mod requests;
mod sender;
mod sessions;
mod transactions;

use futures::FutureExt;

pub(crate) use self::requests::ReplyLinks;
pub(crate) use self::sessions::HeldSessions;
pub(crate) use self::transactions::Transactions;
use crate::address::Address;
use crate::fault::{Fault, Result};
use crate::link::{Link, LinkEnd};
use crate::management::Node;
use crate::wire::{Attach, Direction};

/// The task of a link. It is the link's detach that ends it.
pub(crate) fn serve(mut link: Link, attach: Attach) -> impl Future<Output = ()> {
    let node = attach.address().and_then(|address| Node::at(&Address::parse(address)));
    let replies = node
        .filter(|_| attach.direction() == Direction::ToClient)
        .map(|it| requests::register(&link.end, &attach, it));
    async move {
        let outcome = match replies {
            Some(replies) => requests::reply(&mut link, replies).await,
            None => run(&mut link, &attach).await,
        };
        detach(&link.end, outcome.err());
    }
}

fn detach(end: &LinkEnd, mut fault: Option<Fault>) {
    if let Some(fault) = fault.as_mut().filter(|fault| fault.is_transient()) {
        // Python's SDK retries no rejection, but does retry these.
        fault.condition = "amqp:link:detach-forced";
        if !end.shared.broker.is_ready() {
            end.shared.fail(Fault::go_elsewhere(&fault.description));
        }
    }
    end.shared.with(|wire| wire.detach(end.id, fault.as_ref()));
    end.shared.note_room();
}

/// Each kind is boxed, so that an idle link takes only the memory of its own.
async fn run(link: &mut Link, attach: &Attach) -> Result<()> {
    if attach.is_for_transactions() {
        return transactions::coordinate(link).boxed().await;
    }
    let unnamed = || {
        Fault::unsupported("the link has no address; anonymous and dynamic links are not supported")
    };
    let address = Address::parse(attach.address().ok_or_else(unnamed)?);
    match (attach.direction(), Node::at(&address), address.group_partition()) {
        (_, Some(node), _) => requests::take(link, attach, node).boxed().await,
        (Direction::FromClient, None, _) => sender::serve(link, attach, address).boxed().await,
        (Direction::ToClient, None, Some(place)) => {
            reader::serve(link, attach, place?).boxed().await
        }
        (Direction::ToClient, None, None) => {
            receiver::serve(link, attach, address.source()?).boxed().await
        }
    }
}
