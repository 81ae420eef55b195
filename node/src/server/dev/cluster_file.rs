//! How to reach the running cluster: `cluster.json` for programs, and a greeting for people.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use tercet_model::{AccessKey, ConnectionString, ROOT_KEY_NAME};

use super::folder::Folder;
use super::process::NodeProcess;

#[derive(Serialize)]
pub(super) struct ClusterFile {
    pub connection_string: String,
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
}

impl ClusterFile {
    pub(super) fn describe(processes: &[NodeProcess]) -> Self {
        let nodes: Vec<_> = processes.iter().map(NodeEntry::describe).collect();
        // One endpoint, on `localhost`: the form that Azure's SDKs take for an emulator.
        let connection = ConnectionString {
            endpoints: vec![nodes[0].client.replace("127.0.0.1:", "localhost:")],
            key: AccessKey::new(ROOT_KEY_NAME, &processes[0].config.cluster.key),
            plain_text: true,
        };
        let connection_string = connection.to_string();
        let endpoints = nodes.iter().map(|node| node.client.clone()).collect();
        Self {
            connection_string,
            nodes,
            full_connection: ConnectionString { endpoints, ..connection },
        }
    }

    pub(super) fn write(&self, folder: &Folder) -> Result<()> {
        folder.write_private(&folder.cluster_file(), &(serde_json::to_string_pretty(self)? + "\n"))
    }

    pub(super) fn greeting(&self, folder: &Folder) -> String {
        let nodes = self.nodes.iter().map(|NodeEntry { zone, client, pid, .. }| {
            format!("  zone {zone}  {client}  pid {pid}\n")
        });
        format!(
            "Tercet is ready. Its settings, data and logs are in {folder}.\n\n\
             {nodes}\n\
             To use it from any folder:\n\n  \
             export TERCET_CONNECTION='{connection}'\n\n\
             Ctrl-C stops it.\n",
            nodes = nodes.collect::<String>(),
            connection = self.full_connection,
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
        }
    }
}
