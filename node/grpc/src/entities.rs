//! The `Entities` service.

use tercet_broker::{EntityPage, Purge};
use tercet_model::{Counts, Entity, EntityId, EntityKind, Error, MessageState, Result};
use tercet_proto::v1::{self, entities_server};
use tercet_proto::{from_enum, from_timestamp, to_timestamp};
use tonic::Request;

use crate::auth::{Answer, answer};
use crate::convert::{optional, optional_name, or_default, states};

pub(crate) struct EntitiesService;

fn kind(number: i32) -> Result<EntityKind> {
    from_enum::<v1::EntityKind, _>(number, "kind of entity")
}

fn entity((entity, counts): (Entity, Option<Counts>)) -> v1::Entity {
    v1::Entity { counts: counts.map(Into::into), ..entity.into() }
}

#[tonic::async_trait]
impl entities_server::Entities for EntitiesService {
    async fn create_entity(&self, request: Request<v1::CreateEntityRequest>) -> Answer<v1::Entity> {
        answer(request, |requester, request| async move {
            let what = (or_default(request.path)?, kind(request.kind)?);
            let (settings, rule) = (or_default(request.settings)?, optional(request.rule)?);
            requester.create_entity(what, settings, rule, request.request_id).await.map(Into::into)
        })
        .await
    }

    async fn list_entities(
        &self,
        request: Request<v1::ListEntitiesRequest>,
    ) -> Answer<v1::ListEntitiesResponse> {
        answer(request, |requester, request| async move {
            let which = (kind(request.kind)?, optional_name(&request.topic)?);
            let EntityPage { entities, next } =
                requester.entities(which, request.with_counts, &request.page_token).await?;
            let entities = entities.into_iter().map(entity).collect();
            Ok(v1::ListEntitiesResponse { entities, next_page_token: next.unwrap_or_default() })
        })
        .await
    }

    async fn get_entity(&self, request: Request<v1::GetEntityRequest>) -> Answer<v1::Entity> {
        answer(request, |requester, request| async move {
            requester.entity(or_default(request.path)?, request.with_counts).await.map(entity)
        })
        .await
    }

    async fn update_entity(&self, request: Request<v1::UpdateEntityRequest>) -> Answer<v1::Entity> {
        answer(request, |requester, request| async move {
            let settings = optional(request.settings)?
                .ok_or_else(|| Error::invalid("the update has no settings"))?;
            requester
                .update_entity(or_default(request.path)?, settings, request.version)
                .await
                .map(Into::into)
        })
        .await
    }

    async fn delete_entity(
        &self,
        request: Request<v1::DeleteEntityRequest>,
    ) -> Answer<v1::DeleteEntityResponse> {
        answer(request, |requester, request| async move {
            requester
                .delete_entity(or_default(request.path)?, request.entity_id.map(EntityId))
                .await?;
            Ok(v1::DeleteEntityResponse {})
        })
        .await
    }

    async fn create_rule(
        &self,
        request: Request<v1::CreateRuleRequest>,
    ) -> Answer<v1::CreateRuleResponse> {
        answer(request, |requester, request| async move {
            let (path, rule) = (or_default(request.subscription)?, or_default(request.rule)?);
            requester.create_rule(path, rule, request.replace, request.request_id).await?;
            Ok(v1::CreateRuleResponse {})
        })
        .await
    }

    async fn list_rules(
        &self,
        request: Request<v1::ListRulesRequest>,
    ) -> Answer<v1::ListRulesResponse> {
        answer(request, |requester, request| async move {
            let first = optional_name(&request.page_token);
            let first =
                first.map_err(|_| Error::invalid("the page token did not come from ListRules"))?;
            let (rules, next) = requester.rules(or_default(request.subscription)?, first).await?;
            Ok(v1::ListRulesResponse {
                rules: rules.into_iter().map(Into::into).collect(),
                next_page_token: next.map(|name| name.to_string()).unwrap_or_default(),
            })
        })
        .await
    }

    async fn delete_rule(
        &self,
        request: Request<v1::DeleteRuleRequest>,
    ) -> Answer<v1::DeleteRuleResponse> {
        answer(request, |requester, request| async move {
            requester.delete_rule(or_default(request.subscription)?, request.name.parse()?).await?;
            Ok(v1::DeleteRuleResponse {})
        })
        .await
    }

    async fn list_sessions(
        &self,
        request: Request<v1::ListSessionsRequest>,
    ) -> Answer<v1::ListSessionsResponse> {
        answer(request, |requester, request| async move {
            let (sessions, next) =
                requester.sessions(or_default(request.path)?, request.page_token).await?;
            let sessions = sessions.into_iter().map(Into::into).collect();
            Ok(v1::ListSessionsResponse { sessions, next_page_token: next.unwrap_or_default() })
        })
        .await
    }

    async fn purge(&self, request: Request<v1::PurgeRequest>) -> Answer<v1::PurgeResponse> {
        answer(request, |requester, request| async move {
            let states = states(&request.states, |state| state != MessageState::Locked)?;
            let purge = requester.purge(
                or_default(request.source)?,
                states,
                request.before.map(from_timestamp),
                request.from_sequence_number,
            );
            let Purge { count, next, before } = purge.await?;
            Ok(v1::PurgeResponse {
                purged: count,
                next_sequence_number: next,
                before: Some(to_timestamp(before)),
            })
        })
        .await
    }

    async fn start_redrive(
        &self,
        request: Request<v1::StartRedriveRequest>,
    ) -> Answer<v1::StartRedriveResponse> {
        answer(request, |requester, request| async move {
            let v1::StartRedriveRequest { source, filter, messages_per_second, request_id } =
                request;
            requester
                .start_redrive(
                    or_default(source)?,
                    filter.map(Into::into),
                    messages_per_second,
                    request_id,
                )
                .await?;
            Ok(v1::StartRedriveResponse {})
        })
        .await
    }

    async fn stop_redrive(
        &self,
        request: Request<v1::StopRedriveRequest>,
    ) -> Answer<v1::StopRedriveResponse> {
        answer(request, |requester, request| async move {
            requester.stop_redrive(or_default(request.path)?).await?;
            Ok(v1::StopRedriveResponse {})
        })
        .await
    }
}
