//! ```text
//! expression = product {("+" | "-") product}
//! product    = factor {("*" | "/" | "%") factor}
//! factor     = ("+" | "-") factor | "(" expression ")" | call | property | constant | parameter
//! property   = [scope "."] name
//! ```

use super::{Keyword, Parsed, Parser, Token};
use crate::datum::{Datum, Operator, Sign};
use crate::fault::{At, Cause};
use crate::system::System;
use crate::tree::{Expr, Property};

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        self.chain(&[Operator::Add, Operator::Subtract], Self::product)
    }

    fn product(&mut self) -> Parsed<Expr> {
        self.chain(&[Operator::Multiply, Operator::Divide, Operator::Remainder], Self::factor)
    }

    fn chain(
        &mut self,
        operators: &[Operator],
        operand: fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let first = operand(self)?;
        let mut rest = Vec::new();
        while let Token::Operator(operator) = *self.peek()
            && operators.contains(&operator)
        {
            let at = self.at();
            self.take();
            rest.push((at, operator, operand(self)?));
        }
        rest.shrink_to_fit();
        Ok(if rest.is_empty() { first } else { Expr::Chain(first.into(), rest) })
    }

    fn factor(&mut self) -> Parsed<Expr> {
        let at = self.at();
        let is_call = self.ahead().nth(1) == Some(&Token::Mark('('));
        match *self.peek() {
            Token::Operator(Operator::Add) => self.signed(Sign::Plus),
            Token::Operator(Operator::Subtract) => self.signed(Sign::Minus),
            Token::Mark('(') => self.parenthesised(Self::expression),
            Token::Word(function) if is_call => self.call(function),
            Token::Word(_) | Token::QuotedName(_) => Ok(Expr::Property(at, self.property()?)),
            _ => at.blame(self.constant()).map(Expr::Constant),
        }
    }

    fn signed(&mut self, sign: Sign) -> Parsed<Expr> {
        let at = self.at();
        self.take();
        Ok(match self.nested(Self::factor)? {
            // The index knows only constants, and `-1` should be one.
            Expr::Constant(value) => Expr::Constant(at.blame(sign.apply(value))?),
            operand => Expr::Signed(at, sign, operand.into()),
        })
    }

    fn call(&mut self, function: &str) -> Parsed<Expr> {
        let at = self.at();
        self.take();
        match function.to_ascii_lowercase().as_str() {
            "newid" => self.parenthesised(|_| Ok(Expr::NewId)),
            "property" | "p" => self.parenthesised(Self::expression).map(|name| lookup(at, name)),
            _ => Err(at.flaw("there is no such function; there are newid(), property() and p()")),
        }
    }

    pub(super) fn property(&mut self) -> Parsed<Property> {
        let at = self.at();
        let mut name = self.name()?;
        if self.eat(&Token::Mark('.')) {
            let scope = std::mem::replace(&mut name, self.name()?).to_ascii_lowercase();
            if !["sys", "user"].contains(&scope.as_str()) || *self.peek() == Token::Mark('.') {
                return Err(at.flaw(
                    "only sys. or user. may precede a name; write one with dots as [order.id]",
                ));
            }
            if scope == "sys" {
                return at.blame(System::named(&name)).map(Property::System);
            }
        }
        Ok(Property::User(name.into()))
    }

    fn name(&mut self) -> Parsed<String> {
        let at = self.at();
        match self.take() {
            Token::Word(name) => Ok(name.to_owned()),
            Token::QuotedName(name) => Ok(name),
            other => Err(at.flaw(unexpected(&other, "the name of a property"))),
        }
    }

    fn constant(&mut self) -> Result<Datum<'static>, Cause> {
        match self.take() {
            Token::Keyword(Keyword::Null) => Ok(Datum::Null),
            Token::Keyword(Keyword::True) => Ok(Datum::Bool(true)),
            Token::Keyword(Keyword::False) => Ok(Datum::Bool(false)),
            Token::Text(text) => Ok(Datum::Text(text.into())),
            Token::Number(digits) => number(digits).ok_or_else(|| "the number is too large".into()),
            Token::Parameter(name) => self.parameters.expand(name),
            other => Err(unexpected(&other, "a property or a value")),
        }
    }
}

fn lookup(at: At, name: Expr) -> Expr {
    match name {
        Expr::Constant(Datum::Text(name)) => Expr::Property(at, Property::User(name.into())),
        name => Expr::Lookup(at, name.into()),
    }
}

fn number(digits: &str) -> Option<Datum<'static>> {
    if digits.contains(['.', 'e', 'E']) {
        digits.parse().ok().filter(|value: &f64| value.is_finite()).map(Datum::Double)
    } else {
        digits.parse().map(Datum::Int).or_else(|_| digits.parse().map(Datum::Uint)).ok()
    }
}

fn unexpected(found: &Token<'_>, wanted: &str) -> Cause {
    match found {
        Token::Keyword(word) => {
            format!("expected {wanted}; if {word} is the name of a property, write it as [{word}]")
        }
        _ => format!("expected {wanted}"),
    }
}
