//! The pair of links over which a client makes requests and gets their replies.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tercet_amqp_codec::Sections;
use tokio::sync::mpsc;

use crate::fault::{Fault, Result};
use crate::link::{Link, LinkEnd, Ticket};
use crate::management::Node;
use crate::wire::{Answer, Attach, Delivery, Terms, Verdict};

/// Bounds the replies that wait in memory, too.
const AT_ONCE: usize = 32;

#[derive(Default)]
pub(crate) struct ReplyLinks(Mutex<Vec<ReplyLink>>);

struct ReplyLink {
    attach: Attach,
    node: Node,
    replies: mpsc::Sender<Vec<u8>>,
}

impl ReplyLinks {
    /// Python's SDK names none, and gives them all one address. JavaScript's names a link instead.
    fn find(
        &self,
        node: &Node,
        channel: u16,
        reply_to: Option<&str>,
    ) -> Option<mpsc::Sender<Vec<u8>>> {
        let links = self.0.lock();
        let fit = |ReplyLink { attach, .. }: &&ReplyLink| {
            let is_named = reply_to.is_some()
                && [attach.target_address(), Some(attach.name())].contains(&reply_to);
            (is_named, attach.channel == channel)
        };
        links
            .iter()
            .filter(|link| link.node == *node)
            .max_by_key(fit)
            .map(|link| link.replies.clone())
    }
}

pub(super) async fn take(link: &mut Link, attach: &Attach, node: Node) -> Result<()> {
    let (end, mut under_way) = (link.end.clone(), FuturesUnordered::new());
    end.accept(&Terms::default());
    loop {
        tokio::select! {
            next = link.next_delivery(), if under_way.len() < AT_ONCE => {
                let Some((delivery, ticket)) = next else { break };
                under_way.push(Box::pin(answer(&end, &node, attach.channel, delivery, ticket)));
            }
            Some(()) = under_way.next() => {}
        }
    }
    // A change that has been begun is not broken off.
    while under_way.next().await.is_some() {}
    Ok(())
}

async fn answer(end: &LinkEnd, node: &Node, channel: u16, delivery: Delivery, mut ticket: Ticket) {
    let Delivery { id, transaction, payload, .. } = delivery;
    let request = match Sections::read(&payload) {
        Ok(request) => request,
        Err(flaw) => return end.settle(id, &Answer::Failed(Fault::malformed(flaw))),
    };
    let reply_to = request.properties.fields::<5>()[4].text();
    let Some(replies) = end.shared.reply_links.find(node, channel, reply_to) else {
        return end
            .settle(id, &Answer::Failed(Fault::not_allowed("no link is attached for the reply")));
    };
    end.settle(id, &Answer::Done(Verdict::Accepted, transaction.clone()));
    if *node != Node::Tokens {
        end.shared.turns.await_those_before(ticket.place).await;
    }
    let reply = node.answer(&end.shared, &request, transaction.as_deref()).await;
    // The reply may have to wait for credit.
    drop(ticket.turn.take());
    _ = replies.send(reply).await;
}

/// Takes replies at once, so that a request that follows the link's attach finds it.
pub(super) fn register(end: &LinkEnd, attach: &Attach, node: Node) -> mpsc::Receiver<Vec<u8>> {
    let (replies, waiting) = mpsc::channel(1);
    end.shared.reply_links.0.lock().push(ReplyLink { attach: attach.clone(), node, replies });
    waiting
}

pub(super) async fn reply(
    Link { end, inbox }: &mut Link,
    mut waiting: mpsc::Receiver<Vec<u8>>,
) -> Result<()> {
    end.accept(&Terms::default());
    for tag in 0.. {
        let demand = end.demand();
        let next = async {
            end.room().await;
            waiting.recv().await
        };
        tokio::select! {
            biased;
            Some(reply) = next, if demand.credit > 0 => {
                end.send(tag, true, &reply);
            }
            () = async {}, if demand.drain => end.drained(),
            input = inbox.recv() => if input.is_none() {
                break;
            },
        }
    }
    drop(waiting);
    end.shared.reply_links.0.lock().retain(|link| !link.replies.is_closed());
    Ok(())
}
