//! Urgent messages pass those that wait, in one queue. Equals keep their order.

use anyhow::Result;
use futures::TryStreamExt;
use tercet_client::{Client, Message, ReceiveOptions, Settings};

const QUEUE: &str = "example-tickets";
const TICKETS: [(&str, u8); 4] =
    [("fix a typo", 0), ("search is slow", 5), ("rename a button", 0), ("checkout is down", 31)];

pub(crate) async fn run(client: &Client) -> Result<String> {
    client.create_queue(QUEUE, Settings::default()).await?;
    let sender = client.sender(QUEUE).await?;
    for (title, priority) in TICKETS {
        sender.send(&Message { priority, ..Message::new(title) }).await?;
    }

    // Nothing can pass a message that has been fetched ahead.
    let options = ReceiveOptions { prefetch: 0, limit: Some(TICKETS.len() as u64), delete: false };
    let mut tickets = client.inbox(QUEUE).await?.receiver(options).await?;
    let mut handled = Vec::new();
    while let Some(ticket) = tickets.try_next().await? {
        handled.push(str::from_utf8(&ticket.message.body)?.to_owned());
        ticket.complete().await?;
    }

    client.delete_entity(QUEUE).await?;
    Ok(handled.join(", then "))
}
