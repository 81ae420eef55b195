//! A compiled rule.

use tercet_model::{Changes, Filter, Result, Rule, RuleName};

use crate::action::Action;
use crate::eval::Subject;
use crate::{Condition, Fault};

/// Refuses a rule that cannot be compiled, with [`InvalidFilter`]. In a partitioned topic an action
/// may not `SET` or `REMOVE` `sys.SessionId`.
///
/// [`InvalidFilter`]: tercet_model::ErrorKind::InvalidFilter
pub fn check_rule(rule: &Rule, is_partitioned: bool) -> Result<()> {
    match CompiledRule::new(rule)?.action {
        Some(action) if is_partitioned => action.check_keeps_session(),
        _ => Ok(()),
    }
}

#[derive(Debug)]
pub(crate) struct CompiledRule {
    pub(crate) name: RuleName,
    pub(crate) condition: Condition,
    action: Option<Action>,
}

/// What a rule makes of a message.
pub(crate) enum Verdict {
    Ignore,
    Take,
    TakeChanged(Box<Changes>),
}

impl CompiledRule {
    pub(crate) fn new(rule: &Rule) -> Result<Self> {
        let condition = match &rule.filter {
            Filter::All => Condition::constant(true),
            Filter::Sql(sql) => Condition::compile(sql)?,
            Filter::Correlation(correlation) => Condition::correlation(correlation)?,
            Filter::Event(filter) => Condition::event(filter)?,
        };
        let action = rule.action.as_ref().map(Action::compile).transpose()?;
        Ok(Self { name: rule.name.clone(), condition, action })
    }

    /// Even `SET a = 1` looks at the message, for the type and the spelling that `a` has there.
    pub(crate) fn is_constant(&self) -> bool {
        self.action.is_none() && self.condition.predicate.is_constant()
    }

    pub(crate) fn judge(&self, subject: &Subject<'_>) -> Result<Verdict, Fault> {
        subject.budget.begin_rule();
        Ok(match (self.condition.holds(subject)?, &self.action) {
            (false, _) => Verdict::Ignore,
            (true, None) => Verdict::Take,
            (true, Some(action)) => Verdict::TakeChanged(action.run(&self.name, subject)?.into()),
        })
    }
}
