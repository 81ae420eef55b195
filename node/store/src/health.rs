//! The damage that a store has found in itself since it was opened.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;
use std::{fmt, io};

use parking_lot::Mutex;

use crate::codec::is_damage;
use crate::segment::{Folder, Location, SegmentId};

/// Further ones are found again by the next read or scrub.
const MAX_FLAWS: usize = 1 << 16;

/// A payload whose bytes are damaged, by what any replica can find it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flaw {
    pub index: u64,
    pub len: u32,
    pub checksum: u32,
}

impl Flaw {
    pub(crate) fn at(index: u64, Location { len, checksum, .. }: Location) -> Self {
        Self { index, len, checksum }
    }

    /// Those that failed a read, which will succeed once they are mended.
    pub fn behind(error: &io::Error) -> &[Self] {
        let flawed = error.get_ref().and_then(|cause| cause.downcast_ref::<Flawed>());
        flawed.map_or(&[], |flawed| &flawed.flaws)
    }
}

#[derive(Debug)]
struct Flawed {
    flaws: Vec<Flaw>,
    description: String,
}

impl fmt::Display for Flawed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl std::error::Error for Flawed {}

#[derive(Default)]
pub(crate) struct Health {
    pub findings: Mutex<Findings>,
    /// Damage that no payload from a peer can mend.
    pub ruin: OnceLock<String>,
}

#[derive(Default)]
pub(crate) struct Findings {
    /// By index.
    pub flaws: BTreeMap<u64, Location>,
    /// Damage seldom comes alone, so these are scrubbed out of turn.
    pub suspects: BTreeSet<SegmentId>,
    pub mended: u64,
}

impl Health {
    /// Notes damaged payloads, and fails if there are any.
    pub(crate) fn report(&self, folder: &Folder, found: &[(u64, Location)]) -> io::Result<()> {
        let Some(&(_, first)) = found.first() else { return Ok(()) };
        let Findings { flaws, suspects, .. } = &mut *self.findings.lock();
        for &(index, location) in found {
            if flaws.len() < MAX_FLAWS && flaws.insert(index, location).is_none() {
                suspects.insert(location.segment);
            }
        }
        let flaws = found.iter().map(|&(index, location)| Flaw::at(index, location)).collect();
        let flawed = Flawed { flaws, description: describe(folder, first, found.len()) };
        Err(io::Error::new(io::ErrorKind::InvalidData, flawed))
    }

    /// Passes on an error, and notes the store's ruin if it is damage to anything but payloads.
    pub(crate) fn vital(&self, error: io::Error) -> io::Error {
        if is_damage(&error) && Flaw::behind(&error).is_empty() {
            self.ruin.get_or_init(|| error.to_string());
        }
        error
    }

    pub(crate) fn describe_flaws(&self, folder: &Folder) -> Option<String> {
        let flaws = &self.findings.lock().flaws;
        flaws.values().next().map(|&first| describe(folder, first, flaws.len()))
    }
}

fn describe(folder: &Folder, Location { segment, offset, .. }: Location, count: usize) -> String {
    let others = if count > 1 { format!(", as are {} more", count - 1) } else { String::new() };
    format!(
        "{}: the payload at byte {offset} is damaged{others}",
        folder.path_of(segment).display()
    )
}
