//! Settles messages by their lock tokens.

use std::collections::BTreeMap;
use std::sync::Arc;

use tercet_amqp_codec::{Item, own_form, to_value};
use tercet_broker::retry::{Numbers, persist_change};
use tercet_broker::{Broker, Requester};
use tercet_model::limits::{MAX_SETTLED_MESSAGES, MAX_TRANSACTION_BYTES};
use tercet_model::{
    Changes, Error, ErrorKind, LockToken, Outcome, Result, Settlement, Source, Timestamp,
    partition_of,
};

/// The properties that a map sets. A null leaves one as it is, as for a reason that is not given.
pub(crate) fn changes_in(map: Item<'_>) -> Changes {
    let mut changes = Changes::default();
    let given = map.entries().filter(|(_, value)| !value.is_null());
    for (name, item) in given.filter_map(|(name, value)| Some((name.text()?, value))) {
        let value = to_value(item);
        if let Some(form) = own_form(item, &value) {
            changes.amqp_forms.insert(name.to_owned(), form.into());
        }
        changes.properties.insert(name.to_owned(), Some(value));
    }
    changes
}

/// Gives each of the `tokens` a settlement of its own, and so a copy of the `changes`.
pub(crate) fn settlements(
    tokens: impl ExactSizeIterator<Item = LockToken>,
    outcome: Outcome,
    changes: &Changes,
) -> Result<impl Iterator<Item = Settlement>> {
    if changes.size().saturating_mul(tokens.len()) > MAX_TRANSACTION_BYTES {
        let message = format!(
            "one settlement adds at most {MAX_TRANSACTION_BYTES} bytes of properties to its messages together"
        );
        return Err(Error::new(ErrorKind::BatchTooLarge, message));
    }
    Ok(tokens.map(move |token| token.settled(outcome, Some(changes.clone()))))
}

/// One caller's settlements in one queue or subscription.
pub(crate) struct Settler {
    pub requester: Requester,
    pub source: Source,
    numbering: Numbering,
}

enum Numbering {
    Own(Numbers),
    /// A partition remembers each caller for days, which is too much for one request.
    Lent(Arc<Broker>),
}

impl Settler {
    pub(crate) fn new(requester: &Requester, source: &Source) -> Self {
        let numbering = Numbering::Own(Numbers::default());
        Self { requester: requester.clone(), source: source.clone(), numbering }
    }

    pub(crate) fn for_one_request(
        broker: &Arc<Broker>,
        requester: &Requester,
        source: &Source,
    ) -> Self {
        let numbering = Numbering::Lent(Arc::clone(broker));
        Self { requester: requester.clone(), source: source.clone(), numbering }
    }

    /// Gives all the `tokens` one outcome.
    pub(crate) async fn settle_alike(
        &mut self,
        tokens: impl IntoIterator<Item = LockToken>,
        outcome: Outcome,
    ) -> Vec<Result<Option<Timestamp>>> {
        let singles = tokens.into_iter().map(|token| token.settled(outcome, None)).collect();
        self.settle(singles).await
    }

    /// What has come of each settlement of one message, with when its lock expires if that was renewed.
    pub(crate) async fn settle(
        &mut self,
        singles: Vec<Settlement>,
    ) -> Vec<Result<Option<Timestamp>>> {
        let mut outcomes = vec![Ok(None); singles.len()];
        let mut by_partition = BTreeMap::<_, Vec<_>>::new();
        for (at, single) in singles.into_iter().enumerate() {
            by_partition.entry(partition_of(single.messages.start)).or_default().push((at, single));
        }
        for singles in
            by_partition.values().flat_map(|all| all.chunks(MAX_SETTLED_MESSAGES as usize))
        {
            // Each with the place in `singles` of its first message.
            let (mut settlements, mut starts) = (Vec::<Settlement>::new(), Vec::new());
            for (place, (_, next)) in singles.iter().enumerate() {
                match settlements.last_mut() {
                    Some(last)
                        if (last.lock, last.messages.end, last.outcome, &last.changes)
                            == (next.lock, next.messages.start, next.outcome, &next.changes) =>
                    {
                        last.messages.end = next.messages.end;
                    }
                    _ => {
                        settlements.push(next.clone());
                        starts.push(place);
                    }
                }
            }
            let Self { requester, source, numbering } = &mut *self;
            let (requester, source) = (&*requester, &*source);
            let settle = |request| requester.settle(source.clone(), request, settlements.clone());
            let settled = match numbering {
                Numbering::Own(numbers) => {
                    let request = numbers.issue();
                    persist_change(|| settle(request)).await
                }
                Numbering::Lent(broker) => broker.exactly_once(settle).await,
            };
            let shared = settled.as_ref().map(|it| it.locked_until).map_err(Error::clone);
            singles.iter().for_each(|&(at, _)| outcomes[at] = shared.clone());
            for (position, messages) in settled.map(|it| it.lost).unwrap_or_default() {
                let (start, first) =
                    (starts[position as usize], settlements[position as usize].messages.start);
                for message in messages {
                    let lost = Error::new(
                        ErrorKind::LockLost,
                        "the message's lock has expired, or it has been settled",
                    );
                    outcomes[singles[start + (message - first) as usize].0] = Err(lost);
                }
            }
        }
        outcomes
    }
}
