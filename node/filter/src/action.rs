//! A compiled action.

use tercet_model::limits::MAX_CHANGES_BYTES;
use tercet_model::{Changes, Field, Result, RuleName, Sql, Value};
use unicase::UniCase;

use crate::datum::Datum;
use crate::eval::{Scope, Subject};
use crate::fault::{At, Cause, Flaw};
use crate::system::Writable;
use crate::tree::{Statement, Target};
use crate::{Fault, syntax};

const NOUN: &str = "action";
/// The property that says which rule made a copy.
const RULE_NAME: &str = "RuleName";

#[derive(Debug)]
pub(crate) struct Action {
    statements: Vec<Statement>,
    text: Box<str>,
}

/// The changes that an action has made so far.
struct Draft<'s, 'a> {
    subject: &'s Subject<'a>,
    changes: Changes,
}

impl Action {
    pub(crate) fn compile(sql: &Sql) -> Result<Self> {
        let statements = syntax::action(sql).map_err(|flaw| flaw.refusal(NOUN, &sql.text))?;
        Ok(Self { statements, text: sql.text.as_str().into() })
    }

    /// Refuses it if it could move a message to a session that lies in another partition.
    pub(crate) fn check_keeps_session(&self) -> Result<()> {
        let changes_session = |statement: &&Statement| {
            matches!(statement.target, Target::System(Writable::Field(Field::SessionId)))
        };
        self.statements.iter().find(changes_session).map_or(Ok(()), |statement| {
            let cause = "in a partitioned topic, an action cannot change sys.SessionId";
            Err(statement.at.flaw(cause).refusal(NOUN, &self.text))
        })
    }

    pub(crate) fn run(&self, rule: &RuleName, subject: &Subject<'_>) -> Result<Changes, Fault> {
        let mut draft = Draft { subject, changes: Changes::default() };
        At(0)
            .blame(draft.write(RULE_NAME, Some(rule.as_str().into())))
            .and_then(|()| self.statements.iter().try_for_each(|it| draft.execute(it)))
            .map_err(|flaw| flaw.fault(NOUN, &self.text))?;
        Ok(draft.changes)
    }
}

impl<'a> Draft<'_, 'a> {
    fn scope(&self) -> Scope<'_, 'a> {
        Scope { subject: self.subject, changes: &self.changes }
    }

    fn execute(&mut self, Statement { at, target, value }: &Statement) -> Result<(), Flaw> {
        let value = value.as_ref().map(|value| self.scope().value(value)).transpose()?;
        at.blame(self.subject.budget.spend_on_building(value.as_ref().map_or(0, Datum::size)))?;
        let value = value.map(Datum::into_owned);
        at.blame(match (target, value) {
            (Target::System(system), value) => {
                self.set_system(*system, &value.unwrap_or(Datum::Null))
            }
            (Target::User(name), Some(value)) => self.set_user(name, value),
            (Target::User(name), None) => self.write(name, None),
        })?;
        if self.changes.size() > MAX_CHANGES_BYTES {
            return Err(at.flaw(format!("the changes take more than {MAX_CHANGES_BYTES} bytes")));
        }
        Ok(())
    }

    fn set_system(&mut self, system: Writable, value: &Datum<'_>) -> Result<(), Cause> {
        let mut changes = system.assign(value)?;
        // A message whose partition key differs from its session could not be sent on.
        if let Some(session @ Some(_)) = changes.fields.get(&Field::SessionId)
            && self.subject.facts.message.field(Field::PartitionKey).is_some()
        {
            changes.fields.insert(Field::PartitionKey, session.clone());
        }
        self.changes.merge(changes);
        Ok(())
    }

    fn set_user(&mut self, name: &str, value: Datum<'_>) -> Result<(), Cause> {
        let old = self.scope().user_property(name)?;
        let name = old.map_or(name, |(spelling, _)| spelling).to_owned();
        let value = value.into_value(old.map(|(_, value)| value));
        self.write(&name, Some(value))
    }

    /// Removes every spelling of `name`, then gives this one the value.
    fn write(&mut self, name: &str, value: Option<Value>) -> Result<(), Cause> {
        let Subject { properties, budget, .. } = self.subject;
        budget.spend_on_names(name, &self.changes)?;
        let changed = &mut self.changes.properties;
        let folded = UniCase::new(name);
        changed.retain(|other, _| UniCase::new(other) != folded);
        for (spelling, _) in properties.spellings(name) {
            budget.spend_on_building(size_of::<u64>() + spelling.len())?;
            changed.insert(spelling.clone(), None);
        }
        if value.is_some() {
            changed.insert(name.to_owned(), value);
        }
        Ok(())
    }
}
