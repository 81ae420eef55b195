//! The options for a message's properties: those that `send` sets, and that a rule asks for.

use std::collections::BTreeMap;

use anyhow::Result;
use tercet_client::{Field, Value};

use super::property::{self, Property};

#[derive(clap::Args)]
pub(super) struct FieldArgs {
    /// A user property. 150, 99.5 and true get their types, and all else is text, 007 and 1.10
    /// included. NAME:TYPE=VALUE forces string, int, uint, double, bool, time or base64
    #[arg(long = "property", value_name = "NAME=VALUE")]
    properties: Vec<Property>,
    /// The session in which a message is delivered
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Its subject, also known as the label
    #[arg(long, value_name = "TEXT")]
    subject: Option<String>,
    /// Its id, which duplicate detection compares
    #[arg(long, value_name = "ID")]
    message_id: Option<String>,
    /// Usually the id of the request that it answers
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// The media type of its body
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// An address for the application's own use
    #[arg(long, value_name = "ADDRESS")]
    to: Option<String>,
    /// Where the answer should go
    #[arg(long, value_name = "ADDRESS")]
    reply_to: Option<String>,
    /// The session in which the answer is expected
    #[arg(long, value_name = "ID")]
    reply_to_session: Option<String>,
}

impl FieldArgs {
    pub(super) fn fields(&self) -> BTreeMap<Field, String> {
        let fields = [
            (Field::SessionId, &self.session),
            (Field::Subject, &self.subject),
            (Field::MessageId, &self.message_id),
            (Field::CorrelationId, &self.correlation_id),
            (Field::ContentType, &self.content_type),
            (Field::To, &self.to),
            (Field::ReplyTo, &self.reply_to),
            (Field::ReplyToSessionId, &self.reply_to_session),
        ];
        fields.into_iter().filter_map(|(field, text)| Some((field, text.clone()?))).collect()
    }

    pub(super) fn properties(&self) -> Result<BTreeMap<String, Value>> {
        property::by_name(&self.properties)
    }
}
