//! Finding the cluster that a client command talks to.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use tercet_client::{Client, ClientOptions, ConnectionString};

use super::note;

/// What `tercet dev` writes when it runs in its default folder.
const DEV_CLUSTER_FILE: &str = ".tercet/cluster.json";

const VARIABLE: &str = "TERCET_CONNECTION";

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Connection")]
pub(crate) struct ConnectionArgs {
    /// The cluster's connection string [default: that of `tercet dev` in this folder]
    // Parsed later, because clap would quote a bad one, key and all.
    #[arg(long, global = true, value_name = "STRING")]
    #[arg(env = VARIABLE, hide_env_values = true)]
    connection: Option<String>,

    /// The certificates to trust, instead of the string's CaFile or the system's
    #[arg(long, global = true, value_name = "FILE", env = "TERCET_CA_FILE")]
    ca_file: Option<PathBuf>,

    /// How long to retry without progress before giving up
    #[arg(long, global = true, value_name = "DURATION", default_value = "60s")]
    #[arg(value_parser = humantime::parse_duration)]
    retry_deadline: Duration,
}

impl ConnectionArgs {
    /// The string that was given, or else the development cluster's.
    pub(crate) fn resolve(&self) -> Result<ConnectionString> {
        let found = self.find()?;
        Ok(ConnectionString { ca_file: self.ca_file.clone().or(found.ca_file), ..found })
    }

    fn find(&self) -> Result<ConnectionString> {
        if let Some(given) = &self.connection {
            return Ok(given.parse()?);
        }
        let text = match fs::read_to_string(DEV_CLUSTER_FILE) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => bail!(
                "no cluster to connect to; pass --connection, set TERCET_CONNECTION, \
                 or run `tercet dev` in this folder"
            ),
            text => text.map_err(anyhow::Error::from),
        };
        let connection = text.and_then(|text| from_cluster_file(&text));
        let connection = connection.with_context(|| format!("cannot read {DEV_CLUSTER_FILE}"))?;
        note(format_args!("using the development cluster in {DEV_CLUSTER_FILE}"));
        Ok(connection)
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        self.connect_to(&self.resolve()?).await
    }

    pub(crate) async fn connect_to(&self, connection: &ConnectionString) -> Result<Client> {
        let options = ClientOptions { retry_deadline: self.retry_deadline };
        Ok(Client::connect_with(connection, options).await?)
    }
}

/// Starts the program over with the value of `--connection` in its environment, which unlike its
/// arguments other users cannot read. If that fails, it goes on as it is.
pub(crate) fn hide_connection_argument() {
    let (mut args, mut kept, mut connection) = (env::args_os(), Vec::<OsString>::new(), None);
    while let Some(arg) = args.next() {
        match arg.to_str().and_then(|it| it.strip_prefix("--connection")) {
            _ if arg == "--" => kept.extend([arg].into_iter().chain(&mut args)),
            Some("") if args.len() > 0 => connection = args.next(),
            Some(joined) if joined.starts_with('=') => connection = Some(joined[1..].into()),
            _ => kept.push(arg),
        }
    }
    if let (Some(connection), Ok(program)) = (connection, env::current_exe()) {
        _ = Command::new(program).arg0(&kept[0]).args(&kept[1..]).env(VARIABLE, connection).exec();
    }
}

/// The file's string names one node, which may be the one that is down.
fn from_cluster_file(text: &str) -> Result<ConnectionString> {
    #[derive(Deserialize)]
    struct ClusterFile {
        connection_string: String,
        nodes: Vec<Node>,
    }
    #[derive(Deserialize)]
    struct Node {
        client: String,
    }

    let file: ClusterFile = serde_json::from_str(text)?;
    let endpoints = file.nodes.into_iter().map(|node| node.client).collect();
    Ok(ConnectionString { endpoints, ..file.connection_string.parse()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_node_of_the_development_cluster_is_an_endpoint() {
        let file = r#"{
            "connection_string": "Endpoint=sb://localhost:1;SharedAccessKeyName=n;SharedAccessKey=k",
            "nodes": [{"zone": "1", "client": "127.0.0.1:1"}, {"zone": "2", "client": "127.0.0.1:2"}]
        }"#;
        assert_eq!(from_cluster_file(file).unwrap().endpoints, ["127.0.0.1:1", "127.0.0.1:2"]);
    }
}
