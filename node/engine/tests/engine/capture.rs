//! Windows, plans, and what waits for them.

use std::ops::Range;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tercet_engine::Command;
use tercet_engine::hubs::capture::{self, PlannedFile, Planner, Step};
use tercet_engine::hubs::{self, Chore};
use tercet_model::{
    Capture, CaptureWindow, HubId, MaxAge, MaxBytes, Offset, Result, Retention, Timestamp,
};

use crate::replica::{FOR_EVER, HUB, Replica, settings};

const SECOND: Duration = Duration::from_secs(1);
const WINDOW: CaptureWindow =
    CaptureWindow { interval: Duration::from_secs(10), size: 1000, write_empty: false };

impl Replica {
    fn capturing(window: CaptureWindow, retention: Retention) -> Self {
        let mut shard = Self::default();
        shard.set_capture(Some(window), retention);
        shard
    }

    fn set_capture(&mut self, window: Option<CaptureWindow>, retention: Retention) {
        let capture = window.map(|window| Capture { window, ..Capture::new("here") });
        self.fulfil(settings(retention, capture, None));
    }

    fn capture_step(&mut self, step: Step) -> Result<()> {
        self.apply(Command::Capture(HUB, 0, step)).map(drop)
    }

    fn draft(&self) -> Option<PlannedFile> {
        let id = u128::from(self.index).to_be_bytes();
        let mut planner = Planner::new(self, HUB, 0, self.now, id).unwrap()?;
        while planner.step(self).unwrap() {}
        planner.finish()
    }

    /// The file that a leader would write now.
    fn plan(&mut self) -> Option<PlannedFile> {
        Chore::Capture.due(self, self.now).next()?.unwrap();
        capture::planned(self, HUB, 0).unwrap().or_else(|| {
            let file = self.draft()?;
            self.capture_step(Step::Plan(Box::new(file.clone()))).unwrap();
            Some(file)
        })
    }

    pub(crate) fn write_files(&mut self) -> Vec<PlannedFile> {
        let write = || {
            let file = self.plan()?;
            self.capture_step(Step::Written(file.id)).unwrap();
            Some(file)
        };
        std::iter::from_fn(write).collect()
    }

    /// The second that names each file, and its offsets.
    fn files(&mut self) -> Vec<(u64, Range<Offset>)> {
        self.write_files().into_iter().map(|file| (file.time.0 / 1000, file.offsets)).collect()
    }
}

#[test]
fn a_window_ends_by_time_or_by_size_and_empty_ones_are_skipped() {
    let mut shard = Replica::capturing(WINDOW, FOR_EVER);
    shard.append(2, 10, None).unwrap();
    shard.wait(9 * SECOND);
    shard.append(1, 10, None).unwrap();
    assert_eq!(shard.files(), []);
    shard.wait(SECOND);
    assert_eq!(shard.files(), [(0, 0..3)]);

    shard.wait(35 * SECOND);
    assert_eq!(Chore::Capture.due(&shard, Timestamp(u64::MAX)).count(), 0);
    (0..5).for_each(|_| _ = shard.append(1, 600, None));
    assert_eq!(shard.files(), [(40, 3..5), (45, 5..7)]);
    shard.wait(10 * SECOND);
    assert_eq!(shard.files(), [(46, 7..8)]);
}

#[test]
fn empty_windows_get_files_on_request_and_one_for_a_whole_outage() {
    let mut shard = Replica::capturing(CaptureWindow { write_empty: true, ..WINDOW }, FOR_EVER);
    shard.wait(10 * SECOND);
    assert_eq!(shard.files(), [(0, 0..0)]);
    shard.wait(55 * SECOND);
    shard.append(1, 10, None).unwrap();
    shard.wait(20 * SECOND);
    assert_eq!(shard.files(), [(10, 0..0), (60, 0..1), (70, 1..1)]);
}

#[test]
fn files_grow_rather_than_let_their_names_run_away() {
    let mut shard = Replica::capturing(WINDOW, FOR_EVER);
    let mut files = Vec::new();
    for _ in 0..20 {
        (0..50).for_each(|_| _ = shard.append(1, 1000, None));
        shard.wait(SECOND);
        files.extend(shard.files());
    }
    assert_eq!(files[..2], [(0, 0..1), (1, 1..2)]);
    assert_eq!(files.last(), Some(&(80, 950..1000)));
}

