//! Askers share one queue for replies, and each holds a session of it. The service answers and
//! completes a request in one transaction, so each request is answered exactly once.

use anyhow::{Context, Result};
use futures::TryStreamExt;
use tercet_client::{Client, Field, Message, ReceiveOptions, Settings};

const REQUESTS: &str = "example-requests";
const REPLIES: &str = "example-replies";

pub(crate) async fn run(client: &Client) -> Result<String> {
    client.create_queue(REQUESTS, Settings::default()).await?;
    client.create_queue(REPLIES, Settings { sessions: true, ..Settings::default() }).await?;

    let (first, second, ()) = tokio::try_join!(
        ask(client, "till-1", "tea"),
        ask(client, "till-2", "espresso"),
        serve(client, 2),
    )?;

    client.delete_entity(REQUESTS).await?;
    client.delete_entity(REPLIES).await?;
    Ok(format!("{first}\n{second}"))
}

async fn ask(client: &Client, asker: &str, item: &'static str) -> Result<String> {
    let session = client.inbox(REPLIES).await?.accept_session(asker).await?;
    let request = Message::new(item).with(Field::ReplyToSessionId, asker);
    client.sender(REQUESTS).await?.send(&request).await?;

    let mut replies = session.receiver(ReceiveOptions::default()).await?;
    let reply = replies.try_next().await?.context("the session has ended")?;
    reply.complete().await?;
    Ok(format!("{asker}: {}", str::from_utf8(&reply.message.body)?))
}

async fn serve(client: &Client, count: u64) -> Result<()> {
    let options = ReceiveOptions { limit: Some(count), ..ReceiveOptions::default() };
    let mut requests = client.inbox(REQUESTS).await?.receiver(options).await?;
    while let Some(request) = requests.try_next().await? {
        let item = str::from_utf8(&request.message.body)?;
        let asker = request.message.field(Field::ReplyToSessionId).context("nobody asks")?;
        let price = if item == "tea" { 2 } else { 3 };
        let reply = Message::new(format!("{item} costs {price}")).with(Field::SessionId, asker);

        let mut transaction = client.transaction();
        transaction.complete(&request)?;
        transaction.send(REPLIES, &reply)?;
        transaction.commit().await?;
    }
    Ok(())
}
