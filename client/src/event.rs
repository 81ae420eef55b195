//! Events.

use bytes::Bytes;
use tercet_model::Value;
use tercet_proto::v1;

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
        self.0.properties.insert(name.into(), value.into().into());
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
        self.0.properties.get(name).cloned().map(Value::from)
    }

    /// The properties, by name.
    pub fn properties(&self) -> impl Iterator<Item = (&str, Value)> {
        self.0.properties.iter().map(|(name, value)| (name.as_str(), value.clone().into()))
    }
}

impl From<v1::Event> for Event {
    fn from(event: v1::Event) -> Self {
        Self(event)
    }
}
