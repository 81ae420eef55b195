//! Sending, receiving and settling, a request at a time.

mod properties;
mod receive;
mod send;

use tercet_model::Field;

pub(crate) use self::receive::{next_messages, receive, settle};
pub(crate) use self::send::send;

/// What Azure calls the system properties that are text, in a correlation filter's order.
pub(crate) const FIELDS: [(Field, &str); 10] = [
    (Field::CorrelationId, "CorrelationId"),
    (Field::MessageId, "MessageId"),
    (Field::To, "To"),
    (Field::ReplyTo, "ReplyTo"),
    (Field::Subject, "Label"),
    (Field::SessionId, "SessionId"),
    (Field::ReplyToSessionId, "ReplyToSessionId"),
    (Field::ContentType, "ContentType"),
    (Field::PartitionKey, "PartitionKey"),
    (Field::DeadLetterSource, "DeadLetterSource"),
];

/// The header that has the system properties, as JSON.
const BROKER_PROPERTIES: &str = "brokerproperties";
