//! `tercet queue`, `tercet topic` and `tercet subscription`, which differ only by their [`Noun`].

mod contents;
mod nouns;
mod records;
mod settings;
mod webhook;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use tercet_client::{Client, Entity, EntityKind, Settings};

pub(crate) use self::nouns::{Noun, Queue, Subscription, Topic};
use self::records::EntityRecord;
pub(super) use self::settings::SettingArgs;
use super::confirm::Confirmation;
use super::options::is_lower;
use super::output::{Format, Seconds, Time, counted};
use super::{ConnectionArgs, names, note};

#[derive(clap::Args)]
pub(crate) struct Args<N: Noun> {
    #[command(subcommand)]
    action: Action<N>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Subcommand)]
enum Action<N: Noun> {
    #[command(about = format!("Create a {}", N::KIND))]
    Create {
        #[arg(value_name = N::VALUE_NAME)]
        name: String,
        #[command(flatten)]
        settings: N::Settings,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        noun: N,
    },
    #[command(about = format!("List the {}s, with their messages by state", N::KIND))]
    List {
        #[command(flatten)]
        scope: N::Scope,
        #[command(flatten)]
        format: Format,
    },
    #[command(about = format!("Show a {}'s settings and what it holds", N::KIND))]
    Show {
        #[arg(value_name = N::VALUE_NAME)]
        name: String,
        #[command(flatten)]
        format: Format,
    },
    #[command(about = format!("Change a {}'s settings; those not named stay", N::KIND))]
    Update {
        #[arg(value_name = N::VALUE_NAME)]
        name: String,
        #[command(flatten)]
        settings: N::Settings,
        #[command(flatten)]
        confirmation: Confirmation,
        #[command(flatten)]
        format: Format,
    },
    #[command(about = format!("Delete a {} with all that it holds", N::KIND))]
    Delete {
        #[arg(value_name = N::VALUE_NAME)]
        name: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

pub(super) async fn run<N: Noun>(args: Args<N>) -> Result<()> {
    let client = args.connection.connect().await?;
    let find = async |name: &str| names::entity(&client, name, &[N::KIND]).await;
    match args.action {
        Action::Create { name, settings, format, noun } => {
            let entity = noun.create(&client, &name, settings.applied_to(&Settings::default())?);
            EntityRecord::new(entity.await?, None).print(format)
        }
        Action::List { scope, format } => {
            let entities = client.entities_with_counts(N::listing(scope, &client).await?);
            let records = entities.map_ok(|(it, counts)| EntityRecord::new(it, Some(counts)));
            records::print_list(N::KIND, &records.try_collect::<Vec<_>>().await?, format)
        }
        Action::Show { name, format } => {
            let (entity, counts) = client.entity_with_counts(find(&name).await?).await?;
            EntityRecord::new(entity, Some(counts)).print(format)
        }
        Action::Update { name, settings, confirmation, format } => {
            let entity = update(&client, find(&name).await?, &settings, &confirmation).await?;
            EntityRecord::new(entity, None).print(format)
        }
        Action::Delete { name, confirmation } => {
            let doomed = find(&name).await?;
            confirmation
                .ask(&format!("deletes {doomed} with {}", held(&client, &doomed).await?))?;
            client.delete_entity(&doomed).await?;
            note(format_args!("deleted {doomed}"));
            Ok(())
        }
    }
}

async fn update(
    client: &Client,
    old: Entity,
    change: &impl SettingArgs,
    confirmation: &Confirmation,
) -> Result<Entity> {
    let kind = old.kind;
    ensure!(!change.is_empty(), "nothing to change; `{kind} update --help` lists the settings");
    let new = change.applied_to(&old.settings)?;
    new.check(kind)?;
    loss_of_update(&old, &new).map(|loss| confirmation.ask(&loss)).transpose()?;
    // Applied again, in case another update has come in between.
    let mut applied = Ok(());
    let updated = client.update_entity(&old, |settings| {
        applied = change.applied_to(settings).map(|new| *settings = new);
    });
    let updated = updated.await?;
    applied.map(|()| updated)
}

/// What giving an entity `new` settings destroys, in words.
pub(super) fn loss_of_update(old: &Entity, new: &Settings) -> Option<String> {
    if let Some(time) = new.expires.filter(|_| is_lower(new.expires, old.settings.expires)) {
        return Some(format!("deletes {old} with its messages at {}", Time(time)));
    }
    let idle = Seconds(new.delete_when_idle?);
    let is_sooner = is_lower(new.delete_when_idle, old.settings.delete_when_idle);
    is_sooner.then(|| format!("deletes {old} with its messages once it is idle for {idle}"))
}

/// What would go with `entity`, in words.
async fn held(client: &Client, entity: &Entity) -> Result<String> {
    if entity.kind == EntityKind::Topic {
        let subscriptions = counted(entity.subscription_count.into(), "subscription");
        return Ok(format!("its {subscriptions} and all messages"));
    }
    let messages = contents::total(&client.counts(entity).await?);
    Ok(format!("its {}", counted(messages, "message")))
}
