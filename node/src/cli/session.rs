//! `tercet session`.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::TryStreamExt;
use serde::Serialize;
use tercet_client::{Client, Inbox, Session, SessionInfo};

use super::confirm::Confirmation;
use super::json::Body;
use super::output::{Format, Record, Seconds, Text, Time, cell, print_json, size};
use super::{ConnectionArgs, names, note, process_name};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the sessions that have messages, state or a holder
    List {
        /// QUEUE, or TOPIC/NAME for a subscription
        source: String,
        #[command(flatten)]
        format: Format,
    },
    /// Print the state of a session that nobody holds
    State {
        #[command(flatten)]
        session: SessionArgs,
        #[command(flatten)]
        format: Format,
    },
    /// Set the state of a session that nobody holds
    SetState {
        #[command(flatten)]
        session: SessionArgs,
        state: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Remove the state of a session that nobody holds
    ClearState {
        #[command(flatten)]
        session: SessionArgs,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

#[derive(clap::Args)]
struct SessionArgs {
    /// QUEUE, or TOPIC/NAME for a subscription
    source: String,
    /// The session's id
    id: String,
}

impl SessionArgs {
    /// Holds the session for no longer than `work` takes.
    async fn hold<T>(
        &self,
        client: &Client,
        work: impl AsyncFnOnce(&Session) -> tercet_client::Result<T>,
    ) -> Result<T> {
        let session = open(client, &self.source).await?.accept_session(&self.id).await?;
        let outcome = work(&session).await;
        Ok(session.close().await.and(outcome)?)
    }

    async fn replace_state(
        &self,
        client: &Client,
        new: Option<Bytes>,
        confirmation: &Confirmation,
    ) -> Result<()> {
        if let Some(old) = self.hold(client, Session::state).await? {
            let size = size(old.len() as u64);
            confirmation.ask(&format!("deletes the {size} of state in session {:?}", self.id))?;
        }
        self.hold(client, async |session| session.set_state(new).await).await
    }
}

pub(super) async fn run(args: Args) -> Result<()> {
    let client = args.connection.connect().await?;
    match args.action {
        Action::List { source, format } => {
            let sessions = open(&client, &source).await?.sessions().map_ok(SessionRecord::from);
            format.print(&sessions.try_collect::<Vec<_>>().await?)
        }
        Action::State { session, format } => match session.hold(&client, Session::state).await? {
            state if format.json => print_json(&state.as_deref().map_or(Body::Null(()), Body::new)),
            Some(state) => Ok(io::stdout().write_all(&[&state[..], b"\n"].concat())?),
            None => {
                note(format_args!("session {:?} has no state", session.id));
                Ok(())
            }
        },
        Action::SetState { session, state, confirmation } => {
            session.replace_state(&client, Some(state.into()), &confirmation).await
        }
        Action::ClearState { session, confirmation } => {
            session.replace_state(&client, None, &confirmation).await
        }
    }
}

async fn open(client: &Client, source: &str) -> Result<Inbox> {
    let entity = names::entity(client, source, names::SOURCES).await?;
    ensure!(
        entity.settings.sessions,
        "{entity} has no sessions; it was created without --sessions"
    );
    Ok(client.inbox(entity).await?.named(&process_name()))
}

#[derive(Serialize)]
struct SessionRecord {
    id: Text,
    messages: u64,
    oldest: Option<Time>,
    oldest_age_seconds: Option<Seconds>,
    holder: Option<Text>,
    locked_until: Option<Time>,
    delayed_until: Option<Time>,
    state_bytes: Option<u32>,
    state_updated: Option<Time>,
}

impl From<SessionInfo> for SessionRecord {
    fn from(info: SessionInfo) -> Self {
        let (holder, locked_until) = info.holder.unzip();
        Self {
            id: Text(info.id),
            messages: info.messages,
            oldest: info.oldest.map(Time),
            oldest_age_seconds: info.oldest.map(Seconds::since),
            holder: holder.map(Text),
            locked_until: locked_until.map(Time),
            delayed_until: info.delayed_until.map(Time),
            state_bytes: info.state_bytes,
            state_updated: info.state_updated.map(Time),
        }
    }
}

impl Record for SessionRecord {
    const HEADER: &str = "SESSION\tMESSAGES\tOLDEST\tSTATE\tHOLDER\tLOCKED UNTIL\tDELAYED UNTIL";

    fn row(&self) -> String {
        let Self { id, messages, .. } = self;
        let (age, holder) = (cell(self.oldest_age_seconds), cell(self.holder.as_ref()));
        let state = cell(self.state_bytes.map(|bytes| size(bytes.into())));
        let until = [self.locked_until, self.delayed_until].map(cell).join("\t");
        format!("{id}\t{messages}\t{age}\t{state}\t{holder}\t{until}")
    }
}
