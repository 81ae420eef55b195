//! Writing a history from many tasks.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tercet_client::Error;
use tokio::time::Instant;

use super::{ActorId, Bounds, Fact, Flow, History, Operation, OperationId, Outcome};
use crate::layout::Place;

pub(crate) struct Recorder(Mutex<State>);

struct State {
    history: History,
    began: Instant,
    latest: Duration,
    /// When each flow last moved.
    flows: BTreeMap<Flow, Duration>,
    /// No more than the messages that are yet to be settled.
    backlogs: BTreeMap<Place, u32>,
}

impl State {
    /// Always later than before, so that order is kept where simulated time stands still.
    fn now(&mut self) -> Duration {
        self.latest = self.began.elapsed().max(self.latest + Duration::from_nanos(1));
        self.latest
    }

    fn operation(&mut self, id: OperationId) -> &mut Operation {
        &mut self.history.operations[id.0 as usize]
    }

    fn tally(&mut self, id: OperationId) {
        let Self { history, flows, backlogs, .. } = self;
        let operation = &history[id];
        for fact in &operation.facts {
            if operation.is_acknowledged() {
                flows.extend(Flow::of(fact).map(|flow| (flow, operation.end)));
            }
            match *fact {
                Fact::Put { place, .. } if operation.is_acknowledged() => {
                    *backlogs.entry(place).or_default() += 1;
                }
                Fact::Use { grant, effect }
                    if effect.is_final() && operation.refusal().is_none() =>
                {
                    if let [Fact::Saw { place, .. }, ..] = history[grant].facts[..] {
                        backlogs.entry(place).and_modify(|count| *count = count.saturating_sub(1));
                    }
                }
                _ => {}
            }
        }
    }
}

impl Recorder {
    pub(crate) fn new(bounds: Bounds) -> Self {
        let (history, began) = (History { bounds, operations: Vec::new() }, Instant::now());
        let flows = Flow::all().map(|flow| (flow, Duration::ZERO)).collect();
        Self(Mutex::new(State {
            history,
            began,
            latest: Duration::ZERO,
            flows,
            backlogs: BTreeMap::new(),
        }))
    }

    pub(crate) fn now(&self) -> Duration {
        self.0.lock().now()
    }

    /// Adds an operation, whose outcome is unknown until it [ends](Self::end).
    pub(crate) fn begin(&self, actor: ActorId, start: Duration) -> OperationId {
        let operations = &mut self.0.lock().history.operations;
        let (end, outcome) = (Duration::MAX, Outcome::Unknown(None));
        operations.push(Operation { actor, start, end, outcome, facts: Vec::new() });
        OperationId(operations.len() as u32 - 1)
    }

    pub(crate) fn add(&self, id: OperationId, facts: impl IntoIterator<Item = Fact>) {
        let mut facts = Vec::from_iter(facts);
        let mut state = self.0.lock();
        let known = &mut state.operation(id).facts;
        known.reserve_exact(facts.len());
        known.append(&mut facts);
    }

    pub(crate) fn end(&self, id: OperationId, failure: Option<&Error>) {
        let mut state = self.0.lock();
        let end = state.now();
        let operation = state.operation(id);
        (operation.end, operation.outcome) = (end, failure.into());
        state.tally(id);
    }

    /// Forgets what an operation has found.
    pub(crate) fn retract(&self, id: OperationId) {
        self.0.lock().operation(id).facts = Vec::new();
    }

    pub(crate) fn has_every_flow_moved_since(&self, time: Duration) -> bool {
        self.0.lock().flows.values().all(|&moved| moved > time)
    }

    pub(crate) fn backlog(&self, place: Place) -> u32 {
        self.0.lock().backlogs.get(&place).copied().unwrap_or(0)
    }

    pub(crate) fn with_history<T>(&self, use_it: impl FnOnce(&History) -> T) -> T {
        use_it(&self.0.lock().history)
    }
}
