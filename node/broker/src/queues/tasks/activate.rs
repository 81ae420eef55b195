//! Applies a topic's rules to its scheduled messages whose time has come.

use std::ops::Range;

use tercet_engine::queues::{self, Action};
use tercet_model::{Field, Message, Result, SequenceNumber, SubQueue};

use crate::queues::routing::Routes;
use crate::queues::{Queue, bodies};
use crate::{Broker, computed, deadline};

impl Broker {
    pub(super) async fn activate(&self, queue: &Queue) -> Result<()> {
        let (topic, Queue { shard, key }) = (self.owner_of(queue)?, queue);
        let (routing, now) = (self.routing(&topic).await?, shard.now());
        let max_count = topic.safe_batch_messages() as u32;
        let runs =
            shard.read(|table| queues::movable(table, *key, SubQueue::Main, max_count.into()))?;
        // Constant rules need no bodies, and take whole runs.
        let mut stretches = Vec::new();
        if routing.constant().is_some() {
            let stand_in = |session: Option<String>| Message {
                fields: session.map(|id| (Field::SessionId, id)).into_iter().collect(),
                ..Message::default()
            };
            stretches
                .extend(runs.into_iter().map(|run| (run.messages, stand_in(run.traits.session))));
        } else {
            for loaded in bodies::load(shard, runs).await? {
                stretches
                    .extend(loaded.run.messages.clone().map(|it| it..it + 1).zip(loaded.decode()?));
            }
        }
        let action = computed(move || {
            let (mut routes, mut picks) =
                (Routes::default(), Vec::<(Range<SequenceNumber>, u32)>::new());
            for (messages, message) in stretches {
                let route = routes.choose(&routing, &message, now);
                routes.count_run(message.field(Field::SessionId));
                let joined = picks
                    .pop_if(|(last, its_route)| (last.end, *its_route) == (messages.start, route));
                picks.push((
                    joined.map_or(messages.start, |(last, _)| last.start)..messages.end,
                    route,
                ));
                if routes.are_too_many() {
                    break;
                }
            }
            Ok(Action::Activate { routing: routing.version, routes: routes.list, picks })
        });
        queue.commit(None, action.await?, deadline()).await.map(drop)
    }
}
