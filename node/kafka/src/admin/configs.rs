//! Reads and changes a topic's configuration.

use kafka_protocol::ResponseError::{InvalidConfig, InvalidRequest};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult,
};
use kafka_protocol::messages::{
    AlterConfigsRequest, AlterConfigsResponse, DescribeConfigsRequest, DescribeConfigsResponse,
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse, alter_configs_response,
    incremental_alter_configs_response,
};
use tercet_broker::Requester;
use tercet_model::HubName;

use super::settings::{FIXED, Settings};
use crate::codes::Failure;
use crate::requests::Call;
use crate::{Hangup, text};

/// Kinds of resource.
const TOPIC: i8 = 2;
const BROKER: i8 = 4;
/// Where a value comes from.
const SET_ON_TOPIC: i8 = 1;
const DEFAULT: i8 = 5;
/// Operations on a value.
const SET: i8 = 0;
const RESET: i8 = 1;
const APPEND: i8 = 2;

pub(crate) async fn describe_configs(
    call: &Call,
    request: DescribeConfigsRequest,
) -> Result<DescribeConfigsResponse, Hangup> {
    let mut response = DescribeConfigsResponse::default();
    for resource in request.resources {
        let described = describe(&call.requester, &resource).await;
        let (code, message) = Failure::code_and_message(&described);
        let result =
            DescribeConfigsResult::default().with_error_code(code).with_error_message(message);
        let result = result
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name);
        response.results.push(result.with_configs(described.unwrap_or_default()));
    }
    Ok(response)
}

async fn describe(
    requester: &Requester,
    resource: &DescribeConfigsResource,
) -> Result<Vec<DescribeConfigsResourceResult>, Failure> {
    if resource.resource_type == BROKER {
        return Ok(Vec::new());
    }
    let hub = requester.hub(hub_name(resource.resource_type, &resource.resource_name)?).await?;
    let entry = |name: &'static str, value: &str, source| {
        let entry = DescribeConfigsResourceResult::default().with_name(name.into());
        entry.with_value(Some(text(value))).with_config_source(source)
    };
    let own = Settings::of(&hub).values().into_iter().zip(Settings::default().values());
    let own = own.map(|((name, value), (_, default))| {
        entry(name, &value, if value == default { DEFAULT } else { SET_ON_TOPIC })
    });
    let fixed = FIXED.map(|(name, value)| entry(name, value, DEFAULT).with_read_only(true));
    let named = resource.configuration_keys.as_deref().unwrap_or_default();
    Ok(own.chain(fixed).filter(|entry| named.is_empty() || named.contains(&entry.name)).collect())
}

/// What the request does not name goes back to its default.
pub(crate) async fn replace_configs(
    call: &Call,
    request: AlterConfigsRequest,
) -> Result<AlterConfigsResponse, Hangup> {
    let mut response = AlterConfigsResponse::default();
    for resource in request.resources {
        let (kind, name) = (resource.resource_type, resource.resource_name);
        let altered = alter(&call.requester, (kind, &name), request.validate_only, |settings| {
            *settings = Settings::default();
            resource
                .configs
                .iter()
                .try_for_each(|config| settings.set(&config.name, config.value.as_deref()))
        });
        let (code, message) = Failure::code_and_message(&altered.await);
        let result = alter_configs_response::AlterConfigsResourceResponse::default()
            .with_resource_type(kind);
        response.responses.push(
            result.with_resource_name(name).with_error_code(code).with_error_message(message),
        );
    }
    Ok(response)
}

pub(crate) async fn change_configs(
    call: &Call,
    request: IncrementalAlterConfigsRequest,
) -> Result<IncrementalAlterConfigsResponse, Hangup> {
    let mut response = IncrementalAlterConfigsResponse::default();
    for resource in request.resources {
        let (kind, name) = (resource.resource_type, resource.resource_name);
        let altered = alter(&call.requester, (kind, &name), request.validate_only, |settings| {
            resource.configs.iter().try_for_each(|config| {
                match (config.config_operation, config.value.as_deref()) {
                    (SET, value) => settings.set(&config.name, value),
                    (RESET, _) => settings.set(&config.name, None),
                    (operation, value) => settings.edit_list(
                        &config.name,
                        value.unwrap_or_default(),
                        operation == APPEND,
                    ),
                }
            })
        });
        let (code, message) = Failure::code_and_message(&altered.await);
        let result = incremental_alter_configs_response::AlterConfigsResourceResponse::default()
            .with_resource_type(kind);
        response.responses.push(
            result.with_resource_name(name).with_error_code(code).with_error_message(message),
        );
    }
    Ok(response)
}

async fn alter(
    requester: &Requester,
    (kind, name): (i8, &str),
    is_dry_run: bool,
    edit: impl FnOnce(&mut Settings) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let name = hub_name(kind, name)?;
    requester.require_managing(&name)?;
    let hub = requester.hub(name.clone()).await?;
    let mut settings = Settings::of(&hub);
    edit(&mut settings)?;
    if !is_dry_run {
        let updated = requester.update_hub(name, settings.update(hub.compaction)).await;
        updated.map_err(|error| Failure::new(&error, InvalidConfig))?;
    }
    Ok(())
}

fn hub_name(kind: i8, name: &str) -> Result<HubName, Failure> {
    if kind != TOPIC {
        return Err(Failure(InvalidRequest, "only topics have settings here".to_owned()));
    }
    Ok(name.parse()?)
}
