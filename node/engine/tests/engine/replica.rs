//! The engine over rows in memory, with a clock that tests move.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use tercet_engine::groups::{self, Action, GroupKey};
use tercet_engine::{
    Append, Command, Encoding, Intent, Reply, Rows, Stamp, Table, TableMut, TimerWatch, decode,
    encode, hubs,
};
use tercet_model::{
    Capture, Compaction, GroupId, HubId, MaxAge, MaxBytes, Offset, ProducerSequence, Receipt,
    Result, Retention, Timestamp,
};

pub(crate) const HUB: HubId = HubId(7);
pub(crate) const GROUP: GroupKey = GroupKey { hub: HUB, group: GroupId(1) };
pub(crate) const FOR_EVER: Retention =
    Retention { max_age: MaxAge::UNLIMITED, max_bytes: MaxBytes::UNLIMITED };

/// The intent that gives a shard partition 0 of [`HUB`].
pub(crate) fn settings(
    retention: Retention,
    capture: Option<Capture>,
    compaction: Option<Compaction>,
) -> Intent {
    let capture = capture.map(|capture| ("orders".parse().unwrap(), capture));
    Intent::ConfigureHub {
        hub: HUB,
        partitions: vec![0],
        retention,
        partition_count: 1,
        capture,
        compaction,
    }
}

#[derive(Default)]
pub(crate) struct Replica {
    pub rows: BTreeMap<Vec<u8>, Vec<u8>>,
    pub payloads: BTreeSet<u64>,
    pub now: Timestamp,
    pub index: u64,
    pub term: u64,
    /// Records what is applied, if it is present.
    pub log: Option<Vec<(Stamp, Command)>>,
}

impl Table for Replica {
    fn get(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        Ok(self.rows.get(key).map(Cow::from))
    }

    fn scan(&self, keys: Range<Vec<u8>>) -> Rows<'_> {
        Box::new(self.rows.range(keys).map(|(key, value)| Ok((key.clone(), value.clone()))))
    }
}

impl TableMut for Replica {
    fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.rows.insert(key, value);
    }

    fn insert(&mut self, key: Vec<u8>, value: Vec<u8>) {
        assert_eq!(self.rows.insert(key.clone(), value), None, "the row {key:?} was not absent");
    }

    fn delete(&mut self, key: Vec<u8>) {
        self.rows.remove(&key);
    }

    fn keep_payload(&mut self, index: u64) {
        assert_eq!(index, self.index, "only the entry being applied has its payload at hand");
        self.payloads.insert(index);
    }

    fn release_payload(&mut self, index: u64) {
        assert!(self.payloads.remove(&index), "payload {index} was not kept");
    }
}

impl Replica {
    /// A shard that holds partition 0 of [`HUB`].
    pub(crate) fn with_partition(retention: Retention) -> Self {
        let mut replica = Self::default();
        replica.configure(retention);
        replica
    }

    /// Applies a command in its stored form, and checks that a refusal changes only the clock.
    pub(crate) fn apply(&mut self, command: Command) -> Result<Reply> {
        self.index += 1;
        let stamp = Stamp {
            index: self.index,
            term: self.term,
            now: self.now,
            version: tercet_engine::VERSION,
        };
        self.log.iter_mut().for_each(|log| log.push((stamp, command.clone())));
        let state = |replica: &Self| {
            (
                replica.rows.range(vec![1]..).map(encode_row).collect::<Vec<_>>(),
                replica.payloads.clone(),
            )
        };
        let before = (self.rows.len() < 500).then(|| state(self));
        let outcome =
            tercet_engine::apply(self, stamp, decode(&encode(&command))?, &mut Vec::new());
        if let (Err(_), Some(before)) = (&outcome, before) {
            assert_eq!(state(self), before, "{command:?} was refused but changed the rows");
        }
        decode(&encode(&outcome))?
    }

    /// A replica that has only what a snapshot carries.
    pub(crate) fn snapshot(&self) -> Self {
        Self { rows: self.rows.clone(), payloads: self.payloads.clone(), ..Self::default() }
    }

    /// Applies an entry of another replica's log.
    pub(crate) fn replay(&mut self, stamp: Stamp, command: Command) {
        self.index = stamp.index;
        _ = tercet_engine::apply(self, stamp, command, &mut Vec::new());
    }

    pub(crate) fn fulfil(&mut self, intent: Intent) {
        self.apply(Command::Fulfil { sequence: self.index + 1, intent }).unwrap();
    }

    pub(crate) fn configure(&mut self, retention: Retention) {
        self.fulfil(settings(retention, None, None));
    }

    /// Acts on [`GROUP`], in a hub of `partition_count`.
    pub(crate) fn act(&mut self, partition_count: u32, action: Action) -> Result<()> {
        self.apply(Command::Group(groups::Command { group: GROUP, partition_count, action }))
            .map(drop)
    }

    pub(crate) fn append(
        &mut self,
        event_count: u32,
        len: u32,
        producer: Option<ProducerSequence>,
    ) -> Result<Receipt> {
        let append = Append {
            hub: HUB,
            partition: 0,
            encoding: Encoding::Native,
            event_count,
            len,
            producer,
            chosen_among: None,
            kafka: None,
            checksum: None,
        };
        match self.apply(Command::Append(append))? {
            Reply::Appended(receipt) => Ok(receipt),
            other => panic!("{other:?}"),
        }
    }

    /// Lets time pass, ticks as a leader would, and returns how many ticks that took.
    pub(crate) fn wait(&mut self, time: Duration) -> usize {
        self.now = self.now + time;
        let mut ticks = 0;
        while self.has_timer_within(Duration::ZERO) {
            self.apply(Command::Tick).unwrap();
            ticks += 1;
        }
        ticks
    }

    pub(crate) fn has_timer_within(&self, time: Duration) -> bool {
        let horizon = time + Duration::from_millis(1);
        TimerWatch::default().time_to_next(self, self.now, horizon).unwrap() < horizon
    }

    pub(crate) fn offsets(&self) -> Range<Offset> {
        hubs::offsets(self, HUB, 0).unwrap()
    }
}

fn encode_row((key, value): (&Vec<u8>, &Vec<u8>)) -> Vec<u8> {
    [&key[..], value].concat()
}
