//! `tercet policy`.

use anyhow::Result;
use futures::TryStreamExt;
use serde::Serialize;
use tercet_client::{
    AccessKey, ConnectionString, Credential, Policy, PolicyPath, PolicyUpdate, Rights, Secret,
};
use tercet_model::{EntityName, PolicyName};

use super::confirm::Confirmation;
use super::output::{Format, Record, print_json, print_rows};
use super::{ConnectionArgs, note};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a policy with two new keys, and print its connection strings
    Create {
        #[command(flatten)]
        policy: PathArgs,
        /// Any of send, listen, monitor and manage, with commas between them
        #[arg(long)]
        rights: Rights,
        #[command(flatten)]
        format: Format,
    },
    /// List the policies, without their keys
    List {
        /// Only those of this hub, queue or topic
        #[arg(long, value_name = "ENTITY")]
        on: Option<EntityName>,
        #[command(flatten)]
        format: Format,
    },
    /// Print a policy's connection strings
    Show {
        #[command(flatten)]
        policy: PathArgs,
        #[command(flatten)]
        format: Format,
    },
    /// Change a policy's rights, also for the tokens that it has signed
    Update {
        #[command(flatten)]
        policy: PathArgs,
        /// Any of send, listen, monitor and manage, with commas between them
        #[arg(long)]
        rights: Rights,
        #[command(flatten)]
        format: Format,
    },
    /// Replace one of a policy's keys; the old one and its tokens stop working at once
    Rotate {
        #[command(flatten)]
        policy: PathArgs,
        #[arg(long)]
        key: WhichKey,
        #[command(flatten)]
        confirmation: Confirmation,
        #[command(flatten)]
        format: Format,
    },
    /// Delete a policy; its keys and tokens stop working at once
    Delete {
        #[command(flatten)]
        policy: PathArgs,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

#[derive(clap::Args)]
struct PathArgs {
    #[arg(value_name = "POLICY")]
    name: PolicyName,
    /// The hub, queue or topic that it is for [default: the whole cluster]
    #[arg(long, value_name = "ENTITY")]
    on: Option<EntityName>,
}

impl From<PathArgs> for PolicyPath {
    fn from(PathArgs { name, on }: PathArgs) -> Self {
        Self { entity: on, name }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum WhichKey {
    Primary,
    Secondary,
}

pub(super) async fn run(args: Args) -> Result<()> {
    let connection = args.connection.resolve()?;
    let client = args.connection.connect_to(&connection).await?;
    let with = |rights| PolicyUpdate { rights: Some(rights), ..PolicyUpdate::default() };
    let (policy, format) = match args.action {
        Action::Create { policy, rights, format } => {
            (client.create_policy(policy.into(), with(rights)).await?, format)
        }
        Action::Show { policy, format } => (client.policy(&policy.into()).await?, format),
        Action::Rotate { policy, key, confirmation, format } => {
            let (path, mut update) =
                (client.policy(&policy.into()).await?.path, PolicyUpdate::default());
            let (name, slot) = match key {
                WhichKey::Primary => ("primary", &mut update.primary_key),
                WhichKey::Secondary => ("secondary", &mut update.secondary_key),
            };
            confirmation.ask(&format!("locks out whoever uses the {name} key of {path}"))?;
            *slot = Some(Secret::from_entropy(rand::random()));
            (client.update_policy(path, update).await?, format)
        }
        Action::Update { policy, rights, format } => {
            return format.print(&[PolicyRecord::of(
                &client.update_policy(policy.into(), with(rights)).await?,
            )]);
        }
        Action::List { on, format } => {
            let policies = match on {
                Some(entity) => client.policies(Some(entity.as_str())).await?,
                None => client.all_policies().try_collect().await?,
            };
            return format.print(&Vec::from_iter(policies.iter().map(PolicyRecord::of)));
        }
        Action::Delete { policy, confirmation } => {
            let path = client.policy(&policy.into()).await?.path;
            confirmation.ask(&format!("locks out whoever uses {path}"))?;
            client.delete_policy(path.clone()).await?;
            note(format_args!("deleted {path}"));
            return Ok(());
        }
    };
    print_with_keys(&policy, &connection, format)
}

#[derive(Serialize)]
struct PolicyRecord {
    name: String,
    entity: Option<String>,
    rights: Vec<&'static str>,
}

impl PolicyRecord {
    fn of(Policy { path, rights, .. }: &Policy) -> Self {
        let entity = path.entity.as_ref().map(EntityName::to_string);
        Self { name: path.name.to_string(), entity, rights: rights.names().collect() }
    }

    fn owner(&self) -> &str {
        self.entity.as_deref().unwrap_or("(the cluster)")
    }
}

impl Record for PolicyRecord {
    const HEADER: &str = "POLICY\tON\tRIGHTS";

    fn row(&self) -> String {
        format!("{}\t{}\t{}", self.name, self.owner(), self.rights.join(","))
    }
}

fn print_with_keys(policy: &Policy, own: &ConnectionString, format: Format) -> Result<()> {
    #[derive(Serialize)]
    struct WithKeys<'a> {
        #[serde(flatten)]
        record: PolicyRecord,
        primary_key: &'a str,
        secondary_key: &'a str,
        connection_string: String,
        secondary_connection_string: String,
        azure_connection_string: String,
    }

    let record = PolicyRecord::of(policy);
    let keys @ [primary_key, secondary_key] =
        [&policy.primary_key, &policy.secondary_key].map(Secret::expose);
    let mut strings = keys.map(|key| {
        let credential = Credential::Key(AccessKey::new(&record.name, key));
        ConnectionString { credential, entity: record.entity.clone(), ..own.clone() }
    });
    let [primary, secondary] = strings.each_ref().map(ToString::to_string);
    // Azure's SDKs take one endpoint, and know no `CaFile`.
    strings[0].endpoints.truncate(1);
    strings[0].ca_file = None;
    let for_azure = strings[0].to_string();
    if format.json {
        let (connection_string, secondary_connection_string) = (primary, secondary);
        return print_json(&WithKeys {
            record,
            primary_key,
            secondary_key,
            connection_string,
            secondary_connection_string,
            azure_connection_string: for_azure,
        });
    }
    let rights = record.rights.join(",");
    let rows = [
        ("policy", &*record.name),
        ("on", record.owner()),
        ("rights", &rights),
        ("primary", &primary),
        ("secondary", &secondary),
    ];
    let other_form = (for_azure != primary).then_some(("Azure's SDKs", &*for_azure));
    print_rows(rows.into_iter().chain(other_form).map(|(title, value)| format!("{title}\t{value}")))
}
