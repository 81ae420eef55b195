//! A store on a test disk, driven the way a replica drives it.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rand::rngs::SmallRng;
use rand::{Rng, RngExt, SeedableRng};
use tempfile::TempDir;
use tercet_store::{Applied, Entry, Holder, LogId, MemoryBudget, Options, Payload, Store};
use tercet_test_disk::{TestDisk, files_at_rest, without_last_writes};

pub(crate) const SEGMENT_SIZE: u64 = 64 << 10;

/// An entry whose payload is made from its id, so that any other is told from it. Applying it keeps
/// its payload and releases those of `releases`.
pub(crate) fn entry(term: u64, index: u64, len: usize, releases: &[u64]) -> Entry {
    let mut bytes = vec![0; len];
    SmallRng::seed_from_u64(term << 32 | index).fill_bytes(&mut bytes);
    let body = releases.iter().flat_map(|index| index.to_be_bytes()).collect();
    Entry { id: LogId { term, leader: 1, index }, body, payload: Some(Payload::new(bytes.into())) }
}

fn releases(body: &[u8]) -> impl Iterator<Item = u64> {
    body.as_chunks().0.iter().map(|index| u64::from_be_bytes(*index))
}

/// The payloads that are live after `entries`.
pub(crate) fn live_after(entries: &[Entry]) -> BTreeMap<u64, Payload> {
    let mut live = BTreeMap::new();
    for entry in entries {
        live.insert(entry.id.index, entry.payload.clone().unwrap());
        releases(&entry.body).for_each(|index| _ = live.remove(&index));
    }
    live
}

pub(crate) struct Rig {
    store: Option<Arc<Store>>,
    pub disk: TestDisk,
    folder: TempDir,
    now: Instant,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let (disk, folder) = (TestDisk::default(), TempDir::new().unwrap());
        let mut rig = Self { store: None, disk, folder, now: Instant::now() };
        rig.open().unwrap();
        rig
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        self.store.as_ref().expect("the store is open")
    }

    pub(crate) fn open(&mut self) -> io::Result<()> {
        let options = Options {
            disk: Arc::new(self.disk.clone()),
            segment_size: SEGMENT_SIZE,
            cache_bytes: 20 << 10,
            state_memory: MemoryBudget::new(64 << 20),
        };
        self.close();
        Store::open(self.folder.path(), &options).map(|store| self.store = Some(Arc::new(store)))
    }

    pub(crate) fn close(&mut self) {
        self.store = None;
    }

    /// Cuts the power and restores it. RocksDB either loses its memtable, or has just flushed it.
    pub(crate) fn lose_power(&mut self, rng: &mut SmallRng) {
        self.disk.fail_after(0);
        let state = self.folder.path().join("state");
        if rng.random() {
            without_last_writes(&state, || self.close());
        }
        self.close();
        self.disk.power_on(rng);
    }

    /// Gives each live payload a row as well.
    pub(crate) fn apply(&self, entry: &Entry) {
        let applied = Applied { last: Some(entry.id), membership: Bytes::new() };
        let changed = self.store().apply(applied, |transaction| {
            transaction.insert(entry.id.index.to_be_bytes().into(), Vec::new());
            transaction.keep_payload(entry.id.index);
            for index in releases(&entry.body) {
                transaction.delete(index.to_be_bytes().into());
                transaction.release_payload(index);
            }
            Ok(())
        });
        changed.unwrap();
    }

    /// Appends and syncs each entry in a frame of its own.
    pub(crate) fn write(&self, entries: &[Entry]) {
        for entry in entries {
            self.store().log().append([entry.clone()], drop);
            self.store().log().sync().unwrap();
        }
    }

    /// Writes and applies `entries`, makes the state durable and purges the log.
    pub(crate) fn commit(&self, entries: &[Entry]) {
        self.write(entries);
        entries.iter().for_each(|entry| self.apply(entry));
        self.store().log().purge(self.store().checkpoint().unwrap().last.unwrap());
        self.store().log().sync().unwrap();
    }

    pub(crate) fn maintain_after(&mut self, seconds: u64) -> io::Result<bool> {
        self.now += Duration::from_secs(seconds);
        self.store().maintain(self.now)
    }

    /// Scrubs to the end of the pass.
    pub(crate) fn scrub(&self) -> io::Result<()> {
        while !self.store().scrub()?.ends_pass {}
        Ok(())
    }

    /// The names of the segments.
    pub(crate) fn segments(&self) -> Vec<String> {
        let is_segment = |name: &String| name.ends_with(".log") || name.ends_with(".kept");
        self.disk.names().into_iter().filter(is_segment).collect()
    }

    /// The segment that has the payload of `entry`, and the offset there.
    pub(crate) fn find(&self, entry: &Entry) -> (String, usize) {
        let start = &entry.payload.as_ref().unwrap().bytes()[..16];
        let search = |name: String| {
            let at = self.disk.tamper(&name, |file| file.windows(16).position(|it| it == start))?;
            Some((name, at))
        };
        self.segments().into_iter().find_map(search).unwrap()
    }

    /// Flips a bit of the payload of `entry`, past the bytes by which it is found.
    pub(crate) fn rot(&self, entry: &Entry, byte: usize) {
        let (name, at) = self.find(entry);
        self.disk.tamper(name, |file| file[at + byte] ^= 1);
    }

    pub(crate) fn state_files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        files_at_rest(&self.folder.path().join("state"))
    }

    /// The payloads that the rows name.
    pub(crate) fn live(&self) -> io::Result<BTreeMap<u64, Payload>> {
        let indexes: Vec<u64> = self.store().read(|view| {
            let rows = view.scan(vec![0]..vec![1]);
            rows.map(|row| u64::from_be_bytes(row.unwrap().0.try_into().unwrap())).collect()
        });
        let payloads = self.store().payloads(Holder::State, &indexes)?;
        let found = |(index, payload): (u64, Option<_>)| {
            Ok((
                index,
                payload.ok_or_else(|| io::Error::other(format!("payload {index} is gone")))?,
            ))
        };
        indexes.into_iter().zip(payloads).map(found).collect()
    }

    /// The entries that have not been purged.
    pub(crate) fn entries(&self) -> io::Result<Vec<Entry>> {
        let outlines = self.store().log().outlines(0..u64::MAX, u64::MAX);
        let indexes: Vec<_> = outlines.iter().map(|outline| outline.id.index).collect();
        let entries = outlines.into_iter().zip(self.store().payloads(Holder::Log, &indexes)?);
        Ok(entries.map(|(it, payload)| Entry { id: it.id, body: it.body, payload }).collect())
    }
}
