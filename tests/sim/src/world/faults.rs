//! Makes faults happen, and undoes them.

use std::time::Duration;

use itertools::Itertools;
use rand::rngs::SmallRng;
use tercet_model::NodeId;
use tercet_store::BLOCK;

use super::World;
use super::node::Node;
use crate::fault::Fault;
use crate::report;

/// How long a loss of power waits for a write to interrupt.
const WAIT_FOR_WRITE: Duration = Duration::from_millis(100);

impl World {
    pub(crate) fn faults(&self) -> &[Fault] {
        &self.faults
    }

    pub(crate) fn inflict(&mut self, fault: Fault) {
        tracing::info!(?fault, "inflicting");
        report::count("faults", fault.into(), 1);
        match fault {
            Fault::Killed(node) => self.node(node).kill(),
            Fault::Stopped(node) => self.node(node).ask_to_stop(),
            Fault::Wiped(node) => self.node(node).wipe(),
            Fault::PowerLoss(_) | Fault::Blackout => self.cut_power(fault),
            Fault::FailedSync(node) => self.node(node).machine.disk.fail_next_sync(),
            Fault::FullDisk(node, percent) => {
                let left = self.settings.reserve() * percent / 100;
                self.node(node).machine.disk.leave_free(Some(left));
            }
            Fault::Rot(node) => self.rot(node),
            Fault::Resets(host) => {
                self.network.reset(|from, to| [from, to].contains(&host) && rand::random());
            }
            _ => {}
        }
        self.faults.push(fault);
        self.follow_faults();
    }

    pub(crate) fn heal(&mut self, fault: Fault) {
        tracing::info!(?fault, "healing");
        self.faults.retain(|&other| other != fault);
        match fault {
            Fault::Stopped(node) => self.node(node).kill(),
            Fault::FullDisk(node, _) => self.node(node).machine.disk.leave_free(None),
            _ => {}
        }
        self.follow_faults();
    }

    /// Makes every disk report syncs that it has not done. No product survives that.
    pub(crate) fn skip_syncs(&mut self) {
        self.nodes.values().for_each(|node| node.machine.disk.ignore_syncs());
    }

    /// Brings what lasts into line with the list of faults, which may overlap.
    pub(super) fn follow_faults(&mut self) {
        let known = self.nodes();
        let Self { settings, network, nodes, faults, .. } = self;
        network.set_faults(faults);
        for (&id, node) in nodes {
            let jumps = faults.iter().filter_map(|fault| match *fault {
                Fault::ClockJump(node, seconds) if node == id => Some(seconds * 1000),
                _ => None,
            });
            node.machine.clock_error_millis.send_replace(jumps.sum());
            node.machine.is_disk_stalled.send_replace(faults.contains(&Fault::StalledDisk(id)));
            if !node.is_up() && !faults.iter().any(|fault| fault.keeps_down(id)) {
                node.start(&known, settings, network);
            }
        }
    }

    fn cut_power(&mut self, fault: Fault) {
        let hit = self.nodes().into_iter().filter(|&id| fault.cuts_power_of(id)).collect_vec();
        let disks = hit.iter().map(|id| self.nodes[id].machine.disk.clone()).collect_vec();
        disks.iter().for_each(|disk| disk.fail_after(rand::random_range(0..6)));
        self.wait_until(WAIT_FOR_WRITE, |_| disks.iter().all(|disk| disk.has_failed()));
        for (id, disk) in hit.into_iter().zip(disks) {
            self.node(id).kill();
            let is_torn = disk.power_on(&mut rand::make_rng::<SmallRng>());
            report::count("faults", "a torn write", is_torn.into());
        }
    }

    fn rot(&mut self, node: NodeId) {
        let disk = &self.node(node).machine.disk;
        let paths = disk.paths();
        let Some(path) = paths.get(rand::random_range(0..paths.len().max(1))) else { return };
        disk.tamper(path, |bytes| {
            // Most of a file is padding, where rot does nothing.
            let written = bytes.iter().positions(|&byte| byte != 0).collect_vec();
            if let Some(&at) = written.get(rand::random_range(0..written.len().max(1))) {
                tracing::info!(?path, block = at / BLOCK, byte = at % BLOCK, "flipping a bit");
                bytes[at] ^= 1 << rand::random_range(0..8);
            }
        });
    }

    fn node(&mut self, id: NodeId) -> &mut Node {
        self.nodes.get_mut(&id).expect("faults name nodes that exist")
    }
}
