//! Messages, to and from the form that all protocols share.

use std::time::Duration;

use bytes::Bytes;
use tercet_model::limits::MAX_PRIORITY;
use tercet_model::{Field, Message, Timestamp, Value};
use uuid::Uuid;

use crate::code::*;
use crate::{Item, Section, Sections, Writer};

pub const PARTITION_KEY: &str = "x-opt-partition-key";
pub const SCHEDULED: &str = "x-opt-scheduled-enqueue-time";
const ANNOTATED: [(Field, &str); 2] =
    [(Field::PartitionKey, PARTITION_KEY), (Field::DeadLetterSource, "x-opt-deadletter-source")];
/// By their place in the properties section.
const PLACED: [(Field, usize); 8] = [
    (Field::MessageId, 0),
    (Field::To, 2),
    (Field::Subject, 3),
    (Field::ReplyTo, 4),
    (Field::CorrelationId, 5),
    (Field::ContentType, 6),
    (Field::SessionId, 10),
    (Field::ReplyToSessionId, 12),
];
const EXPIRY: usize = 8;
const CREATION: usize = 9;
/// .NET counts time in ticks from the year 1.
const TICKS_PER_MILLISECOND: i64 = 10_000;
const TICKS_BEFORE_1970: i64 = 621_355_968_000_000_000;

/// By a property's name.
type Forms<'a, 'f> = &'a dyn Fn(&str) -> Option<&'f [u8]>;

impl Sections<'_> {
    /// All but the body, which routing does not need.
    pub fn to_head(&self) -> Message {
        let ([_, priority, time_to_live], properties) =
            (self.header.fields(), self.properties.fields::<13>());
        let placed = PLACED.map(|(field, at)| (field, properties[at]));
        let annotated = ANNOTATED.map(|(field, name)| (field, self.annotations.get(name)));
        let fields = placed.into_iter().chain(annotated).filter_map(|(field, item)| {
            // Some clients send an empty text for what is not set.
            Some((
                field,
                to_text(item).filter(|it| !it.is_empty() || field == Field::PartitionKey)?,
            ))
        });
        // The header has room for 49 days, and SDKs say longer times by two timestamps.
        let times = properties[EXPIRY].number::<u64>().zip(properties[CREATION].number());
        let long = times
            .map(|(expiry, creation)| expiry.saturating_sub(creation))
            .filter(|&it| it > u32::MAX.into());
        let named = self.application_properties.entries();
        Message {
            body: Bytes::new(),
            fields: fields.collect(),
            time_to_live: long
                .or(time_to_live.number().filter(|&it| it > 0))
                .map(Duration::from_millis),
            scheduled: self.annotations.get(SCHEDULED).number().map(Timestamp),
            priority: priority.number().unwrap_or(0).min(MAX_PRIORITY),
            properties: named
                .filter_map(|(name, value)| Some((name.text()?.to_owned(), to_value(value))))
                .collect(),
        }
    }

    /// `whole` is what these were read from. A body that is neither bytes nor text stays encoded.
    pub fn to_message(&self, whole: &Bytes) -> Message {
        let mut parts =
            self.body().filter(|(_, item)| !item.is_null()).map(|(_, item)| match item.bytes() {
                Some(bytes) => whole.slice_ref(bytes),
                None => Writer::encode(|out| _ = out.item(item)).into(),
            });
        let body = match (parts.next(), parts.next()) {
            (Some(first), Some(second)) => {
                [first, second].into_iter().chain(parts).flatten().collect()
            }
            (only, _) => only.unwrap_or_default(),
        };
        Message { body, ..self.to_head() }
    }

    /// Writes this message with whatever `new` has other than `old`, which is its [head](Self::to_head).
    /// All else keeps its type and its place.
    pub fn write_revised(&self, old: &Message, new: &Message, out: &mut Writer<'_>) {
        self.write_retyped(old, new, &|_| None, out);
    }

    /// The same, where some of `new`'s properties have their [`own_form`].
    pub fn write_retyped(
        &self,
        old: &Message,
        new: &Message,
        form_of: Forms<'_, '_>,
        out: &mut Writer<'_>,
    ) {
        self.write_head(old, new, form_of, out);
        self.write_body_and_footer(out);
    }

    fn write_head(
        &self,
        old: &Message,
        new: &Message,
        form_of: Forms<'_, '_>,
        out: &mut Writer<'_>,
    ) {
        let is_changed = |field| old.field(field) != new.field(field);
        let millis = new.time_to_live.map(|it| it.as_millis().min(i64::MAX as u128) as i64);
        let has_new_life = old.time_to_live != new.time_to_live;

        if has_new_life || old.priority != new.priority {
            out.start(Section::Header).revised_list::<5>(self.header, |list, at| match at {
                1 if old.priority != new.priority => _ = list.ubyte(new.priority),
                2 if has_new_life => {
                    _ = list.maybe(millis.map(|it| it.try_into().unwrap_or(u32::MAX)), Writer::uint)
                }
                _ => {}
            });
        } else {
            out.section(Section::Header, self.header);
        }
        out.section(Section::DeliveryAnnotations, self.delivery_annotations);

        let annotated = || ANNOTATED.into_iter().filter(|&(field, _)| is_changed(field));
        let is_rescheduled = old.scheduled != new.scheduled;
        if is_rescheduled || annotated().next().is_some() {
            let dropped =
                |key: &str| key == SCHEDULED && is_rescheduled || annotated().any(|it| it.1 == key);
            out.start(Section::Annotations).revised_map(self.annotations, dropped, |map| {
                for (name, text) in
                    annotated().filter_map(|(field, name)| Some((name, new.field(field)?)))
                {
                    map.symbol(name).string(text);
                }
                if let Some(Timestamp(time)) = new.scheduled.filter(|_| is_rescheduled) {
                    map.symbol(SCHEDULED).timestamp(time.cast_signed());
                }
            });
        } else {
            out.section(Section::Annotations, self.annotations);
        }

        if has_new_life || PLACED.iter().any(|&(field, _)| is_changed(field)) {
            let long = millis.filter(|&it| it > u32::MAX.into());
            out.start(Section::Properties).revised_list::<13>(self.properties, |list, at| {
                match PLACED.into_iter().find(|&(field, place)| place == at && is_changed(field)) {
                    Some((field @ Field::ContentType, _)) => {
                        _ = list.maybe(new.field(field), Writer::symbol)
                    }
                    Some((field, _)) => _ = list.maybe(new.field(field), Writer::string),
                    None if at == EXPIRY && has_new_life => _ = list.maybe(long, Writer::timestamp),
                    None if at == CREATION && has_new_life && long.is_some() => {
                        _ = list.timestamp(0)
                    }
                    None => {}
                }
            });
        } else {
            out.section(Section::Properties, self.properties);
        }

        if old.properties == new.properties && new.properties.keys().all(|it| form_of(it).is_none())
        {
            out.section(Section::ApplicationProperties, self.application_properties);
            return;
        }
        let differs = |name: &str| {
            old.properties.get(name) != new.properties.get(name) || form_of(name).is_some()
        };
        out.start(Section::ApplicationProperties).revised_map(
            self.application_properties,
            differs,
            |map| {
                for (name, value) in new.properties.iter().filter(|(name, _)| differs(name)) {
                    match form_of(name).map(Item::of).filter(|&it| to_value(it) == *value) {
                        Some(form) => map.string(name).item(form),
                        None => map.string(name).neutral(value),
                    };
                }
            },
        );
    }
}

