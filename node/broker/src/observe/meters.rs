//! Counts of what this node has done since it started.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use tercet_model::Error;
use tokio::time::Instant;

use super::Passage;

/// The traffic of further entities is counted together.
const MAX_NAMED_ENTITIES: usize = 1000;
/// So that deleted entities make room for new ones.
const FORGET_AFTER: Duration = Duration::from_hours(1);
pub(super) const LATENCY_BUCKETS: [f64; 14] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Meters {
    /// Of the operations that succeeded.
    pub latencies: Family<Labels<1>, Histogram>,
    pub failures: Family<Labels<2>, Counter>,
    traffic: Mutex<HashMap<String, (Traffic, Instant)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    In,
    Out,
}

/// Each figure by [`Flow`].
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub messages: [u64; 2],
    pub bytes: [u64; 2],
}

impl Default for Meters {
    fn default() -> Self {
        let latencies = Family::<_, _>::new_with_constructor(|| Histogram::new(LATENCY_BUCKETS));
        Self { latencies, failures: Family::default(), traffic: Mutex::default() }
    }
}

impl Meters {
    /// Stands for all that have no label of their own. No entity can be named so.
    pub const OTHERS: &str = "(others)";

    /// By entity.
    pub fn traffic(&self) -> Vec<(String, Traffic)> {
        let mut traffic = self.traffic.lock();
        traffic.retain(|name, (_, used)| used.elapsed() < FORGET_AFTER || name == Self::OTHERS);
        traffic.iter().map(|(name, (traffic, _))| (name.clone(), *traffic)).collect()
    }

    pub(crate) fn time(&self, operation: &'static str, taken: Duration) {
        self.latencies.get_or_create(&[("operation", operation)]).observe(taken.as_secs_f64());
    }

    pub(crate) fn count_failure(&self, operation: &'static str, error: &Error) {
        self.failures
            .get_or_create(&[("operation", operation), ("kind", error.kind().into())])
            .inc();
    }

    pub(super) fn count_traffic(
        &self,
        &Passage { flow, entity, count, bytes, began, .. }: &Passage<'_>,
    ) {
        let mut all = self.traffic.lock();
        let has_room = all.len() < MAX_NAMED_ENTITIES;
        let (traffic, used) = match all.get_mut(entity) {
            Some(known) => known,
            None => {
                let name = if has_room { entity } else { Self::OTHERS };
                all.entry(name.to_owned()).or_insert((Traffic::default(), began))
            }
        };
        traffic.messages[flow as usize] += count;
        traffic.bytes[flow as usize] += bytes.len() as u64;
        *used = began;
    }
}

#[cfg(test)]
mod tests {
    use tercet_engine::Encoding;

    use super::*;

    #[test]
    fn the_traffic_of_entities_beyond_the_limit_is_counted_together() {
        let (meters, bytes) = (Meters::default(), &bytes::Bytes::new());
        for number in (0..MAX_NAMED_ENTITIES + 5).chain([0]) {
            let (entity, encoding, began) = (&number.to_string(), Encoding::Native, Instant::now());
            meters.count_traffic(&Passage {
                flow: Flow::In,
                entity,
                count: 1,
                encoding,
                bytes,
                began,
            });
        }
        let traffic: HashMap<_, _> = meters.traffic().into_iter().collect();
        assert_eq!(traffic.len(), MAX_NAMED_ENTITIES + 1);
        assert_eq!([traffic["0"].messages, traffic[Meters::OTHERS].messages], [[2, 0], [5, 0]]);
    }
}
