//! Accepting sessions, and what their holders do.

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use tercet_engine::queues::{Action, SessionRef};
use tercet_engine::{Reply, query};
use tercet_model::limits::REQUEST_TIMEOUT;
use tercet_model::{
    Entity, Error, ErrorKind, Field, ProducerSequence, Result, SessionLock, Source, SubQueue,
    check_display_name,
};
use tokio::time::{Instant, timeout_at};

use super::{Queue, bodies};
use crate::access::Operation;
use crate::{Broker, Requester, deadline, unexpected};

const MAX_WAIT: Duration = REQUEST_TIMEOUT.checked_div(2).unwrap();

impl Requester {
    /// Locks the session `id`, or else the next that is or becomes free within `wait`.
    pub async fn accept_session(
        &self,
        source: Source,
        request: Option<ProducerSequence>,
        (id, wait): (Option<String>, Duration),
        holder: String,
    ) -> Result<Option<SessionLock>> {
        check_display_name("holder", &holder)?;
        require_main(&source)?;
        let (until, deadline) = (Instant::now() + wait.min(MAX_WAIT), deadline());
        let (broker, id, action) =
            (&self.broker, &id, &Action::Accept { session: id.clone(), holder });
        self.on_entity(Operation::AcceptSession, &source, deadline, |found| async move {
            let entity = found.entity();
            let reply = match id {
                Some(id) => Some(
                    broker
                        .queue_of_session(entity, id)?
                        .commit(request, action.clone(), deadline)
                        .await?,
                ),
                None => broker.accept_next(entity, request, action, until, deadline).await?,
            };
            reply.map(session_lock).transpose()
        })
        .await
    }

    pub async fn renew_session(&self, source: Source, session: SessionLock) -> Result<SessionLock> {
        session_lock(self.act_in_session(source, session, Action::RenewSession).await?)
    }

    /// Its unsettled messages do not count as failed.
    pub async fn close_session(&self, source: Source, session: SessionLock) -> Result<()> {
        self.act_in_session(source, session, Action::CloseSession).await.map(drop)
    }

    pub async fn session_state(
        &self,
        source: Source,
        session: SessionLock,
    ) -> Result<Option<Bytes>> {
        require_main(&source)?;
        let (session, deadline) = (&SessionRef::from(session), deadline());
        self.on_entity(Operation::HoldSession, &source, deadline, |found| async move {
            let Queue { shard, key } = self.broker.queue_of_session(found.entity(), &session.id)?;
            shard.catch_up(deadline).await?;
            // It may be replaced while it is being read.
            loop {
                let state =
                    shard.ask(query::session_state(key, session.clone(), shard.now())).await?;
                let Some(body) = state.and_then(|state| state.body) else {
                    return Ok(state.map(|_| Bytes::new()));
                };
                if let Some(items) = bodies::read(&shard, &[(body, 1)]).await?.remove(0) {
                    return Ok(Some(items.bytes));
                }
            }
        })
        .await
    }

    async fn act_in_session(
        &self,
        source: Source,
        session: SessionLock,
        action: fn(SessionRef) -> Action,
    ) -> Result<Reply> {
        require_main(&source)?;
        let (session, deadline) = (&SessionRef::from(session), deadline());
        self.on_entity(Operation::HoldSession, &source, deadline, |found| async move {
            let queue = self.broker.queue_of_session(found.entity(), &session.id)?;
            queue.commit(None, action(session.clone()), deadline).await
        })
        .await
    }
}

impl Broker {
    pub(super) fn queue_of_session(&self, entity: &Entity, id: &str) -> Result<Queue> {
        Field::SessionId.check(id)?;
        self.queue(entity, entity.partition_of_session(id))
    }

    async fn accept_next(
        &self,
        entity: &Entity,
        request: Option<ProducerSequence>,
        action: &Action,
        until: Instant,
        deadline: Instant,
    ) -> Result<Option<Reply>> {
        let line = self.lines.of(self.queues(entity)?, SubQueue::Main);
        let claim = || line.claim(|| 1, |queue| queue.shard.ask(query::free_sessions(queue.key)));
        // With one partition, a retry that finds a free session meets its original by itself.
        let mut at_once =
            (line.queues().len() == 1).then(|| claim().now_or_never()?.ok()).flatten();
        if at_once.is_none() {
            self.catch_up(entity.used_shards(), deadline).await?;
            for Queue { shard, key } in line.queues() {
                let Some(request) = request else { break };
                if let Some(original) = shard.ask(query::recall(Some(*key), request)).await? {
                    return Ok(Some(original));
                }
            }
        }
        loop {
            let claim = match at_once.take() {
                Some(claim) => claim,
                None => match timeout_at(until, claim()).await {
                    Ok(claim) => claim?,
                    Err(_) => return Ok(None),
                },
            };
            let queue = claim.queue();
            // The claim must last until this node's reads show what has come of it.
            match queue.commit(request, action.clone(), deadline).await {
                Err(none) if none.kind() == ErrorKind::MessageNotFound => {
                    queue.shard.catch_up(deadline).await?
                }
                Ok(Reply::Session(session)) => {
                    _ = queue.shard.await_applied(session.lock.0, deadline).await;
                    return Ok(Some(Reply::Session(session)));
                }
                outcome => return outcome.map(Some),
            }
        }
    }
}

pub(super) fn require_main(source: &Source) -> Result<()> {
    let is_main = source.sub_queue == SubQueue::Main;
    is_main.then_some(()).ok_or_else(|| Error::invalid("dead letters are not received by session"))
}

fn session_lock(reply: Reply) -> Result<SessionLock> {
    match reply {
        Reply::Session(session) => Ok(session),
        other => Err(unexpected(other)),
    }
}
