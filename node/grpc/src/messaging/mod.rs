//! The `Messaging` service.

mod convert;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use tercet_broker::{Credit, TransactionRequest};
use tercet_model::{EntityId, Error};
use tercet_proto::v1::{self, messaging_server};
use tercet_proto::{from_duration, to_status};
use tonic::body::Body;
use tonic::codegen::http;
use tonic::{Request, Status, Streaming};

use crate::auth::{Answer, answer};
use crate::convert::{or_default, to_sequence};
use crate::streams::{self, Ended};

/// Room for the longest names and a lock in each partition.
const MAX_RECEIVE_REQUEST_BYTES: usize = 8 << 10;

pub(crate) struct MessagingService;

/// `Receive`, which bypasses tonic's encoder so that stored messages are not copied.
pub(crate) async fn receive(
    request: http::Request<Body>,
) -> Result<impl Stream<Item = Result<v1::ReceiveResponse, Status>>, Status> {
    let (first, rest) =
        streams::first_request::<v1::ReceiveRequest>(request, MAX_RECEIVE_REQUEST_BYTES).await?;
    let responses = answer(first, |requester, v1::ReceiveRequest { open, credit }| async move {
        let open = open.ok_or_else(|| Error::invalid("the first request must have `open`"))?;
        let later = rest.scan((), |(), request| future::ready(request.ok().map(|it| it.credit)));
        let deliveries = requester
            .receive(
                convert::to_receiving(open)?,
                stream::iter([credit]).chain(later).map(Credit::More),
            )
            .await?;
        let deliveries = stream::iter([Ok(Vec::new())]).chain(deliveries);
        Ok(deliveries
            .map(|runs| Ok(v1::ReceiveResponse { runs: convert::runs(runs?)? }))
            .map_err(to_status))
    });
    Ok(responses.await?.into_inner())
}

#[tonic::async_trait]
impl messaging_server::Messaging for MessagingService {
    async fn send(&self, request: Request<v1::SendRequest>) -> Answer<v1::SendResponse> {
        answer(request, |requester, request| async move {
            requester.send(convert::to_batch(request)?).await.map(convert::sent)
        })
        .await
    }

    async fn send_stream(
        &self,
        request: Request<Streaming<v1::SendRequest>>,
    ) -> Answer<BoxStream<'static, Result<v1::SendResponse, Status>>> {
        answer(request, |requester, requests| async move {
            let sent = requester.send_stream(streams::converted(requests, convert::to_batch));
            Ok(sent.map_ok(convert::sent).map_err(|Ended(status)| status).boxed())
        })
        .await
    }

    async fn cancel_scheduled(
        &self,
        request: Request<v1::CancelScheduledRequest>,
    ) -> Answer<v1::CancelScheduledResponse> {
        answer(request, |requester, request| async move {
            let entity = (request.entity.parse()?, request.entity_id.map(EntityId));
            requester
                .cancel_scheduled(
                    entity,
                    request.request.map(to_sequence),
                    request.sequence_numbers,
                )
                .await?;
            Ok(v1::CancelScheduledResponse {})
        })
        .await
    }

    async fn receive_deferred(
        &self,
        request: Request<v1::ReceiveDeferredRequest>,
    ) -> Answer<v1::ReceiveResponse> {
        answer(request, |requester, request| async move {
            let v1::ReceiveDeferredRequest { source, request, sequence_numbers, session: lock } =
                request;
            let (source, request) = (or_default(source)?, request.map(to_sequence));
            let runs =
                requester.receive_deferred(source, request, lock.map(Into::into), sequence_numbers);
            Ok(v1::ReceiveResponse { runs: convert::runs(runs.await?)? })
        })
        .await
    }

    async fn settle(&self, request: Request<v1::SettleRequest>) -> Answer<v1::SettleResponse> {
        answer(
            request,
            |requester, v1::SettleRequest { source, request, settlements }| async move {
                let (source, settlements) =
                    (or_default(source)?, convert::to_settlements(settlements)?);
                requester
                    .settle(source, request.map(to_sequence), settlements)
                    .await
                    .map(convert::settled)
            },
        )
        .await
    }

    async fn peek(&self, request: Request<v1::PeekRequest>) -> Answer<v1::PeekResponse> {
        answer(request, |requester, request| async move {
            let (source, peek) = convert::to_peek(request)?;
            let (runs, next_sequence_number) = requester.peek(source, peek).await?;
            Ok(v1::PeekResponse { runs: convert::runs(runs)?, next_sequence_number })
        })
        .await
    }

    async fn accept_session(
        &self,
        request: Request<v1::AcceptSessionRequest>,
    ) -> Answer<v1::AcceptSessionResponse> {
        answer(request, |requester, request| async move {
            let v1::AcceptSessionRequest { source, session_id, wait, holder, request } = request;
            let which = (session_id, from_duration(wait.unwrap_or_default()));
            let accepted = requester.accept_session(
                or_default(source)?,
                request.map(to_sequence),
                which,
                holder,
            );
            Ok(v1::AcceptSessionResponse { session: accepted.await?.map(Into::into) })
        })
        .await
    }

    async fn renew_session(&self, request: Request<v1::SessionRequest>) -> Answer<v1::SessionLock> {
        answer(request, |requester, request| async move {
            let (source, lock) = convert::to_session(request)?;
            requester.renew_session(source, lock).await.map(Into::into)
        })
        .await
    }

    async fn close_session(
        &self,
        request: Request<v1::SessionRequest>,
    ) -> Answer<v1::CloseSessionResponse> {
        answer(request, |requester, request| async move {
            let (source, lock) = convert::to_session(request)?;
            requester.close_session(source, lock).await.map(|()| v1::CloseSessionResponse {})
        })
        .await
    }

    async fn get_session_state(
        &self,
        request: Request<v1::SessionRequest>,
    ) -> Answer<v1::SessionState> {
        answer(request, |requester, request| async move {
            let (source, lock) = convert::to_session(request)?;
            Ok(v1::SessionState { state: requester.session_state(source, lock).await? })
        })
        .await
    }

    async fn set_session_state(
        &self,
        request: Request<v1::SetSessionStateRequest>,
    ) -> Answer<v1::SetSessionStateResponse> {
        answer(request, |requester, request| async move {
            let v1::SetSessionStateRequest { source, session: lock, state, request } = request;
            let (source, lock) = convert::to_session(v1::SessionRequest { source, session: lock })?;
            let (request, state) =
                (request.map(to_sequence), (lock, state.and_then(|it| it.state)));
            requester
                .transact(TransactionRequest::of_session_state(request, source, state))
                .await?;
            Ok(v1::SetSessionStateResponse {})
        })
        .await
    }

    async fn transact(
        &self,
        request: Request<v1::TransactRequest>,
    ) -> Answer<v1::TransactResponse> {
        answer(request, |requester, request| async move {
            requester
                .transact(convert::to_transaction(request)?)
                .await
                .map(|()| v1::TransactResponse {})
        })
        .await
    }
}
