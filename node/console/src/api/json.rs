//! The API's messages, to and from Protobuf's standard JSON.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use axum::Json;
use axum::extract::FromRequest;
use bytes::Bytes;
use prost_reflect::{
    DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor, ReflectMessage,
    SerializeOptions, Value,
};
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use tercet_model::{Error, Result};

use super::Failure;

static API: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(tercet_proto::DESCRIPTORS).expect("the descriptors come from the build")
});

/// JSON has no way to write a time or a duration beyond the year 9999, which a sender may have set.
const SECONDS: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

/// A request's body.
pub(super) struct Input<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Input<T> {
    type Rejection = Failure;

    async fn from_request(request: axum::extract::Request, state: &S) -> Result<Self, Failure> {
        Ok(Self(Json::from_request(request, state).await?.0))
    }
}

/// A message that is written with its defaults, so that the pages need not know them.
pub(super) struct Output(DynamicMessage);

impl Output {
    pub(super) fn decode(descriptor: MessageDescriptor, encoded: Bytes) -> Result<Self> {
        let mut message = DynamicMessage::decode(descriptor, encoded).map_err(invalid)?;
        clamp_times(&mut message);
        Ok(Self(message))
    }

    pub(super) fn of(name: &str, message: &impl prost::Message) -> Result<Self> {
        Self::decode(descriptor(name), message.encode_to_vec().into())
    }
}

impl Serialize for Output {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let options = SerializeOptions::new().skip_default_fields(false);
        self.0.serialize_with_options(serializer, &options)
    }
}

pub(super) fn method(service: &str, name: &str) -> Option<MethodDescriptor> {
    let service = API.get_service_by_name(&format!("tercet.v1.{service}"))?;
    service.methods().find(|method| method.name() == name)
}

pub(super) fn parse(
    descriptor: MessageDescriptor,
    json: serde_json::Value,
) -> Result<DynamicMessage> {
    DynamicMessage::deserialize(descriptor, json).map_err(invalid)
}

/// The message that is called `name` in the `.proto` files.
pub(super) fn parse_as<M: prost::Message + Default>(
    name: &str,
    json: serde_json::Value,
) -> Result<M> {
    parse(descriptor(name), json)?.transcode_to().map_err(invalid)
}

fn descriptor(name: &str) -> MessageDescriptor {
    API.get_message_by_name(&format!("tercet.v1.{name}")).expect("the API has that message")
}

pub(super) fn invalid(cause: impl ToString) -> Error {
    Error::invalid(cause.to_string())
}

fn clamp_times(message: &mut DynamicMessage) {
    fn within(value: &mut Value) {
        match value {
            Value::Message(message) => clamp_times(message),
            Value::List(values) => values.iter_mut().for_each(within),
            Value::Map(values) => values.values_mut().for_each(within),
            _ => {}
        }
    }
    if message.descriptor().package_name() != "google.protobuf" {
        message.fields_mut().for_each(|(_, value)| within(value));
    } else if let Some(Value::I64(seconds)) = message.get_field_by_name_mut("seconds") {
        *seconds = (*seconds).clamp(*SECONDS.start(), *SECONDS.end());
    }
}