#[test]
fn a_stuck_target_is_reported_and_holds_retention_back_until_it_works() {
    let retention =
        Retention { max_age: MaxAge::new(SECOND).unwrap(), max_bytes: MaxBytes::new(1).unwrap() };
    let mut shard = Replica::capturing(WINDOW, retention);
    (0..3).for_each(|_| _ = shard.append(1, 10, None));
    shard.wait(60 * SECOND);
    let file = shard.plan().unwrap();
    shard.capture_step(Step::Failed(file.id, "no bucket".into())).unwrap();
    assert_eq!(shard.plan(), None, "a failure is not retried at once");

    shard.wait(SECOND);
    let progress = hubs::partition_info(&shard, HUB, 0, shard.now).unwrap().capture.unwrap();
    assert_eq!((progress.lag.events, progress.lag.time), (3, 61 * SECOND));
    assert_eq!((progress.fault.as_deref(), shard.offsets()), (Some("no bucket"), 0..3));

    assert_eq!(shard.write_files(), [file]);
    assert_eq!((capture::next_fault(&shard, HubId(0)), shard.offsets()), (Ok(None), 3..3));
}

#[test]
fn a_deposed_leader_can_neither_plan_nor_confirm() {
    let mut shard = Replica::capturing(WINDOW, FOR_EVER);
    shard.append(1, 1000, None).unwrap();
    let mut late = shard.draft().unwrap();
    late.id = [9; 16];
    shard.plan().unwrap();
    for _ in 0..2 {
        assert!(shard.capture_step(Step::Plan(Box::new(late.clone()))).is_err());
        assert!(shard.capture_step(Step::Written(late.id)).is_err());
        shard.write_files();
    }
}

#[derive(Clone, Debug)]
enum Happening {
    Append(u32),
    Wait(u64),
    Write,
    /// The leader dies after it has planned a file.
    Plan,
    Abandon,
    Fail,
    /// Capture goes off and comes back with another interval.
    Restart(u32),
}

fn happening() -> impl Strategy<Value = Happening> {
    prop_oneof![
        8 => (1..700u32).prop_map(Happening::Append),
        4 => (1..8000u64).prop_map(Happening::Wait),
        2 => Just(Happening::Write),
        2 => Just(Happening::Plan),
        1 => Just(Happening::Abandon),
        1 => Just(Happening::Fail),
        1 => (1..12u32).prop_map(Happening::Restart),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_event_is_in_one_file_and_no_two_files_share_a_second(
        write_empty: bool, happenings in prop::collection::vec(happening(), 1..80),
    ) {
        let window = CaptureWindow { write_empty, ..WINDOW };
        let (mut shard, mut files) = (Replica::capturing(window, FOR_EVER), Vec::new());
        for happening in happenings {
            match happening {
                Happening::Append(len) => _ = shard.append(2, len, None).unwrap(),
                Happening::Wait(millis) => _ = shard.wait(Duration::from_millis(millis)),
                Happening::Write => {
                    files.extend(shard.write_files());
                    let is_waiting_to_retry = capture::planned(&shard, HUB, 0).unwrap().is_some();
                    prop_assert!(is_waiting_to_retry || shard.draft().is_none(), "a file is ready and not due");
                }
                Happening::Plan => _ = shard.plan(),
                Happening::Abandon => if let Some(file) = shard.plan() {
                    shard.capture_step(Step::Abandon(file.id)).unwrap();
                },
                Happening::Fail => if let Some(file) = shard.plan() {
                    shard.capture_step(Step::Failed(file.id, String::new())).unwrap();
                },
                Happening::Restart(seconds) => {
                    shard.set_capture(None, FOR_EVER);
                    shard.append(2, 10, None).unwrap();
                    shard.set_capture(Some(CaptureWindow { interval: seconds * SECOND, ..window }), FOR_EVER);
                }
            }
        }
        shard.wait(20 * SECOND);
        files.extend(shard.write_files());

        prop_assert!(files.iter().flat_map(|file| file.offsets.clone()).eq(shard.offsets()));
        prop_assert!(files.is_sorted_by(|a, b| a.time.0 / 1000 < b.time.0 / 1000));
        for file in files {
            prop_assert_eq!(file.events, file.offsets.end - file.offsets.start);
            prop_assert!(write_empty || file.events > 0);
        }
    }
}
