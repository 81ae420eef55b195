//! ```text
//! statements = statement {{";" | ","} statement} {";" | ","}
//! statement  = SET property "=" expression | REMOVE property
//! ```

use super::{Parsed, Parser, Token};
use crate::datum::Comparison;
use crate::limits::MAX_STATEMENTS;
use crate::system::Writable;
use crate::tree::{Expr, Property, Statement, Target};

impl Parser<'_> {
    pub(super) fn statements(&mut self) -> Parsed<Vec<Statement>> {
        let mut statements = Vec::new();
        while *self.peek() != Token::End {
            if statements.len() == MAX_STATEMENTS {
                return Err(self
                    .at()
                    .flaw(format!("it has more than {MAX_STATEMENTS} statements")));
            }
            statements.push(self.statement()?);
            while self.eat(&Token::Mark(';')) || self.eat(&Token::Mark(',')) {}
        }
        Ok(statements)
    }

    fn statement(&mut self) -> Parsed<Statement> {
        let at = self.at();
        let is_set = match self.take() {
            Token::Word(verb) if verb.eq_ignore_ascii_case("SET") => true,
            Token::Word(verb) if verb.eq_ignore_ascii_case("REMOVE") => false,
            _ => return Err(at.flaw("expected SET or REMOVE")),
        };
        let target = match self.property()? {
            Property::System(system) => Target::System(at.blame(system.writable())?),
            Property::User(name) => Target::User(name),
        };
        if !is_set {
            if let Target::System(Writable::TimeToLive) = target {
                return Err(at.flaw("a time to live can be set, but not removed"));
            }
            return Ok(Statement { at, target, value: None });
        }
        self.expect(&Token::Comparison(Comparison::Equal), "=")?;
        let value_at = self.at();
        let value = self.expression()?;
        // Better to refuse it now than to fail on every message.
        if let (Target::System(system), Expr::Constant(value)) = (&target, &value) {
            value_at.blame(system.assign(value))?;
        }
        Ok(Statement { at, target, value: Some(value) })
    }
}