impl Writer<'_> {
    /// A message that another protocol has brought. A tombstone `has_body` not even an empty one.
    pub fn message(&mut self, message: &Message, has_body: bool) {
        Sections::EMPTY.write_head(&Message::default(), message, &|_| None, self);
        if has_body {
            self.start(Section::Data).binary(&message.body);
        } else {
            self.start(Section::Value).null();
        }
    }

    pub fn neutral(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Null => self.null(),
            Value::String(text) => self.string(text),
            Value::Int(number) => self.long(*number),
            Value::Uint(number) => self.ulong(*number),
            Value::Double(number) => self.double(*number),
            Value::Bool(flag) => self.flag(*flag),
            Value::Bytes(bytes) => self.binary(bytes),
            Value::Timestamp(time) => self.timestamp(*time),
        }
    }

    /// A time as .NET counts it.
    pub fn ticks(&mut self, Timestamp(millis): Timestamp) -> &mut Self {
        self.long(
            millis
                .cast_signed()
                .saturating_mul(TICKS_PER_MILLISECOND)
                .saturating_add(TICKS_BEFORE_1970),
        )
    }
}

/// The nearest of the types that all protocols share. What has none stays encoded.
pub fn to_value(item: Item<'_>) -> Value {
    if item.descriptor().text() == Some("com.microsoft:datetime-offset")
        && let Some(ticks) = item.number::<i64>()
    {
        return Value::Timestamp(ticks.saturating_sub(TICKS_BEFORE_1970) / TICKS_PER_MILLISECOND);
    }
    let typed = match item.code {
        NULL => Some(Value::Null),
        TRUE | FALSE | BOOL => item.flag().map(Value::Bool),
        ULONG_0 | ULONG_8 | ULONG => item.number().map(Value::Uint),
        TIMESTAMP => item.number().map(Value::Timestamp),
        FLOAT => item.data.try_into().ok().map(|it| f64::from(f32::from_be_bytes(it)).into()),
        DOUBLE => item.data.try_into().ok().map(|it| f64::from_be_bytes(it).into()),
        CHAR => item
            .data
            .try_into()
            .ok()
            .and_then(|it| char::from_u32(u32::from_be_bytes(it)))
            .map(|it| it.to_string().into()),
        BINARY_8 | BINARY => item.bytes().map(|bytes| bytes.to_vec().into()),
        _ => item.number().map(Value::Int).or_else(|| to_text(item).map(Value::String)),
    };
    typed.unwrap_or_else(|| Writer::encode(|out| _ = out.item(item)).into())
}

/// The encoding of an `item`, unless its [`to_value`] would be written with the same type.
pub fn own_form(item: Item<'_>, value: &Value) -> Option<Vec<u8>> {
    let is_neutral = matches!(
        (item.code, value),
        (STRING_8 | STRING | BINARY_8 | BINARY | LONG_8 | LONG | DOUBLE, _)
            | (_, Value::Null | Value::Bool(_) | Value::Uint(_) | Value::Timestamp(_))
    );
    (!is_neutral || !item.descriptor().is_null()).then(|| Writer::encode(|out| _ = out.item(item)))
}

/// An id may be a number, a UUID or bytes too.
fn to_text(item: Item<'_>) -> Option<String> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    (item.text().map(str::to_owned))
        .or_else(|| item.bytes().map(hex))
        .or_else(|| item.number().map(|number: i128| number.to_string()))
        .or_else(|| item.uuid().map(|it| Uuid::from_u128(it).to_string()))
}
