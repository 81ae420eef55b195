//! Other projects' SDKs, unpatched. Each story runs a file in `tests/python/sdk` or `tests/js`.

mod http;
mod kafka;
