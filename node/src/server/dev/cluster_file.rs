//! How to reach the running cluster: `cluster.json` for programs, and a greeting for people.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use tercet_model::{AccessKey, ConnectionString, ROOT_KEY_NAME, storage_connection_string};

use super::folder::Folder;
use super::process::NodeProcess;
use crate::private_file::write_private;
use crate::server::authority::Authority;

#[derive(Serialize)]
pub(super) struct ClusterFile {
    pub connection_string: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    storage_connection_string: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    console_link: Option<String>,
    ca_file: PathBuf,
    pub nodes: Vec<NodeEntry>,
    /// Names every node, so that it still connects when the first is down.
    #[serde(skip)]
    full_connection: ConnectionString,
}

#[derive(Serialize)]
pub(super) struct NodeEntry {
    zone: String,
    pid: u32,
    data_dir: PathBuf,
    command: Vec<String>,
    pub client: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    console: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blob: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kafka: Option<String>,
}

impl ClusterFile {
    pub(super) fn describe(folder: &Folder, processes: &[NodeProcess]) -> Result<Self> {
        let nodes: Vec<_> = processes.iter().map(NodeEntry::describe).collect();
        // One endpoint, on `localhost`: the form that Azure's SDKs take for an emulator.
        let (config, endpoint) =
            (&processes[0].config, nodes[0].client.replace("127.0.0.1:", "localhost:"));
        let key = AccessKey::new(ROOT_KEY_NAME, config.cluster.keys()?[0].expose());
        let (plain_text, ca_file) =
            (config.peer_tls.is_none(), folder.path().join(Authority::CERTIFICATE));
        let services = [nodes[0].blob.as_deref(), nodes[0].queue.as_deref()];
        let storage_connection_string = (services != [None, None])
            .then(|| storage_connection_string(services, key.secret().expose(), plain_text));
        let link = |address| tercet_console::sign_in_link(address, &key);
        let console_link = nodes[0].console.as_deref().map(link);
        let connection = ConnectionString {
            plain_text,
            ca_file: (!plain_text).then(|| ca_file.clone()),
            ..ConnectionString::new(vec![endpoint], key)
        };
        let connection_string = connection.to_string();
        let endpoints = nodes.iter().map(|node| node.client.clone()).collect();
        let full_connection = ConnectionString { endpoints, ..connection };
        Ok(Self {
            connection_string,
            storage_connection_string,
            console_link,
            ca_file,
            nodes,
            full_connection,
        })
    }

    pub(super) fn write(&self, folder: &Folder) -> Result<()> {
        write_private(&folder.cluster_file(), &(serde_json::to_string_pretty(self)? + "\n"))
    }

    pub(super) fn greeting(&self, folder: &Folder) -> String {
        let nodes = self.nodes.iter().map(|NodeEntry { zone, client, pid, .. }| {
            format!("  zone {zone}  {client}  pid {pid}\n")
        });
        let console = self.console_link.iter().map(|it| format!("Its console is at\n\n  {it}\n\n"));
        format!(
            "Tercet is ready. Its settings, data and logs are in {folder}.\n\n\
             {nodes}\n\
             {console}\
             To use it from any folder:\n\n  \
             export TERCET_CONNECTION={connection}\n\n\
             Azure's SDKs take one endpoint:\n\n  \
             {for_azure}\n\n\
             Ctrl-C stops it.\n",
            nodes = nodes.collect::<String>(),
            for_azure = self.connection_string,
            console = console.collect::<String>(),
            connection = shell_words::quote(&self.full_connection.to_string()),
        )
    }
}

impl NodeEntry {
    fn describe(process: &NodeProcess) -> Self {
        let node = process.config.this_node().expect("checked when it was loaded");
        Self {
            zone: node.zone.clone(),
            pid: process.pid,
            data_dir: process.config.data_dir.clone(),
            command: process.command.clone(),
            client: node.client.clone(),
            console: node.console.clone(),
            blob: node.blob.clone(),
            queue: node.queue.clone(),
            kafka: node.kafka.clone(),
        }
    }
}
