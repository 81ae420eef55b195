//! Tries a rule on a message that is not sent.

use tercet_filter::{Facts, Router, Subscriber, check_rule};
use tercet_model::{Destination, EntityId, Message, Result, Rule};

use super::require_short;
use crate::{Requester, computed};

/// What a subscription with just that rule would get.
pub enum Trial {
    Ignored,
    /// With the changes that the action makes.
    Taken(Message),
    /// The rule fails on it. The dead letter says why.
    Failed(Message),
}

impl Requester {
    /// Open to any token, since it reads nothing.
    pub async fn try_rule(&self, rule: Rule, mut message: Message) -> Result<Trial> {
        self.time_left()?;
        require_short(&rule)?;
        message.check()?;
        let enqueued = self.broker.cluster.now();
        computed(move || {
            check_rule(&rule, false)?;
            let (id, rules) = (EntityId(0), vec![rule]);
            let only = Subscriber { id, catch_all: false, dead_letter_rule_errors: true, rules };
            let facts =
                Facts { message: &message, enqueued, sequence_number: None, failed_deliveries: 0 };
            let copy = Router::new(vec![only])?.route(facts).copies.pop();
            Ok(copy.map_or(Trial::Ignored, |Destination { is_dead, changes, .. }| {
                changes.iter().for_each(|changes| changes.apply_to(&mut message));
                if is_dead { Trial::Failed(message) } else { Trial::Taken(message) }
            }))
        })
        .await
    }
}
