//! The `Hubs` service.

mod convert;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use tercet_model::Error;
use tercet_model::limits::MAX_PARTITIONS;
use tercet_proto::to_status;
use tercet_proto::v1::{self, hubs_server};
use tonic::body::Body;
use tonic::codegen::http;
use tonic::{Request, Status, Streaming};

use crate::auth::{Answer, answer};
use crate::convert::{group_ref, hub_ref, optional, optional_name};
use crate::streams::{self, Ended};

/// Room for a range of each of the most partitions that a hub can have.
const MAX_CONSUME_REQUEST_BYTES: usize = 64 * MAX_PARTITIONS as usize;

pub(crate) struct HubsService;

/// `Consume`, which bypasses tonic's encoder so that stored batches are not copied.
pub(crate) async fn consume(
    request: http::Request<Body>,
) -> Result<impl Stream<Item = Result<v1::ConsumeResponse, Status>>, Status> {
    let (request, _) = streams::first_request(request, MAX_CONSUME_REQUEST_BYTES).await?;
    let deliveries = answer(request, |requester, request| async move {
        let node = requester.topology().this_node;
        let deliveries = requester.consume(convert::to_consuming(request)?).await?;
        Ok(deliveries.map(move |delivery| convert::delivery(node, delivery?)).map_err(to_status))
    });
    Ok(deliveries.await?.into_inner())
}

#[tonic::async_trait]
impl hubs_server::Hubs for HubsService {
    async fn create_hub(&self, request: Request<v1::CreateHubRequest>) -> Answer<v1::Hub> {
        answer(request, |requester, request| async move {
            let (name, id) = (request.name.parse()?, request.request_id);
            convert::hub(
                &requester,
                requester.create_hub(name, convert::to_settings(request)?, id).await?,
            )
        })
        .await
    }

    async fn list_hubs(
        &self,
        request: Request<v1::ListHubsRequest>,
    ) -> Answer<v1::ListHubsResponse> {
        answer(request, |requester, request| async move {
            let first = optional_name(&request.page_token);
            let first =
                first.map_err(|_| Error::invalid("the page token did not come from ListHubs"))?;
            let (hubs, next) = requester.hubs(first).await?;
            Ok(v1::ListHubsResponse {
                hubs: hubs
                    .into_iter()
                    .map(|hub| convert::hub(&requester, hub))
                    .collect::<Result<_, _>>()?,
                next_page_token: next.map(|name| name.to_string()).unwrap_or_default(),
            })
        })
        .await
    }

    async fn get_hub(&self, request: Request<v1::GetHubRequest>) -> Answer<v1::Hub> {
        answer(request, |requester, request| async move {
            convert::hub(&requester, requester.hub(request.name.parse()?).await?)
        })
        .await
    }

    async fn update_hub(&self, request: Request<v1::UpdateHubRequest>) -> Answer<v1::Hub> {
        answer(request, |requester, request| async move {
            let (name, update) = (request.name.parse()?, convert::to_update(request)?);
            convert::hub(&requester, requester.update_hub(name, update).await?)
        })
        .await
    }

    async fn delete_hub(
        &self,
        request: Request<v1::DeleteHubRequest>,
    ) -> Answer<v1::DeleteHubResponse> {
        answer(request, |requester, request| async move {
            requester.delete_hub(hub_ref(&request.name, request.hub_id)?).await?;
            Ok(v1::DeleteHubResponse {})
        })
        .await
    }

    async fn list_partitions(
        &self,
        request: Request<v1::ListPartitionsRequest>,
    ) -> Answer<v1::ListPartitionsResponse> {
        answer(request, |requester, request| async move {
            let partitions = requester.partitions(request.hub.parse()?).await?.into_iter();
            Ok(v1::ListPartitionsResponse { partitions: partitions.map(Into::into).collect() })
        })
        .await
    }

    async fn produce(&self, request: Request<v1::ProduceRequest>) -> Answer<v1::ProduceResponse> {
        answer(request, |requester, request| async move {
            requester.produce(convert::to_batch(request)?).await.map(convert::receipt)
        })
        .await
    }

    async fn produce_stream(
        &self,
        request: Request<Streaming<v1::ProduceRequest>>,
    ) -> Answer<BoxStream<'static, Result<v1::ProduceResponse, Status>>> {
        answer(request, |requester, requests| async move {
            let batches = streams::converted(requests, convert::to_batch);
            let receipts = requester.produce_stream(batches).map_ok(convert::receipt);
            Ok(receipts.map_err(|Ended(status)| status).boxed())
        })
        .await
    }

    async fn create_group(&self, request: Request<v1::CreateGroupRequest>) -> Answer<v1::Group> {
        answer(request, |requester, request| async move {
            let (hub, name) = (request.hub.parse()?, request.name.parse()?);
            requester.create_group(hub, name, request.request_id).await.map(convert::group)
        })
        .await
    }

    async fn list_groups(
        &self,
        request: Request<v1::ListGroupsRequest>,
    ) -> Answer<v1::ListGroupsResponse> {
        answer(request, |requester, request| async move {
            let groups = requester.groups(request.hub.parse()?).await?;
            Ok(v1::ListGroupsResponse { groups: groups.into_iter().map(convert::group).collect() })
        })
        .await
    }

    async fn delete_group(
        &self,
        request: Request<v1::DeleteGroupRequest>,
    ) -> Answer<v1::DeleteGroupResponse> {
        answer(request, |requester, request| async move {
            requester.delete_group(request.hub.parse()?, request.name.parse()?).await?;
            Ok(v1::DeleteGroupResponse {})
        })
        .await
    }

    async fn checkpoint(
        &self,
        request: Request<v1::CheckpointRequest>,
    ) -> Answer<v1::CheckpointResponse> {
        answer(request, |requester, request| async move {
            let group = group_ref(&request.hub, request.hub_id, &request.group)?;
            requester.checkpoint(group, request.next_offsets, request.epochs).await?;
            Ok(v1::CheckpointResponse {})
        })
        .await
    }

    async fn reset_group(
        &self,
        request: Request<v1::ResetGroupRequest>,
    ) -> Answer<v1::ResetGroupResponse> {
        answer(request, |requester, request| async move {
            let group = group_ref(&request.hub, request.hub_id, &request.group)?;
            let position = optional(request.position)?;
            let position = position.ok_or_else(|| Error::invalid("the reset has no position"))?;
            let moved =
                requester.reset_group(group, request.partitions.into_iter().collect(), position);
            Ok(v1::ResetGroupResponse { next_offsets: moved.await?.into_iter().collect() })
        })
        .await
    }

    async fn get_group_progress(
        &self,
        request: Request<v1::GetGroupProgressRequest>,
    ) -> Answer<v1::GroupProgress> {
        answer(request, |requester, request| async move {
            requester
                .progress(group_ref(&request.hub, None, &request.group)?)
                .await
                .map(convert::progress)
        })
        .await
    }
}
