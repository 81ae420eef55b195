//! Opens a receiver's stream, which a pump then fills.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use futures::future::try_join_all;
use futures::{Stream, StreamExt, stream};
use tercet_engine::Effect;
use tercet_engine::queues::{Receiver, SessionRef};
use tercet_model::{LockId, PartitionId, Result, SessionLock, Source};
use tokio::sync::mpsc;

use super::Delivered;
use super::line::Line;
use super::pump::{Handover, Pump};
use super::settle::Held;
use crate::access::{Operation, Resource};
use crate::{Requester, deadline};

pub struct Receiving {
    pub source: Source,
    /// Completes each message before it is handed over.
    pub deletes: bool,
    pub session: Option<SessionLock>,
    pub resumption: Option<Resumption>,
}

/// Lets a stream take over from one that broke.
pub struct Resumption {
    pub receiver: Receiver,
    /// By partition, the last lock whose messages have arrived.
    pub last_locks: BTreeMap<PartitionId, LockId>,
}

/// What a receiver says about how many messages it wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credit {
    More(u32),
    /// Takes back what is left. An empty delivery follows the last one that was under way.
    Revoke,
    /// The same, once what is there now has been delivered.
    Drain,
}

impl Requester {
    /// The stream ends when `credits` does.
    pub async fn receive<Credits: Stream<Item = Credit> + Send + 'static>(
        &self,
        receiving: Receiving,
        credits: Credits,
    ) -> Result<impl Stream<Item = Result<Vec<Delivered>>> + use<Credits>> {
        self.receive_in(None, receiving, credits).await
    }

    /// The same from one `partition`, if that is given and no session is.
    pub async fn receive_in<Credits: Stream<Item = Credit> + Send + 'static>(
        &self,
        partition: Option<PartitionId>,
        Receiving { source, deletes, session, resumption }: Receiving,
        credits: Credits,
    ) -> Result<impl Stream<Item = Result<Vec<Delivered>>> + use<Credits>> {
        let (broker, session, deadline) = (&self.broker, session.map(SessionRef::from), deadline());
        let (source, session, resumption) = (&source, &session, &resumption);
        let mut call = self.begin(Operation::Receive, Resource::source(source))?;
        let open = call.on_entity(source, deadline, |found| async move {
            let entity = found.entity();
            let line = match (session, partition) {
                (Some(session), _) => {
                    let queue = broker.queue_of_session(entity, &session.id)?;
                    Line::new(vec![queue], Effect::SessionChanged(entity.id, session.lock))
                }
                (None, Some(id)) => {
                    Line::new(vec![broker.queue(entity, id)?], Effect::QueueChanged(entity.id))
                }
                (None, None) => broker.lines.of(broker.queues(entity)?, source.sub_queue),
            };
            let pump = Pump {
                id: rand::random(),
                broker: Arc::clone(broker),
                source: Source { path: entity.path.clone(), id: Some(entity.id), ..*source },
                deletes,
                session: session.clone(),
                receiver: resumption.as_ref().map(|it| it.receiver),
                line,
                credit: AtomicU64::new(0),
            };
            try_join_all(
                pump.line.queues().iter().map(|it| pump.open(it, resumption.as_ref(), deadline)),
            )
            .await?;
            Ok(pump)
        });
        let (open, (sender, mut handovers)) = (open.await, mpsc::channel::<Handover>(1));
        let (pump, broker) = (call.end(open)?, Arc::clone(broker));
        let name = pump.source.path.to_string();
        tokio::spawn(async move {
            if let Err(error) = pump.run(&call, pin!(credits), &sender).await {
                _ = sender.send(Err(error)).await;
            }
        });
        Ok(stream::poll_fn(move |cx| handovers.poll_recv(cx)).map(move |handover| {
            let (runs, held) = handover?;
            broker.observe_delivery(&name, &runs);
            held.into_iter().for_each(Held::hand_over);
            Ok(runs)
        }))
    }
}
