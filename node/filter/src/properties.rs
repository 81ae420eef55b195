//! Finds a message's user properties without regard to case.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use tercet_model::Value;
use unicase::UniCase;

/// Up to these, going through all the names is quicker than building a table.
const MAX_SCANNED_NAMES: usize = 32;
const MAX_SCANNED_BYTES: usize = 1024;

pub(crate) type Entry<'a> = (&'a String, &'a Value);

pub(crate) struct Properties<'a> {
    all: &'a BTreeMap<String, Value>,
    /// Built when first needed, and only for a message with many or long names.
    table: OnceCell<Option<Table<'a>>>,
}

struct Table<'a> {
    hasher: RandomState,
    /// Sorted by the hash of the folded name, and then by the name.
    rows: Vec<(u64, Entry<'a>)>,
}

impl<'a> Properties<'a> {
    pub(crate) fn new(all: &'a BTreeMap<String, Value>) -> Self {
        Self { all, table: OnceCell::new() }
    }

    /// The property with exactly this name, or else the first with another spelling of it.
    pub(crate) fn get(&self, name: &str) -> Option<Entry<'a>> {
        self.all.get_key_value(name).or_else(|| self.spellings(name).next())
    }

    /// Every property whose name differs from `name` in case at most.
    pub(crate) fn spellings(&self, name: &str) -> impl Iterator<Item = Entry<'a>> {
        let name = UniCase::new(name);
        let table = self.table.get_or_init(|| Table::if_needed(self.all));
        let looked_up = table.iter().flat_map(move |table| table.rows_like(name));
        let scanned = table.is_none().then_some(self.all).into_iter().flatten();
        looked_up.chain(scanned).filter(move |(other, _)| UniCase::new(other) == name)
    }
}

impl<'a> Table<'a> {
    fn if_needed(all: &'a BTreeMap<String, Value>) -> Option<Self> {
        let bytes = || all.keys().map(String::len).sum::<usize>();
        if all.len() <= MAX_SCANNED_NAMES && bytes() <= MAX_SCANNED_BYTES {
            return None;
        }
        let hasher = RandomState::default();
        let row = |entry: Entry<'a>| (hasher.hash_one(UniCase::new(entry.0)), entry);
        let mut rows: Vec<_> = all.iter().map(row).collect();
        rows.sort_by_key(|&(hash, _)| hash);
        Some(Self { hasher, rows })
    }

    fn rows_like(&self, name: UniCase<&str>) -> impl Iterator<Item = Entry<'a>> {
        let hash = self.hasher.hash_one(name);
        let first = self.rows.partition_point(|row| row.0 < hash);
        self.rows[first..].iter().take_while(move |row| row.0 == hash).map(|row| row.1)
    }
}
