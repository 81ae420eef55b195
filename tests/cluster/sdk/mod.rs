//! Other projects' SDKs, unpatched. Each story runs a file in `tests/python/sdk` or `tests/js`.

mod amqp;
mod event_hubs;
mod failures;
mod http;
mod kafka;
mod service_bus;
