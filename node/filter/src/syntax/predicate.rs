//! ```text
//! predicate   = conjunction {OR conjunction}
//! conjunction = term {AND term}
//! term        = NOT term | "(" predicate ")" | EXISTS "(" property ")" | TRUE | FALSE | test
//! test        = expression (comparison expression | IS [NOT] NULL | [NOT] IN "(" list ")"
//!                           | [NOT] LIKE expression [ESCAPE expression])
//! ```

use super::{Keyword, Parsed, Parser, Token};
use crate::like::Pattern;
use crate::tree::{Expr, PatternSource, Predicate, Property};

impl Parser<'_> {
    pub(super) fn predicate(&mut self) -> Parsed<Predicate> {
        let terms = self.separated(&Token::Keyword(Keyword::Or), Self::conjunction)?;
        Ok(joined(terms, Predicate::Any))
    }

    fn conjunction(&mut self) -> Parsed<Predicate> {
        let terms = self.separated(&Token::Keyword(Keyword::And), Self::term)?;
        Ok(joined(terms, Predicate::All))
    }

    fn term(&mut self) -> Parsed<Predicate> {
        if self.eat_keyword(Keyword::Not) {
            self.nested(Self::term).map(not)
        } else if self.eat_keyword(Keyword::Exists) {
            self.parenthesised(Self::exists)
        } else if self.starts_operand() {
            self.test()
        } else if self.eat_keyword(Keyword::True) {
            Ok(Predicate::TRUE)
        } else if self.eat_keyword(Keyword::False) {
            Ok(Predicate::FALSE)
        } else if *self.peek() == Token::Mark('(') {
            self.parenthesised(Self::predicate)
        } else {
            self.test()
        }
    }

    /// Tells `(a + 1) > 2` from `(a > 1)`, and `TRUE = a` from `TRUE`, by the token that follows.
    fn starts_operand(&self) -> bool {
        let mut open = 0_usize;
        let mut ahead = self.ahead();
        ahead.find(|token| {
            match token {
                Token::Mark('(') => open += 1,
                Token::Mark(')') => open = open.saturating_sub(1),
                _ => {}
            }
            open == 0
        });
        matches!(
            ahead.next(),
            Some(
                Token::Comparison(_)
                    | Token::Operator(_)
                    | Token::Keyword(Keyword::Is | Keyword::Not | Keyword::In | Keyword::Like)
            )
        )
    }

    fn exists(&mut self) -> Parsed<Predicate> {
        let at = self.at();
        match self.expression()? {
            system @ Expr::Property(_, Property::System(_)) => Ok(not(Predicate::IsNull(system))),
            user @ (Expr::Property(..) | Expr::Lookup(..)) => Ok(Predicate::Exists(user)),
            _ => Err(at.flaw("EXISTS takes a property")),
        }
    }

    fn test(&mut self) -> Parsed<Predicate> {
        let at = self.at();
        let value = self.expression()?;
        if let Token::Comparison(comparison) = *self.peek() {
            self.take();
            return Ok(Predicate::Compare {
                at,
                left: value,
                comparison,
                right: self.expression()?,
            });
        }
        let is_null_test = self.eat_keyword(Keyword::Is);
        let is_negated = self.eat_keyword(Keyword::Not);
        let test = if is_null_test {
            self.expect(&Token::Keyword(Keyword::Null), "NULL")?;
            Predicate::IsNull(value)
        } else if self.eat_keyword(Keyword::In) {
            let list =
                self.parenthesised(|it| it.separated(&Token::Mark(','), Self::expression))?;
            Predicate::In { at, value, list }
        } else if self.eat_keyword(Keyword::Like) {
            Predicate::Like { at, value, pattern: self.pattern()?.into() }
        } else if is_negated {
            return Err(self.expected("IN or LIKE"));
        } else {
            return Err(self.expected("=, <>, <, <=, >, >=, IS, IN or LIKE"));
        };
        Ok(if is_negated { not(test) } else { test })
    }

    fn pattern(&mut self) -> Parsed<PatternSource> {
        let at = self.at();
        let pattern = self.expression()?;
        let escape = self.eat_keyword(Keyword::Escape).then(|| self.expression()).transpose()?;
        let constant = match (&pattern, &escape) {
            (Expr::Constant(pattern), None) => Pattern::new(pattern, None),
            (Expr::Constant(pattern), Some(Expr::Constant(it))) => Pattern::new(pattern, Some(it)),
            _ => return Ok(PatternSource::Computed { pattern, escape }),
        };
        at.blame(constant).map(PatternSource::Constant)
    }
}

fn joined(mut terms: Vec<Predicate>, join: fn(Vec<Predicate>) -> Predicate) -> Predicate {
    if terms.len() == 1 { terms.remove(0) } else { join(terms) }
}

fn not(predicate: Predicate) -> Predicate {
    Predicate::Not(predicate.into())
}
