//! Where a node's configuration allows capture files, and the check of a hub's target against it.
//!
//! Paths are compared as text. A symbolic link under a root is the operator's own, and is followed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tercet_model::{Capture, Error, Result};

use crate::Target;
use crate::location::{Base, Location};
use crate::pattern::Pattern;
use crate::store::{STAGING, Store};

const MAX_LOCATION_BYTES: usize = 512;

/// A place under which hubs may capture: one entry of a node's `[[capture_roots]]`.
#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct RootConfig {
    /// An absolute folder, `file:///folder`, `s3://bucket/prefix` or `az://container/prefix`.
    pub location: String,
    /// An object store's endpoint, keys and so on, by the names that `object_store` gives them.
    /// Unless they include a secret, the `AWS_*` or `AZURE_*` variables supply what they leave out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, String>,
}

impl fmt::Debug for RootConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let location = parse(&self.location).map_or_else(|flaw| flaw, |it| it.to_string());
        f.debug_struct("RootConfig").field("location", &location).finish_non_exhaustive()
    }
}

/// The places under which a node may write.
#[derive(Clone, Debug)]
pub struct Roots {
    namespace: Arc<str>,
    roots: Vec<Root>,
}

#[derive(Clone, Debug)]
struct Root {
    location: Location,
    store: Store,
}

impl Roots {
    /// Checks the locations and the names of their options, without I/O. `namespace` is the
    /// cluster's name.
    pub fn new(namespace: &str, configs: &[RootConfig]) -> Result<Self> {
        if namespace.is_empty() {
            return Err(Error::invalid("the cluster's name is empty"));
        }
        let roots = configs.iter().zip(1..).map(|(config, number)| {
            Root::new(config)
                .map_err(|flaw| Error::invalid(format!("capture root {number} {flaw}")))
        });
        Ok(Self { namespace: namespace.into(), roots: roots.try_collect()? })
    }

    /// Checks a hub's target and pattern, without I/O. A relative target starts at the first root.
    /// Of several roots that hold the target, the innermost applies.
    pub fn resolve(&self, capture: &Capture) -> Result<Target> {
        let (root, location) = self.locate(capture)?;
        let pattern = Pattern::parse(&capture.pattern, capture.format)?;
        let store = self.roots[root].store.clone();
        Target::new(self.namespace.clone(), store, location, pattern, capture.format)
    }

    /// Which of the roots applies to a hub's target, counted from 0.
    pub fn index_of(&self, capture: &Capture) -> Option<usize> {
        self.locate(capture).ok().map(|(root, _)| root)
    }

    fn locate(&self, capture: &Capture) -> Result<(usize, Location)> {
        let first = self.roots.first().ok_or_else(|| {
            Error::invalid(
                "the nodes' configuration allows no capture target; add a folder or a bucket to it \
                 under [[capture_roots]]",
            )
        })?;
        let refuse = |flaw: String| {
            let roots = self.roots.iter().map(|root| &root.location).format(", ");
            Error::invalid(format!("the capture target {flaw}; the allowed roots are: {roots}"))
        };
        let mut location = parse(&capture.target).map_err(refuse)?;
        if location.base == Base::Relative {
            location = first.location.join(location.segments);
        }
        let (root, _) = (self.roots.iter().enumerate())
            .filter_map(|(index, root)| Some((index, location.below(&root.location)?.len())))
            .min_by_key(|&(_, depth)| depth)
            .ok_or_else(|| refuse(format!("{location} lies under no capture root")))?;
        Ok((root, location))
    }
}

#[cfg(test)]
impl Roots {
    /// The same roots, with `store` behind each.
    pub(crate) fn backed_by(mut self, store: &Store) -> Self {
        self.roots.iter_mut().for_each(|root| root.store = store.clone());
        self
    }
}

impl Root {
    fn new(config: &RootConfig) -> Result<Self, String> {
        let location = parse(&config.location)?;
        let store = Store::new(&location, &config.options)
            .map_err(|flaw| format!("({location}) {flaw}"))?;
        Ok(Self { location, store })
    }
}

/// The rules that roots and targets share.
fn parse(text: &str) -> Result<Location, String> {
    if text.len() > MAX_LOCATION_BYTES {
        return Err(format!("is longer than {MAX_LOCATION_BYTES} bytes"));
    }
    let location = Location::parse(text)?;
    if text.contains('%') {
        return Err("holds '%'; write it without percent-encoding".into());
    }
    if location.segments.iter().any(|segment| segment.eq_ignore_ascii_case(STAGING)) {
        return Err(format!("reaches into {STAGING}, which is for unfinished files"));
    }
    Ok(location)
}
