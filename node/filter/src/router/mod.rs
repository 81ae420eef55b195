//! Decides which subscriptions take a message.

mod demands;
mod index;
#[cfg(test)]
mod tests;

use index::Index;
use tercet_model::{Changes, Destination, EntityId, Error, Result, Route, Rule};

use crate::Facts;
use crate::eval::{Subject, for_any_message};
use crate::rule::{CompiledRule, Verdict};

const DEAD_LETTER_REASON: &str = "FilterException";

/// A subscription, as far as routing goes.
#[derive(Clone, Debug)]
pub struct Subscriber {
    pub id: EntityId,
    /// Its rules see only the messages of which no ordinary subscription makes a copy.
    pub catch_all: bool,
    /// A message on which a rule fails goes to its dead letters.
    pub dead_letter_rule_errors: bool,
    pub rules: Vec<Rule>,
}

/// The compiled rules of all a topic's subscriptions.
#[derive(Debug)]
pub struct Router {
    ordinary: RuleSet,
    catch_all: RuleSet,
    constant_route: Option<Route>,
}

#[derive(Debug)]
struct RuleSet {
    /// By subscription, and within one in the order given.
    rules: Vec<OwnedRule>,
    index: Index,
}

#[derive(Debug)]
struct OwnedRule {
    subscription: EntityId,
    dead_letters_faults: bool,
    rule: CompiledRule,
}

impl Router {
    /// Fails only on a rule that [`check_rule`](crate::check_rule) refuses.
    pub fn new(mut subscribers: Vec<Subscriber>) -> Result<Self> {
        subscribers.sort_by_key(|subscriber| subscriber.id);
        let (catch_all, ordinary) = subscribers.into_iter().partition(|it| it.catch_all);
        let (ordinary, catch_all) = (RuleSet::new(ordinary)?, RuleSet::new(catch_all)?);
        let is_constant =
            ordinary.rules.iter().chain(&catch_all.rules).all(|it| it.rule.is_constant());
        let mut router = Self { ordinary, catch_all, constant_route: None };
        router.constant_route = is_constant.then(|| for_any_message(|facts| router.route(facts)));
        Ok(router)
    }

    /// The route of every message, if no rule looks at messages (`1=1` and `1=0` count as constant).
    pub fn constant_route(&self) -> Option<&Route> {
        self.constant_route.as_ref()
    }

    /// Each subscription's copies come in this order: the one for its rules without an action, one
    /// for each rule with an action, and a dead one for the first rule that failed.
    pub fn route(&self, facts: Facts<'_>) -> Route {
        self.route_among(facts, |set| set.index.candidates(facts))
    }

    /// Evaluates the rules at the ascending positions that `choose` gives.
    fn route_among(&self, facts: Facts<'_>, choose: impl Fn(&RuleSet) -> Vec<usize>) -> Route {
        let subject = Subject::new(facts);
        let copies = self.ordinary.copies(&choose(&self.ordinary), &subject);
        if !copies.is_empty() {
            return Route { copies, is_unmatched: false };
        }
        let copies = self.catch_all.copies(&choose(&self.catch_all), &subject);
        Route { copies, is_unmatched: true }
    }
}

impl RuleSet {
    fn new(subscribers: Vec<Subscriber>) -> Result<Self> {
        let mut rules = Vec::with_capacity(subscribers.iter().map(|it| it.rules.len()).sum());
        for Subscriber { id, dead_letter_rule_errors, rules: written, .. } in subscribers {
            for rule in &written {
                let rule = CompiledRule::new(rule).map_err(|error| {
                    let message = format!("rule {} of subscription {id}: {error}", rule.name);
                    Error::new(error.kind(), message)
                })?;
                if !rule.condition.is_never_true() {
                    let dead_letters_faults = dead_letter_rule_errors;
                    rules.push(OwnedRule { subscription: id, dead_letters_faults, rule });
                }
            }
        }
        let index = Index::new(rules.iter().map(|it| &it.rule.condition.predicate));
        Ok(Self { rules, index })
    }

    fn copies(&self, positions: &[usize], subject: &Subject<'_>) -> Vec<Destination> {
        let mut copies = Vec::new();
        let owner = |position: usize| self.rules[position].subscription;
        for positions in positions.chunk_by(|&a, &b| owner(a) == owner(b)) {
            let subscription = owner(positions[0]);
            let copy = |is_dead, changes| Destination { subscription, is_dead, changes };
            let (first, mut is_taken, mut dead) = (copies.len(), false, None);
            for &position in positions {
                let OwnedRule { dead_letters_faults, rule, .. } = &self.rules[position];
                match rule.judge(subject) {
                    Ok(Verdict::Take) => is_taken = true,
                    Ok(Verdict::TakeChanged(changes)) => copies.push(copy(false, Some(changes))),
                    Err(fault) if *dead_letters_faults && dead.is_none() => {
                        let text = format!("rule {}: {fault}", rule.name);
                        let changes = Changes::dead_letter(DEAD_LETTER_REASON, Some(&text));
                        dead = Some(copy(true, Some(changes.into())));
                    }
                    Ok(Verdict::Ignore) | Err(_) => {}
                }
            }
            if is_taken {
                copies.insert(first, copy(false, None));
            }
            copies.extend(dead);
        }
        copies
    }
}
