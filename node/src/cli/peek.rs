//! `tercet peek`.

use anyhow::Result;
use futures::StreamExt;
use tercet_client::limits::MAX_PAGE_MESSAGES;
use tercet_client::{EntityKind, PeekOptions, SequenceNumber};
use tokio_util::sync::CancellationToken;

use super::lockstep::Lockstep;
use super::message_printer::MessagePrinter;
use super::source::{Selection, SelectionArgs};
use super::{ConnectionArgs, note};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: SelectionArgs,

    /// Only the messages of this session
    #[arg(long, value_name = "ID")]
    session: Option<String>,

    /// Start at this sequence number
    #[arg(long, value_name = "NUMBER")]
    from: Option<SequenceNumber>,

    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,

    /// Print each message as an object, with its number, state and properties
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(super) async fn run(args: Args) -> Result<()> {
    let client = args.connection.connect().await?;
    let (mut limit, never) = (args.count, CancellationToken::new());
    for Selection { inbox, states } in args.selection.open(&client).await? {
        let entity = inbox.entity();
        if entity.kind == EntityKind::Topic && states.is_empty() {
            let path = &entity.path;
            note(format_args!(
                "{entity} holds only scheduled messages; the rest are in {path}/NAME"
            ));
        }
        let (from, session) = (args.from.unwrap_or(0), args.session.clone());
        let messages = inbox.peek(PeekOptions { from, states, session, limit });
        let mut pages = messages.ready_chunks(MAX_PAGE_MESSAGES as usize);
        let printer = MessagePrinter::new(&inbox, args.json, Lockstep::default());
        while let Some(page) = pages.next().await {
            let printed =
                printer.print(page.iter().map_while(|it| it.as_ref().ok()), &never).await?;
            page.into_iter().try_for_each(|message| message.map(drop))?;
            limit = limit.map(|limit| limit - printed as u64);
        }
    }
    Ok(())
}
