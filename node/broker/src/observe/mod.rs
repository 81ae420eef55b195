//! What a node tells those who watch it: counts of what it has done, what it holds, and traces.

mod activity;
mod meters;
mod survey;
mod traces;

use tercet_engine::Encoding;
use tokio::time::Instant;

pub use self::activity::{Activity, NodeActivity};
pub use self::meters::{Flow, Meters, Traffic};
pub use self::survey::{GroupFigures, HubFigures, Survey};
use crate::Broker;

/// Events or messages that have come in or are going out.
pub(crate) struct Passage<'a> {
    pub flow: Flow,
    pub entity: &'a str,
    pub count: u64,
    pub encoding: Encoding,
    pub bytes: &'a bytes::Bytes,
    pub began: Instant,
}

impl Broker {
    pub(crate) fn observe(&self, passage: &Passage<'_>) {
        self.meters.count_traffic(passage);
        self.activity.lock().count(passage);
        if self.options.traces {
            traces::continue_those_in(passage);
        }
    }
}
