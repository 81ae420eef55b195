//! Lays environment variables and flags over the file.

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

const PREFIX: &str = "TERCET_";
/// Others with the prefix and without `__` belong to the client, or to Kubernetes.
const TOP_LEVEL_KEYS: [&str; 8] = [
    "node",
    "data_dir",
    "listen",
    "threads",
    "allow_plain_text",
    "emulator",
    "capture_roots",
    "oauth",
];
/// Any user can read a process's arguments.
const SECRETS: [&str; 4] = ["cluster", "cluster.key", "cluster.secondary_key", "capture_roots"];

/// The value of one key, such as `cluster.name`.
#[derive(Clone)]
pub(crate) struct Override {
    key: String,
    value: String,
    /// The variable or the flag.
    source: String,
}

impl Override {
    /// `TERCET_CLUSTER__NAME` sets `cluster.name`.
    pub(crate) fn from_variables(variables: impl Iterator<Item = (String, String)>) -> Vec<Self> {
        let read = |(source, value): (String, String)| {
            let key = source.strip_prefix(PREFIX)?.to_lowercase().replace("__", ".");
            (key.contains('.') || TOP_LEVEL_KEYS.contains(&&*key)).then_some(Self {
                key,
                value,
                source,
            })
        };
        let mut overrides: Vec<_> = variables.filter_map(read).collect();
        // A table before its keys.
        overrides.sort_by(|a, b| a.key.cmp(&b.key));
        overrides
    }

    /// `KEY=VALUE`.
    pub(crate) fn from_flag(flag: &str) -> Result<Self> {
        let (key, value) = flag.split_once('=').context("--set takes KEY=VALUE")?;
        let key = key.trim().to_owned();
        ensure!(
            !SECRETS.contains(&&*key),
            "--set would show {key} to every user; set it in the file or the environment"
        );
        Ok(Self { source: format!("--set {key}"), key, value: value.to_owned() })
    }

    /// Its span lies at `place`, by which an error is traced to it.
    fn insert<'a>(
        &'a self,
        mut table: &mut DeTable<'a>,
        place: usize,
        is_text: bool,
    ) -> Result<()> {
        fn spanned<T>(place: usize, value: T) -> Spanned<T> {
            Spanned::new(place..place + 1, value)
        }
        let mut parts: Vec<_> = self.key.split('.').collect();
        let last = parts.pop().unwrap_or_default();
        for part in parts {
            let empty = || spanned(place, DeValue::Table(DeTable::new()));
            let DeValue::Table(inner) =
                table.entry(spanned(place, part.into())).or_insert_with(empty).get_mut()
            else {
                return Err(anyhow!("{}: {part} is not a table", self.source));
            };
            table = inner;
        }
        let typed = DeValue::parse(&self.value).ok().filter(|_| !is_text).map(Spanned::into_inner);
        let mut value = typed.unwrap_or_else(|| DeValue::String(self.value.as_str().into()));
        move_spans(&mut value, place);
        table.insert(spanned(place, last.into()), spanned(place, value));
        Ok(())
    }
}

fn move_spans(value: &mut DeValue<'_>, place: usize) {
    fn moved(value: DeValue<'_>, place: usize) -> Spanned<DeValue<'_>> {
        let mut value = Spanned::new(place..place + 1, value);
        move_spans(value.get_mut(), place);
        value
    }
    match value {
        DeValue::Array(items) => {
            items.iter_mut().for_each(|it| *it = moved(it.get_ref().clone(), place))
        }
        DeValue::Table(table) => {
            let entries = std::mem::take(table).into_iter();
            table.extend(entries.map(|(key, it)| {
                (Spanned::new(place..place + 1, key.into_inner()), moved(it.into_inner(), place))
            }));
        }
        _ => {}
    }
}

/// A value is read as TOML if its key takes that, and otherwise as text.
pub(crate) fn parse<T: DeserializeOwned>(text: &str, overrides: &[Override]) -> Result<T> {
    // The library's own rendering quotes the line, which may hold a key.
    let in_file = |error: &toml::de::Error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
        let message = error.message();
        let hint = if message.ends_with("expected a string") { "; put it in quotes" } else { "" };
        anyhow!("line {line}: {message}{hint}")
    };
    let (mut first_errors, after_file) = (vec![None; overrides.len()], text.len() + 1);
    loop {
        let mut table = DeTable::parse(text).map_err(|error| in_file(&error))?;
        for (at, each) in overrides.iter().enumerate() {
            each.insert(table.get_mut(), after_file + at, first_errors[at].is_some())?;
        }
        let error = match T::deserialize(Deserializer::from(table)) {
            Ok(parsed) => return Ok(parsed),
            Err(error) => error,
        };
        let Some(at) = error.span().and_then(|span| span.start.checked_sub(after_file)) else {
            return Err(in_file(&error));
        };
        if let Some(first) = first_errors[at].replace(error.message().to_owned()) {
            return Err(anyhow!("{}: {first}", overrides[at].source));
        }
    }
}
