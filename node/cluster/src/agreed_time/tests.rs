use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;

use super::*;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const BEGINNING: i64 = 20_000 * DAY;

/// In seconds.
struct TestClock {
    truth: Arc<AtomicI64>,
    error: AtomicI64,
    frozen_for: AtomicI64,
}

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        Timestamp((self.truth.load(Relaxed) + self.error.load(Relaxed)) as u64 * 1000)
    }

    /// Stands in for Tokio's clock, which is paused.
    fn time_asleep(&self) -> Duration {
        let seconds = self.truth.load(Relaxed) - BEGINNING - self.frozen_for.load(Relaxed);
        Duration::from_secs(seconds as u64)
    }
}

/// The nodes that are up, of a cluster that stopped a minute ago.
struct Nodes {
    size: usize,
    truth: Arc<AtomicI64>,
    up: Vec<(Arc<TestClock>, AgreedTime)>,
}

impl Nodes {
    fn start(size: usize, errors: &[i64]) -> Self {
        let mut nodes = Self { size, truth: Arc::new(BEGINNING.into()), up: Vec::new() };
        errors.iter().for_each(|&error| nodes.start_another(error));
        nodes.run(1);
        nodes
    }

    fn start_another(&mut self, error: i64) {
        let (truth, frozen_for) = (Arc::clone(&self.truth), 0.into());
        let clock = Arc::new(TestClock { truth, error: error.into(), frozen_for });
        let time = AgreedTime::new(clock.clone());
        time.has_passed(Timestamp((BEGINNING - 60) as u64 * 1000));
        self.up.push((clock, time));
    }

    fn jump(&self, node: usize, error: i64) {
        self.up[node].0.error.store(error, Relaxed);
    }

    fn run(&self, seconds: i64) {
        for _ in 0..seconds {
            self.truth.fetch_add(1, Relaxed);
            for [asker, other] in
                (0..self.up.len()).array_combinations().flat_map(|[a, b]| [[a, b], [b, a]])
            {
                let reading = self.up[other].1.reading();
                self.up[asker].1.hear(NodeId(other as u32), Some(reading), Instant::now());
            }
            self.up.iter().for_each(|(_, time)| time.review(self.size == 1));
        }
    }

    /// By how many seconds the nodes are ahead of the truth.
    fn errors(&self, read: impl Fn(&AgreedTime) -> Timestamp) -> Vec<i64> {
        let error = |time| read(time).0.cast_signed() / 1000 - self.truth.load(Relaxed);
        self.up.iter().map(|(_, time)| error(time)).dedup().collect()
    }

    #[track_caller]
    fn assert_right(&self) {
        assert_eq!(self.errors(AgreedTime::now), [0]);
        assert_eq!(self.errors(|time| time.for_tokens().unwrap()), [0]);
    }
}

#[tokio::test(start_paused = true)]
async fn one_clock_that_jumps_or_starts_wrong_changes_nothing() {
    for (up, error) in [2, 3].into_iter().cartesian_product([DAY, -DAY]) {
        let mut nodes = Nodes::start(3, &vec![0; up]);
        nodes.jump(up - 1, error);
        nodes.assert_right();
        nodes.run(2 * HOUR);
        nodes.assert_right();

        nodes.up.pop();
        nodes.start_another(error);
        assert_eq!(nodes.up[up - 1].1.for_tokens(), None);
        nodes.run(1);
        nodes.assert_right();

        Nodes::start(3, &[error, 0, 0][..up]).assert_right();
    }
}

#[tokio::test(start_paused = true)]
async fn a_jump_of_every_clock_is_ignored_for_an_hour_and_then_followed_slowly() {
    for (size, sign) in [1, 3].into_iter().cartesian_product([1, -1]) {
        let mut nodes = Nodes::start(size, &vec![0; size]);
        (0..size).for_each(|node| nodes.jump(node, sign * DAY));
        if size > 1 {
            nodes.up.pop();
            nodes.start_another(sign * DAY);
        }
        nodes.run(HOUR);
        assert_eq!(nodes.errors(AgreedTime::now), [0]);
        assert_eq!(nodes.errors(|time| time.for_tokens().unwrap()), [0.min(sign * DAY)]);
        nodes.run(1000);
        let errors = nodes.errors(AgreedTime::now);
        assert!(errors.iter().all(|error| (9..=10).contains(&(sign * error))), "{errors:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_node_starts_from_its_clock_unless_that_is_before_its_data() {
    assert_eq!(Nodes::start(1, &[DAY]).errors(AgreedTime::now), [DAY]);
    assert_eq!(Nodes::start(1, &[-DAY]).errors(AgreedTime::now), [-60]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_frozen_rejoins_the_others_time() {
    let nodes = Nodes::start(3, &[0; 3]);
    nodes.run(100);
    nodes.up[0].0.frozen_for.store(90, Relaxed);
    nodes.run(1);
    nodes.assert_right();
}

#[tokio::test(start_paused = true)]
async fn a_late_answer_is_not_heard() {
    let (nodes, asked) = (Nodes::start(3, &[0]), Instant::now());
    tokio::time::sleep(2 * MAX_ROUND_TRIP).await;
    nodes.up[0].1.hear(NodeId(9), Some(Reading { wall: 0, agreed: Some(0) }), asked);
    assert_eq!(nodes.errors(AgreedTime::now), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_clock_gains_no_credit_when_the_only_other_node_falls_silent() {
    let mut nodes = Nodes::start(3, &[DAY, 0]);
    nodes.up.pop();
    nodes.run(60);
    assert_eq!(nodes.errors(AgreedTime::now), [0]);
}
