//! From SQL text to the tree, by recursive descent. The first flaw ends it.

mod expression;
mod lexer;
mod parameters;
mod predicate;
mod statement;

use lexer::{Keyword, Token};
use parameters::Parameters;
use tercet_model::Sql;

use crate::fault::{At, Flaw};
use crate::limits::{MAX_DEPTH, MAX_TEXT_LEN};
use crate::tree::{Predicate, Statement};

type Parsed<T> = Result<T, Flaw>;

pub(crate) fn condition(sql: &Sql) -> Parsed<Predicate> {
    let mut parser = Parser::new(sql)?;
    let predicate = parser.predicate()?;
    if parser.eat(&Token::Mark(';')) {
        parser.expect(&Token::End, "nothing after the ;")?;
    }
    parser.expect(&Token::End, "AND, OR or the end")?;
    Ok(predicate)
}

pub(crate) fn action(sql: &Sql) -> Parsed<Vec<Statement>> {
    Parser::new(sql)?.statements()
}

struct Parser<'a> {
    /// Those that are left, with the next one last. [`Token::End`] is never taken.
    tokens: Vec<(At, Token<'a>)>,
    parameters: Parameters<'a>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn new(sql: &'a Sql) -> Parsed<Self> {
        if let Some((at, _)) = sql.text.char_indices().nth(MAX_TEXT_LEN) {
            return Err(At(at).flaw(format!("it is longer than {MAX_TEXT_LEN} characters")));
        }
        let mut tokens = lexer::tokens(&sql.text)?;
        if let [(at, Token::End)] = tokens[..] {
            return Err(at.flaw("it is empty"));
        }
        tokens.reverse();
        Ok(Self { tokens, parameters: Parameters::new(sql), depth: 0 })
    }

    fn ahead(&self) -> impl Iterator<Item = &Token<'a>> {
        self.tokens.iter().rev().map(|(_, token)| token)
    }

    fn peek(&self) -> &Token<'a> {
        self.ahead().next().unwrap_or(&Token::End)
    }

    /// The place of the next token.
    fn at(&self) -> At {
        self.tokens.last().expect("the end is never taken").0
    }

    fn take(&mut self) -> Token<'a> {
        self.tokens.pop_if(|(_, token)| *token != Token::End).map_or(Token::End, |(_, token)| token)
    }

    /// Takes the next token if it is this one.
    fn eat(&mut self, token: &Token<'_>) -> bool {
        let is_next = self.peek() == token;
        if is_next {
            self.take();
        }
        is_next
    }

    fn eat_keyword(&mut self, keyword: Keyword) -> bool {
        self.eat(&Token::Keyword(keyword))
    }

    fn expect(&mut self, token: &Token<'_>, what: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(what)) }
    }

    fn expected(&self, what: &str) -> Flaw {
        self.at().flaw(format!("expected {what}"))
    }

    /// Every recursion passes through here.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            return Err(self.at().flaw(format!("it is nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn parenthesised<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.expect(&Token::Mark('('), "(")?;
        let parsed = self.nested(parse)?;
        self.expect(&Token::Mark(')'), ")")?;
        Ok(parsed)
    }

    /// One or more of something.
    fn separated<T>(
        &mut self,
        separator: &Token<'_>,
        parse: fn(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut all = vec![parse(self)?];
        while self.eat(separator) {
            all.push(parse(self)?);
        }
        all.shrink_to_fit();
        Ok(all)
    }
}
