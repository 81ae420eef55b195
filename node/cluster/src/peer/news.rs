//! Both ends of the news that a leader gives to nodes without a replica.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_stream::stream;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use tercet_engine::{Effect, decode, encode};
use tercet_model::{NodeId, ShardId};
use tokio::sync::broadcast::error::{RecvError, TryRecvError};
use tokio::time::{sleep, timeout};
use tonic::Status;

use super::wire::{self, FollowRequest, required};
use super::{CALL_TIMEOUT, Peers, Traffic, promptly};
use crate::Shard;
use crate::raft::{LeaderId, Vote};

/// A leader that has nothing to say says so this often.
const KEEP_ALIVE: Duration = Duration::from_millis(100);
/// Lets the effects of a busy shard travel together.
const MIN_PAUSE: Duration = Duration::from_millis(1);

pub(crate) struct News {
    /// How many entries the leader had applied after the effects.
    pub applied: u64,
    /// `None` if any may have been missed, as in the first news.
    pub effects: Option<Vec<Effect>>,
}

impl Peers {
    /// Fails unless `node` leads the shard. The news ends when it no longer does, or falls silent.
    pub(crate) async fn follow(
        &self,
        shard: ShardId,
        node: NodeId,
    ) -> Result<(LeaderId, BoxStream<'static, News>), Status> {
        let mut client = self.client(node, Traffic::Control)?;
        let mut messages = promptly(client.follow(FollowRequest { shard: shard.0 })).await?;
        let first = timeout(CALL_TIMEOUT, messages.message()).await.ok().transpose()?.flatten();
        let mut next = Some(required::<wire::News>(first)?);
        let leader: Vote = required(next.as_ref().and_then(|first| first.leader))?;
        let news = stream! {
            while let Some(wire::News { applied, effects, .. }) = next {
                yield News { applied, effects: effects.and_then(|effects| decode(&effects).ok()) };
                next = timeout(CALL_TIMEOUT, messages.message()).await.ok().and_then(|it| it.ok()?);
            }
        };
        Ok((leader.leader_id, news.boxed()))
    }
}

pub(super) fn publish(shard: Arc<Shard>) -> impl Stream<Item = Result<wire::News, Status>> {
    let mut relay = shard.watchers.relay();
    let lead = move || {
        let replica = shard.replica().filter(|it| it.is_leader() && !it.is_cut_off())?;
        Some((replica.known_leader()?, replica.applied()))
    };
    stream! {
        let (leader, mut effects) = (lead().map(|(leader, _)| leader), None);
        while let Some((leader_id, applied)) = lead().filter(|&(now, _)| Some(now) == leader) {
            let encoded = effects.as_ref().map(|effects: &HashSet<_>| encode(effects).into());
            let leader = Some(Vote { leader_id, committed: true }.into());
            yield Ok(wire::News { leader, applied, effects: encoded });

            sleep(MIN_PAUSE).await;
            effects = match timeout(KEEP_ALIVE, relay.recv()).await {
                Ok(Ok(first)) => Some(HashSet::from([first])),
                Ok(Err(RecvError::Lagged(_) | RecvError::Closed)) => None,
                Err(_) => Some(HashSet::new()),
            };
            loop {
                match relay.try_recv() {
                    Ok(effect) => effects.iter_mut().for_each(|effects| _ = effects.insert(effect)),
                    Err(TryRecvError::Lagged(_)) => effects = None,
                    Err(TryRecvError::Empty | TryRecvError::Closed) => break,
                }
            }
        }
    }
}
