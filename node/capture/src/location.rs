//! Folders and URLs, taken apart so that they can be compared by whole segments.

use std::fmt;
use std::path::PathBuf;

use itertools::Itertools;

/// The longest name that common file systems allow.
pub(crate) const MAX_SEGMENT_BYTES: usize = 255;

/// A kind of object store. Its name is the scheme of its URLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub(crate) enum Service {
    #[strum(serialize = "s3")]
    S3,
    #[strum(serialize = "az")]
    Azure,
}

/// What the segments of a location start from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    /// Whatever the location is joined to.
    Relative,
    /// The file system's `/`.
    FileSystem,
    /// A bucket or a container.
    Bucket(Service, String),
}

/// A folder, a prefix or a file. No segment is empty, `.` or `..`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Location {
    pub(crate) base: Base,
    pub(crate) segments: Vec<String>,
}

impl Location {
    /// Nothing is percent-decoded. A flaw reads on from the location's name ("the target …") and
    /// does not quote the text, which may hold a secret.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("is empty".into());
        }
        if text.contains(['?', '#']) {
            return Err("has a query or a fragment ('?' or '#'); leave credentials out".into());
        }
        if let Some(bad) = text.chars().find(|&c| c.is_control() || c == '\\') {
            return Err(format!("holds the character {bad:?}"));
        }
        let (base, path) = split_base(text)?;
        let segments = path.split('/').filter(|segment| !matches!(*segment, "" | "."));
        let segments = segments.map(|segment| match segment {
            ".." => Err("holds '..'".to_owned()),
            _ if segment.len() > MAX_SEGMENT_BYTES => {
                Err(format!("has a segment longer than {MAX_SEGMENT_BYTES} bytes"))
            }
            _ => Ok(segment.to_owned()),
        });
        Ok(Self { base, segments: segments.try_collect()? })
    }

    pub(crate) fn join(&self, segments: impl IntoIterator<Item = String>) -> Self {
        let mut joined = self.clone();
        joined.segments.extend(segments);
        joined
    }

    /// The segments that lead from `root` to here, if this is `root` or lies under it.
    pub(crate) fn below(&self, root: &Self) -> Option<&[String]> {
        self.segments.strip_prefix(&root.segments[..]).filter(|_| self.base == root.base)
    }

    /// The location as an object's key.
    pub(crate) fn key(&self) -> String {
        self.segments.join("/")
    }

    /// The location as an absolute path.
    pub(crate) fn path(&self) -> PathBuf {
        PathBuf::from("/").join(self.key())
    }
}

fn split_base(text: &str) -> Result<(Base, &str), String> {
    const KINDS: &str = "is neither a folder nor a URL that starts with file:///, s3:// or az://";

    let Some((scheme, rest)) = text.split_once(':').filter(|(before, _)| !before.contains('/'))
    else {
        return Ok((if text.starts_with('/') { Base::FileSystem } else { Base::Relative }, text));
    };
    // Anywhere, because secret keys hold slashes.
    if rest.contains('@') {
        return Err("has user info ('@'); leave credentials out".into());
    }
    let (host, path) = rest
        .strip_prefix("//")
        .map(|rest| rest.split_once('/').unwrap_or((rest, "")))
        .ok_or(KINDS)?;
    if scheme.eq_ignore_ascii_case("file") && host.is_empty() {
        return Ok((Base::FileSystem, path));
    }
    let service = scheme.parse().map_err(|_| KINDS)?;
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    if !host.starts_with(is_edge) || !host.chars().all(|c| is_edge(c) || ".-_".contains(c)) {
        return Err(format!("needs the name of a bucket or container after {service}://"));
    }
    Ok((Base::Bucket(service, host.to_owned()), path))
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.base {
            Base::Relative => write!(f, "./{}", self.key()),
            Base::FileSystem => write!(f, "/{}", self.key()),
            Base::Bucket(service, name) => {
                write!(f, "{service}://{name}")?;
                self.segments.iter().try_for_each(|segment| write!(f, "/{segment}"))
            }
        }
    }
}
