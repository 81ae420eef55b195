//! Events and the values of their properties.

use bytes::Bytes;
use tercet_proto::v1::{self, value::Kind};

/// A body, an optional key and typed properties.
///
/// ```
/// use tercet_client::{Event, Value};
///
/// let event = Event::new("21.5").with_key("sensor-7").with_property("calibrated", true);
/// assert_eq!(event.property("calibrated"), Some(Value::Bool(true)));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event(pub(crate) v1::Event);

impl Event {
    /// An event with no key and no properties.
    #[inline]
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self(v1::Event { body: body.into(), ..v1::Event::default() })
    }

    /// An event without a body. In a compacted hub it deletes the earlier events of `key`.
    pub fn tombstone(key: impl Into<String>) -> Self {
        Self::default().with_key(key).without_body()
    }

    /// Removes the body, which makes the event a [tombstone](Self::tombstone).
    #[must_use]
    pub fn without_body(self) -> Self {
        Self(v1::Event { body: Bytes::new(), tombstone: true, ..self.0 })
    }

    /// Sets the key. Events with the same key go to the same partition, and so stay in order.
    #[must_use]
    pub fn with_key(mut self, key: impl Into<String>) -> Self {
        self.0.key = Some(key.into());
        self
    }

    /// Sets a property.
    #[must_use]
    pub fn with_property(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.0.properties.insert(name.into(), value.into().into_wire());
        self
    }

    /// Replaces the body, so that one event can carry its key and properties to many bodies.
    /// A tombstone becomes an ordinary event.
    #[inline]
    pub fn set_body(&mut self, body: impl Into<Bytes>) {
        self.0.body = body.into();
        self.0.tombstone = false;
    }

    /// The body. That of a received event shares its memory with the events around it, so copy it
    /// to keep it for long.
    #[inline]
    pub fn body(&self) -> &Bytes {
        &self.0.body
    }

    /// Whether this is a [tombstone](Self::tombstone). Its [`body`](Self::body) is then empty.
    #[inline]
    pub fn is_tombstone(&self) -> bool {
        self.0.tombstone
    }

    /// The key.
    #[inline]
    pub fn key(&self) -> Option<&str> {
        self.0.key.as_deref()
    }

    /// The value of one property.
    pub fn property(&self, name: &str) -> Option<Value> {
        self.0.properties.get(name).map(Value::from_wire)
    }

    /// The properties, by name.
    pub fn properties(&self) -> impl Iterator<Item = (&str, Value)> {
        self.0.properties.iter().map(|(name, value)| (name.as_str(), Value::from_wire(value)))
    }
}

impl From<v1::Event> for Event {
    fn from(event: v1::Event) -> Self {
        Self(event)
    }
}

/// The value of a property.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// No value.
    Null,
    /// Text.
    String(String),
    /// A signed integer.
    Int(i64),
    /// An unsigned integer.
    Uint(u64),
    /// A floating-point number.
    Double(f64),
    /// True or false.
    Bool(bool),
    /// Binary data.
    Bytes(Bytes),
    /// Milliseconds since 1970-01-01T00:00:00Z.
    Timestamp(i64),
}

impl Value {
    fn into_wire(self) -> v1::Value {
        let kind = match self {
            Self::Null => None,
            Self::String(text) => Some(Kind::StringValue(text)),
            Self::Int(number) => Some(Kind::IntValue(number)),
            Self::Uint(number) => Some(Kind::UintValue(number)),
            Self::Double(number) => Some(Kind::DoubleValue(number)),
            Self::Bool(flag) => Some(Kind::BoolValue(flag)),
            Self::Bytes(bytes) => Some(Kind::BytesValue(bytes)),
            Self::Timestamp(millis) => Some(Kind::TimestampValue(millis)),
        };
        v1::Value { kind }
    }

    fn from_wire(value: &v1::Value) -> Self {
        match value.kind.clone() {
            None => Self::Null,
            Some(Kind::StringValue(text)) => Self::String(text),
            Some(Kind::IntValue(number)) => Self::Int(number),
            Some(Kind::UintValue(number)) => Self::Uint(number),
            Some(Kind::DoubleValue(number)) => Self::Double(number),
            Some(Kind::BoolValue(flag)) => Self::Bool(flag),
            Some(Kind::BytesValue(bytes)) => Self::Bytes(bytes),
            Some(Kind::TimestampValue(millis)) => Self::Timestamp(millis),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from! {
    &str => String, String => String, i32 => Int, i64 => Int, u32 => Uint, u64 => Uint,
    f64 => Double, bool => Bool, Bytes => Bytes, Vec<u8> => Bytes
}
