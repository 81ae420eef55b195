//! What is wrong with a rule, and where in its text.

use tercet_model::{Error, ErrorKind};

const EXCERPT_LEN: usize = 24;

/// Why something failed, as a clause.
pub(crate) type Cause = String;

/// A byte offset in SQL text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct At(pub(crate) usize);

/// A cause with its place, for whoever has the text to describe.
#[derive(Debug)]
pub(crate) struct Flaw {
    at: At,
    cause: Cause,
}

/// Why a condition or an action could not be evaluated for a message: one line, safe to print.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(String);

impl At {
    pub(crate) fn flaw(self, cause: impl Into<Cause>) -> Flaw {
        Flaw { at: self, cause: cause.into() }
    }

    /// Gives a failure this place.
    pub(crate) fn blame<T>(self, result: Result<T, Cause>) -> Result<T, Flaw> {
        result.map_err(|cause| self.flaw(cause))
    }
}

impl Flaw {
    /// The error for `text` that cannot be compiled. `noun` says what it was to be.
    pub(crate) fn refusal(self, noun: &str, text: &str) -> Error {
        let message = format!("the {noun} is invalid {}", self.describe(text));
        Error::new(ErrorKind::InvalidFilter, message)
    }

    /// The error for `text` that cannot be evaluated.
    pub(crate) fn fault(self, noun: &str, text: &str) -> Fault {
        if text.is_empty() {
            return Fault(format!("the {noun} failed: {}", self.cause));
        }
        Fault(format!("the {noun} failed {}", self.describe(text)))
    }

    fn describe(&self, text: &str) -> String {
        let (before, after) = text.split_at(self.at.0);
        let position = before.chars().count() + 1;
        let place = if after.is_empty() {
            let start = before.char_indices().nth_back(EXCERPT_LEN - 1).map_or(0, |(at, _)| at);
            format!("its end, after {:?}", &before[start..])
        } else {
            format!("near {}", excerpt(after))
        };
        format!("at character {position}, {place}: {}", self.cause)
    }
}

/// The start of `text`, in quotes, with whatever a terminal would act on escaped.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(EXCERPT_LEN) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
