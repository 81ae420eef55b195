//! Carries out what a receiver says of its deliveries. Whatever arrives during one commit shares the next.

use itertools::Itertools;
use tercet_amqp_codec::Item;
use tercet_model::{Changes, Error, ErrorKind, LockToken, Message, Outcome, SubQueue};
use tokio::sync::mpsc;

use crate::fault::Fault;
use crate::link::{LinkEnd, Ticket};
use crate::settling::{Settler, changes_in, settlements};
use crate::wire::{Answer, Disposition, State, Verdict};

const MAX_AT_ONCE: usize = 10_000;

/// Returns once the channel is closed and all is done.
pub(super) async fn settle_all(
    end: &LinkEnd,
    mut settler: Settler,
    in_session: bool,
    mut waiting: mpsc::UnboundedReceiver<(Disposition, Ticket)>,
) {
    let mut taken = Vec::new();
    while waiting.recv_many(&mut taken, MAX_AT_ONCE).await > 0 {
        // A settlement that is refused takes all in its commit with it, so those that may be go alone.
        let is_plain = |it: &(Disposition, Ticket)| {
            it.0.state.transaction.is_none() && it.0.state.details.len() <= 1
        };
        let is_dead = settler.source.sub_queue != SubQueue::Main;
        let may_share = |it: &(Disposition, Ticket)| {
            is_plain(it) && !(is_dead && it.0.state.verdict != Some(Verdict::Accepted))
        };
        for dispositions in taken.chunk_by(|a, b| may_share(a) && may_share(b)) {
            settle(end, &mut settler, in_session, dispositions).await;
        }
        taken = Vec::new();
    }
}

async fn settle(
    end: &LinkEnd,
    settler: &mut Settler,
    in_session: bool,
    dispositions: &[(Disposition, Ticket)],
) {
    let (mut singles, mut deliveries) = (Vec::new(), Vec::new());
    for (Disposition { deliveries: named, is_settled, state }, _) in dispositions {
        // Without a verdict, the lock is left to expire.
        let Some(verdict) = state.verdict else { continue };
        let (outcome, changes) = meaning(verdict, state);
        let answered = named.iter().map(|&(id, _)| (!is_settled).then_some(id));
        match settlements(named.iter().map(|&(_, tag)| LockToken::from(tag)), outcome, &changes) {
            Ok(each) => {
                singles.extend(each);
                deliveries.extend(answered.map(|id| (id, verdict)));
            }
            Err(error) => {
                let fault = Fault::from(error);
                state.transaction.iter().for_each(|id| end.shared.transactions.doom(id, &fault));
                end.settle(answered.flatten(), &Answer::Failed(fault));
            }
        }
    }
    let answers: Vec<_> = match &dispositions[0].0.state.transaction {
        Some(id) => {
            let added = end.shared.transactions.settle(id, &settler.source, singles, None);
            let answer = |verdict| {
                added
                    .clone()
                    .map_or_else(Answer::Failed, |()| Answer::Done(verdict, Some(id.clone())))
            };
            deliveries.iter().map(|&(_, verdict)| answer(verdict)).collect()
        }
        None => {
            let outcomes = settler.settle(singles).await.into_iter().zip(&deliveries);
            outcomes
                .map(|(it, &(_, verdict))| {
                    it.map_or_else(
                        |error| Answer::Failed(fault(error, in_session)),
                        |_| Answer::Done(verdict, None),
                    )
                })
                .collect()
        }
    };
    let wanted =
        deliveries.iter().zip(&answers).filter_map(|(&(id, _), answer)| Some((id?, answer)));
    for (answer, alike) in &wanted.chunk_by(|&(_, answer)| answer) {
        end.settle(alike.map(|(id, _)| id), answer);
    }
}

fn meaning(verdict: Verdict, state: &State) -> (Outcome, Changes) {
    let details = Item::of(&state.details);
    match verdict {
        Verdict::Accepted => (Outcome::Complete, Changes::default()),
        Verdict::Released => (Outcome::Release, Changes::default()),
        Verdict::Modified { is_undeliverable: false } => (Outcome::Abandon, changes_in(details)),
        Verdict::Modified { is_undeliverable: true } => (Outcome::Defer, changes_in(details)),
        Verdict::Rejected => {
            let [condition, description, info] = details.fields();
            let mut changes = changes_in(info);
            // Other clients than Azure's give their reason as any error's.
            if let Some(reason) = condition.text().filter(|&it| it != "com.microsoft:dead-letter") {
                let texts = [
                    (Message::DEAD_LETTER_REASON, Some(reason)),
                    (Message::DEAD_LETTER_DESCRIPTION, description.text()),
                ];
                for (name, text) in texts.into_iter().filter_map(|(name, text)| Some((name, text?)))
                {
                    changes.properties.entry(name.to_owned()).or_insert(Some(text.into()));
                }
            }
            (Outcome::DeadLetter, changes)
        }
    }
}

/// A message in a session has no lock but the session's.
fn fault(error: Error, in_session: bool) -> Fault {
    match error.kind() {
        ErrorKind::LockLost if in_session => {
            Error::new(ErrorKind::SessionLockLost, error.message()).into()
        }
        _ => error.into(),
    }
}
