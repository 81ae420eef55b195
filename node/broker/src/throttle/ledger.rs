//! This node's view of every limit, and what it has yet to tell the others.

use std::collections::HashMap;
use std::time::Duration;

use minicbor::{Decode, Encode};
use tercet_model::HubId;
use tokio::time::Instant;

use super::allowance::Allowance;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub(super) enum Direction {
    #[n(0)]
    In,
    #[n(1)]
    Out,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Encode, Decode)]
pub(super) struct Limit {
    /// `None` is the cluster.
    #[n(0)]
    pub owner: Option<HubId>,
    #[n(1)]
    pub direction: Direction,
    /// With other units it is another limit, so a change forgives all debts.
    #[n(2)]
    pub units: u32,
}

/// What each hub has drawn on each limit.
pub(super) type Usage = HashMap<(Limit, HubId), Duration>;

#[derive(Default)]
pub(super) struct Ledger {
    allowances: HashMap<Limit, Allowance>,
    untold: Usage,
}

impl Ledger {
    pub(super) fn wait(&mut self, limit: Limit, hub: HubId) -> Duration {
        self.allowance(limit).wait(hub)
    }

    /// `cost` is the time that one unit would take.
    pub(super) fn draw(&mut self, limit: Limit, hub: HubId, cost: Duration) {
        self.allowance(limit).draw(hub, cost / limit.units);
        *self.untold.entry((limit, hub)).or_default() += cost / limit.units;
    }

    pub(super) fn hear(&mut self, usage: Usage) {
        usage
            .into_iter()
            .for_each(|((limit, hub), amount)| self.allowance(limit).draw(hub, amount));
    }

    /// What has been drawn here since the last call.
    pub(super) fn take_untold(&mut self) -> Usage {
        let now = Instant::now();
        self.allowances.retain(|_, allowance| {
            allowance.advance(now);
            !allowance.is_as_new()
        });
        std::mem::take(&mut self.untold)
    }

    fn allowance(&mut self, limit: Limit) -> &mut Allowance {
        let now = Instant::now();
        let allowance = self.allowances.entry(limit).or_insert_with(|| Allowance::new(now));
        allowance.advance(now);
        allowance
    }
}
