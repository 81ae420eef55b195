//! Direct readers, and owner levels.

use tercet_engine::groups::{self, Action, READER_TIMEOUT, ReaderStream};
use tercet_model::{ErrorKind, PartitionId};

use crate::members::checkpoint;
use crate::replica::{FOR_EVER, GROUP, Replica};

fn stream(reader: u64) -> ReaderStream {
    ReaderStream { reader, stream: 0 }
}

pub(crate) fn attach(reader: u64, partitions: &[PartitionId], owner_level: Option<i64>) -> Action {
    Action::Attach { stream: stream(reader), partitions: partitions.into(), owner_level }
}

impl Replica {
    fn refuses(&mut self, action: Action) -> ErrorKind {
        self.act(2, action).unwrap_err().kind()
    }

    fn readers(&self) -> [Vec<u64>; 2] {
        [0, 1].map(|partition| groups::seats(self, GROUP, partition).unwrap().readers)
    }
}

#[test]
fn a_sixth_reader_is_refused_but_one_that_resumes_takes_its_own_place() {
    let mut shard = Replica::with_partition(FOR_EVER);
    (1..=5).for_each(|reader| shard.act(2, attach(reader, &[1], None)).unwrap());
    assert_eq!(shard.refuses(attach(6, &[0, 1], None)), ErrorKind::LimitReached);

    let resumed = ReaderStream { reader: 1, stream: 1 };
    shard
        .act(2, Action::Attach { stream: resumed, partitions: vec![1], owner_level: None })
        .unwrap();
    assert_eq!(shard.refuses(Action::Detach(stream(1))), ErrorKind::Unavailable);
    shard.act(2, Action::Detach(stream(2))).unwrap();
    shard.act(2, attach(6, &[0, 1], None)).unwrap();
    assert_eq!(shard.readers(), [vec![6], vec![3, 4, 5, 1, 6]]);
}

#[test]
fn an_owner_level_evicts_its_equals_and_all_below_and_they_stay_out() {
    let mut shard = Replica::with_partition(FOR_EVER);
    shard.act(2, attach(1, &[0, 1], None)).unwrap();
    shard.act(2, attach(2, &[0], Some(0))).unwrap();
    assert_eq!(shard.readers(), [vec![2], vec![]]);
    assert_eq!(shard.refuses(Action::Renew(stream(1))), ErrorKind::NotOwner);
    for level in [None, Some(-1)] {
        assert_eq!(shard.refuses(attach(3, &[0], level)), ErrorKind::NotOwner);
    }

    shard.act(2, attach(4, &[0], Some(0))).unwrap();
    assert_eq!(shard.refuses(attach(2, &[0], Some(0))), ErrorKind::NotOwner);
    shard.act(2, Action::Detach(stream(4))).unwrap();
    shard.act(2, attach(5, &[0], None)).unwrap();
}

#[test]
fn the_seats_of_a_dead_node_expire_and_leave_only_the_epoch() {
    let mut shard = Replica::with_partition(FOR_EVER);
    let rows = shard.rows.len();
    shard.act(2, attach(1, &[0], Some(3))).unwrap();
    shard.act(2, attach(2, &[1], None)).unwrap();
    shard.wait(READER_TIMEOUT / 2);
    shard.act(2, Action::Renew(stream(2))).unwrap();
    shard.wait(READER_TIMEOUT / 2);
    assert_eq!(shard.readers(), [vec![], vec![2]]);

    shard.wait(READER_TIMEOUT / 2);
    assert_eq!(shard.rows.len(), rows + 2, "only that and the timers' start are new");
}

#[test]
fn an_evicted_reader_never_checkpoints_again_but_one_that_resumes_does() {
    let mut shard = Replica::with_partition(FOR_EVER);
    let mut seat = |reader, level| {
        shard.act(2, attach(reader, &[0], level)).unwrap();
        groups::reader_epoch(&shard, GROUP, 0).ok()
    };
    let [plain, low, high] = [seat(1, None), seat(2, Some(1)), seat(3, Some(2))];
    assert_eq!(seat(3, Some(2)), high);
    shard.act(2, checkpoint(0, 9, high)).unwrap();
    for epoch in [plain, low, None] {
        assert_eq!(shard.refuses(checkpoint(0, 1, epoch)), ErrorKind::NotOwner);
    }

    shard.act(2, Action::Detach(stream(3))).unwrap();
    shard.wait(2 * READER_TIMEOUT);
    for epoch in [plain, low] {
        assert_eq!(shard.refuses(checkpoint(0, 1, epoch)), ErrorKind::NotOwner);
    }
    assert_eq!(groups::checkpoint(&shard, GROUP, 0), Ok(Some(9)));
    for (partition, epoch) in [(0, high), (0, None), (1, plain)] {
        shard.act(2, checkpoint(partition, 10, epoch)).unwrap();
    }
}

#[test]
fn a_reader_cannot_undo_a_reset() {
    let mut shard = Replica::with_partition(FOR_EVER);
    for level in [None, Some(1)] {
        shard.act(2, attach(1, &[0, 1], level)).unwrap();
        let [reset, other] = [0, 1].map(|id| groups::reader_epoch(&shard, GROUP, id).ok());
        shard.act(2, Action::Reset(vec![(0, 3)])).unwrap();
        assert_eq!(shard.refuses(checkpoint(0, 9, reset)), ErrorKind::NotOwner);
        shard.act(2, checkpoint(1, 9, other)).unwrap();
        assert_eq!(groups::checkpoint(&shard, GROUP, 0), Ok(Some(3)));
    }
}
