//! The `Access` service.

use tercet_broker::NewPolicy;
use tercet_model::{Error, PolicyPath, PolicyUpdate};
use tercet_proto::v1::{self, access_server};
use tonic::Request;

use crate::auth::{Answer, answer};
use crate::convert::optional_name;

pub(crate) struct AccessService;

#[tonic::async_trait]
impl access_server::Access for AccessService {
    async fn create_policy(&self, request: Request<v1::CreatePolicyRequest>) -> Answer<v1::Policy> {
        answer(request, |requester, v1::CreatePolicyRequest { policy, request_id }| async move {
            let (path, PolicyUpdate { rights, primary_key, secondary_key }) =
                policy.unwrap_or_default().into_parts()?;
            let rights = rights.ok_or_else(|| Error::invalid("the policy has no rights"))?;
            let new = NewPolicy { path, rights, keys: [primary_key, secondary_key] };
            requester.create_policy(new, request_id).await.map(Into::into)
        })
        .await
    }

    async fn list_policies(
        &self,
        request: Request<v1::ListPoliciesRequest>,
    ) -> Answer<v1::ListPoliciesResponse> {
        answer(
            request,
            |requester, v1::ListPoliciesRequest { entity, all, page_token }| async move {
                let (policies, next) = if all {
                    let path = |(entity, name): (&str, &str)| v1::PolicyPath {
                        entity: entity.into(),
                        name: name.into(),
                    };
                    let first = page_token
                        .split_once(' ')
                        .map(path)
                        .map(PolicyPath::try_from)
                        .transpose()?;
                    requester.all_policies(first.as_ref()).await?
                } else {
                    (requester.policies(optional_name(&entity)?.as_ref()).await?, None)
                };
                let next =
                    next.map(v1::PolicyPath::from).map(|it| format!("{} {}", it.entity, it.name));
                let policies = policies.into_iter().map(Into::into).collect();
                Ok(v1::ListPoliciesResponse { policies, next_page_token: next.unwrap_or_default() })
            },
        )
        .await
    }

    async fn update_policy(&self, request: Request<v1::UpdatePolicyRequest>) -> Answer<v1::Policy> {
        answer(request, |requester, request| async move {
            let (path, update) = request.policy.unwrap_or_default().into_parts()?;
            requester.update_policy(path, update).await.map(Into::into)
        })
        .await
    }

    async fn delete_policy(
        &self,
        request: Request<v1::PolicyPath>,
    ) -> Answer<v1::DeletePolicyResponse> {
        answer(request, |requester, path| async move {
            requester.delete_policy(path.try_into()?).await.map(|()| v1::DeletePolicyResponse {})
        })
        .await
    }

    async fn set_publisher(
        &self,
        request: Request<v1::SetPublisherRequest>,
    ) -> Answer<v1::SetPublisherResponse> {
        answer(request, |requester, v1::SetPublisherRequest { hub, name, revoked }| async move {
            requester
                .set_revoked(hub.parse()?, name, revoked)
                .await
                .map(|()| v1::SetPublisherResponse {})
        })
        .await
    }

    async fn list_revoked_publishers(
        &self,
        request: Request<v1::ListRevokedPublishersRequest>,
    ) -> Answer<v1::ListRevokedPublishersResponse> {
        answer(request, |requester, request| async move {
            let (names, next) =
                requester.revoked_publishers(request.hub.parse()?, &request.page_token).await?;
            Ok(v1::ListRevokedPublishersResponse {
                names,
                next_page_token: next.unwrap_or_default(),
            })
        })
        .await
    }
}
