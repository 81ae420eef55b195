//! A message of a queue or topic, whichever protocol brought it.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};

use crate::limits::{MAX_FIELD_BYTES, MAX_PRIORITY};
use crate::{Error, Result, Timestamp, Value};

/// A body with system and user properties.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub body: Bytes,
    /// The system properties that are text.
    pub fields: BTreeMap<Field, String>,
    /// Counted from when it becomes active. The entity's own may cut it short.
    pub time_to_live: Option<Duration>,
    /// It becomes active then.
    pub scheduled: Option<Timestamp>,
    /// 0 to 31; higher ones are delivered first.
    pub priority: u8,
    pub properties: BTreeMap<String, Value>,
}

/// A system property that is text.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Encode,
    Decode,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
#[cbor(index_only)]
pub enum Field {
    /// What duplicate detection compares.
    #[n(0)]
    MessageId,
    /// Usually the id of the request that this answers.
    #[n(1)]
    CorrelationId,
    /// Also known as the label.
    #[n(2)]
    Subject,
    /// The body's media type.
    #[n(3)]
    ContentType,
    /// An address for the application's own use.
    #[n(4)]
    To,
    /// Where the answer should go.
    #[n(5)]
    ReplyTo,
    /// The session in which it is delivered.
    #[n(6)]
    SessionId,
    /// The session in which the answer is expected.
    #[n(7)]
    ReplyToSessionId,
    /// Chooses the partition of a message without a session.
    #[n(8)]
    PartitionKey,
    /// The entity from whose dead letters it was forwarded.
    #[n(9)]
    DeadLetterSource,
}

impl Message {
    /// The property that says why a message was dead-lettered.
    pub const DEAD_LETTER_REASON: &str = "DeadLetterReason";
    /// The property that says more about it.
    pub const DEAD_LETTER_DESCRIPTION: &str = "DeadLetterErrorDescription";

    /// A message with no properties.
    #[inline]
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    /// Sets a system property.
    #[must_use]
    pub fn with(mut self, field: Field, text: impl Into<String>) -> Self {
        self.fields.insert(field, text.into());
        self
    }

    /// Sets a user property.
    #[must_use]
    pub fn with_property(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.properties.insert(name.into(), value.into());
        self
    }

    /// The value of a system property.
    pub fn field(&self, field: Field) -> Option<&str> {
        self.fields.get(&field).map(String::as_str)
    }

    /// Succeeds if a queue or topic may take it, as far as that depends on the message alone.
    pub fn check(&self) -> Result<()> {
        self.fields.iter().try_for_each(|(field, text)| field.check(text))?;
        let flaw = if self.priority > MAX_PRIORITY {
            format!("a priority lies between 0 and {MAX_PRIORITY}")
        } else if self.time_to_live.is_some_and(|time| time < Duration::from_millis(1)) {
            "a time to live is a millisecond or more".to_owned()
        } else if let Some(session) = self.field(Field::SessionId)
            && self.field(Field::PartitionKey).is_some_and(|key| key != session)
        {
            "a session id and a partition key must be the same".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::invalid(flaw))
    }
}

impl Field {
    /// Every one.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// Succeeds if the property may have this value.
    pub fn check(self, text: &str) -> Result<()> {
        if text.len() > MAX_FIELD_BYTES {
            Err(Error::invalid(format!("the {self} takes more than {MAX_FIELD_BYTES} bytes")))
        } else if self == Self::SessionId && text.is_empty() {
            Err(Error::invalid("the session_id is empty"))
        } else {
            Ok(())
        }
    }
}

/// What a rule or a settlement has done to one subscription's copy of a message. `None` removes.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Changes {
    #[n(0)]
    pub fields: BTreeMap<Field, Option<String>>,
    #[n(1)]
    pub properties: BTreeMap<String, Option<Value>>,
    #[n(2)]
    pub time_to_live: Option<Duration>,
    /// Those of the properties that AMQP gave a type which no [`Value`] has, in its encoding.
    #[cbor(n(3), default)]
    pub amqp_forms: BTreeMap<String, ByteVec>,
}

impl Changes {
    /// Those that say why a message is dead.
    pub fn dead_letter(reason: &str, description: Option<&str>) -> Self {
        let properties = [
            (Message::DEAD_LETTER_REASON.to_owned(), Some(reason.into())),
            (Message::DEAD_LETTER_DESCRIPTION.to_owned(), description.map(Value::from)),
        ];
        Self { properties: properties.into(), ..Self::default() }
    }

    /// Whether they leave every message as it is.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.properties.is_empty() && self.time_to_live.is_none()
    }

    /// About how many bytes they take.
    pub fn size(&self) -> usize {
        let property = |(name, value): (&String, &Option<Value>)| {
            size_of::<u64>() + name.len() + value.as_ref().map_or(0, Value::size)
        };
        let fields = self.fields.values().flatten().map(String::len);
        let forms = self.amqp_forms.iter().map(|(name, form)| name.len() + form.len());
        self.properties.iter().map(property).chain(fields).chain(forms).sum()
    }

    /// Lays `later` ones over these.
    pub fn merge(&mut self, later: Self) {
        self.fields.extend(later.fields);
        self.amqp_forms.retain(|name, _| !later.properties.contains_key(name));
        self.amqp_forms.extend(later.amqp_forms);
        self.properties.extend(later.properties);
        self.time_to_live = later.time_to_live.or(self.time_to_live);
    }

    /// Makes them.
    pub fn apply_to(&self, message: &mut Message) {
        overlay(&mut message.fields, &self.fields);
        overlay(&mut message.properties, &self.properties);
        message.time_to_live = self.time_to_live.or(message.time_to_live);
    }
}

fn overlay<K: Ord + Clone, V: Clone>(map: &mut BTreeMap<K, V>, changes: &BTreeMap<K, Option<V>>) {
    for (key, value) in changes {
        match value {
            Some(value) => map.insert(key.clone(), value.clone()),
            None => map.remove(key),
        };
    }
}
