//! Adds this node's part to the traces that events and messages carry.

use std::collections::HashMap;
use std::time::SystemTime;

use memchr::memmem;
use opentelemetry::trace::{Span, SpanKind, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};
use tercet_engine::Encoding;
use tercet_model::{Message, Value};

use super::{Flow, Passage};
use crate::encoding;

/// Azure's SDKs use the second name for the same thing.
const PARENT_PROPERTIES: [&str; 2] = ["traceparent", "Diagnostic-Id"];
/// Bounds what tracing adds to the cost of a batch.
const MAX_MESSAGES_PER_BATCH: usize = 256;

pub(super) fn continue_those_in(
    &Passage { flow, entity, encoding, bytes, began, .. }: &Passage<'_>,
) {
    let may_have_parents = |bytes: &[u8]| {
        PARENT_PROPERTIES.iter().any(|name| memmem::find(bytes, name.as_bytes()).is_some())
    };
    let messages = match encoding {
        Encoding::Kafka => encoding::kafka::heads(bytes, MAX_MESSAGES_PER_BATCH, may_have_parents),
        _ if may_have_parents(bytes) => encoding::messages(encoding, bytes.clone())
            .take(MAX_MESSAGES_PER_BATCH)
            .map_while(Result::ok)
            .collect(),
        _ => return,
    };
    let (operation, kind) = match flow {
        Flow::In => ("store", SpanKind::Server),
        Flow::Out => ("deliver", SpanKind::Producer),
    };
    let (tracer, start) = (global::tracer("tercet"), SystemTime::now() - began.elapsed());
    for parent in messages.iter().filter_map(parent_of) {
        let attributes = [
            KeyValue::new("messaging.system", "tercet"),
            KeyValue::new("messaging.operation.name", operation),
            KeyValue::new("messaging.destination.name", entity.to_owned()),
        ];
        let span = tracer.span_builder(format!("{operation} {entity}")).with_kind(kind.clone());
        span.with_start_time(start)
            .with_attributes(attributes)
            .start_with_context(&tracer, &parent)
            .end();
    }
}

fn parent_of(message: &Message) -> Option<Context> {
    let text = |name: &str| match message.properties.get(name)? {
        Value::String(text) => Some(text.clone()),
        Value::Bytes(bytes) => String::from_utf8(bytes.to_vec()).ok(),
        _ => None,
    };
    let mut headers =
        HashMap::from([("traceparent".to_owned(), PARENT_PROPERTIES.into_iter().find_map(text)?)]);
    headers.extend(text("tracestate").map(|state| ("tracestate".to_owned(), state)));
    let parent = global::get_text_map_propagator(|propagator| propagator.extract(&headers));
    let is_valid = parent.span().span_context().is_valid();
    is_valid.then_some(parent)
}
