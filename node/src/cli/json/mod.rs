//! Events and messages as lines of JSON. Whatever one command prints, `produce` and `send` read.

pub(super) mod event;
mod line;
pub(super) mod message;
mod value;

pub(super) use self::value::{Body, from_json, to_json};
