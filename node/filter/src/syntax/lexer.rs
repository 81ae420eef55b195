//! Cuts text into tokens.

use nom::branch::alt;
use nom::bytes::complete::{tag, take_till1, take_while};
use nom::character::complete::{char, digit1, one_of, satisfy};
use nom::combinator::{opt, recognize, value};
use nom::multi::fold_many0;
use nom::sequence::{delimited, preceded};
use nom::{IResult, Parser};

use crate::datum::{Comparison, Operator};
use crate::fault::{At, Cause, Flaw};

const CURLY_QUOTES: [char; 6] = ['‘', '’', '‚', '“', '”', '„'];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Keyword(Keyword),
    /// A name without quotes.
    Word(&'a str),
    QuotedName(String),
    Text(String),
    Number(&'a str),
    /// Without its `@`.
    Parameter(&'a str),
    Comparison(Comparison),
    Operator(Operator),
    /// One of `(),.;`.
    Mark(char),
    End,
}

/// The words that need quotes to be names. `SET`, `REMOVE` and the functions do not.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub(super) enum Keyword {
    And,
    Or,
    Not,
    Is,
    In,
    Like,
    Escape,
    Exists,
    Null,
    True,
    False,
}

/// The last token is [`Token::End`].
pub(super) fn tokens(text: &str) -> Result<Vec<(At, Token<'_>)>, Flaw> {
    let mut tokens: Vec<(At, Token<'_>)> = Vec::new();
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let at = At(text.len() - rest.len());
        let Some(first) = rest.chars().next() else {
            tokens.push((at, Token::End));
            return Ok(tokens);
        };
        if let Some(cause) = foreign_syntax(rest) {
            return Err(at.flaw(cause));
        }
        let (after, token) = token(rest).map_err(|_| at.flaw(not_a_token(first, rest)))?;
        let follows_dot = matches!(tokens.last(), Some((_, Token::Mark('.'))));
        tokens.push(match token {
            Token::Word(word) if !follows_dot => (at, word.parse().map_or(token, Token::Keyword)),
            _ => (at, token),
        });
        rest = after;
    }
}

fn token(input: &str) -> IResult<&str, Token<'_>, ()> {
    alt((
        word.map(Token::Word),
        number.map(Token::Number),
        preceded(char('@'), word).map(Token::Parameter),
        quoted('\'', '\'').map(Token::Text),
        alt((quoted('[', ']'), quoted('"', '"'))).map(Token::QuotedName),
        comparison.map(Token::Comparison),
        operator.map(Token::Operator),
        one_of("(),.;").map(Token::Mark),
    ))
    .parse(input)
}

fn word(input: &str) -> IResult<&str, &str, ()> {
    let first = satisfy(|c| c.is_alphabetic() || c == '_');
    recognize((first, take_while(|c: char| c.is_alphanumeric() || c == '_'))).parse(input)
}

fn number(input: &str) -> IResult<&str, &str, ()> {
    // nom 8.0.0's `digit0` misleads `recognize` at the end of the input.
    let whole = recognize((digit1, opt((char('.'), opt(digit1)))));
    let digits = alt((whole, recognize((char('.'), digit1))));
    recognize((digits, opt((one_of("eE"), opt(one_of("+-")), digit1)))).parse(input)
}

/// The closing character stands for itself when it is doubled.
fn quoted<'a>(open: char, close: char) -> impl Parser<&'a str, Output = String, Error = ()> {
    let piece =
        alt((take_till1(move |c| c == close), preceded(char(close), recognize(char(close)))));
    delimited(char(open), fold_many0(piece, String::new, |all, piece| all + piece), char(close))
}

fn comparison(input: &str) -> IResult<&str, Comparison, ()> {
    alt((
        value(Comparison::NotEqual, alt((tag("<>"), tag("!=")))),
        value(Comparison::AtMost, tag("<=")),
        value(Comparison::AtLeast, tag(">=")),
        value(Comparison::Less, tag("<")),
        value(Comparison::Greater, tag(">")),
        value(Comparison::Equal, tag("=")),
    ))
    .parse(input)
}

fn operator(input: &str) -> IResult<&str, Operator, ()> {
    alt((
        value(Operator::Add, char('+')),
        value(Operator::Subtract, char('-')),
        value(Operator::Multiply, char('*')),
        value(Operator::Divide, char('/')),
        value(Operator::Remainder, char('%')),
    ))
    .parse(input)
}

/// What other languages allow. `a = 1 -- note` would otherwise be read as a subtraction.
fn foreign_syntax(input: &str) -> Option<&'static str> {
    match input.get(..2)? {
        "--" | "/*" | "//" => Some("comments are not allowed"),
        "==" => Some("write = instead of =="),
        "&&" => Some("write AND instead of &&"),
        "||" => Some("write OR instead of ||, or + to join text"),
        _ => None,
    }
}

fn not_a_token(first: char, input: &str) -> Cause {
    match first {
        '\'' if input.contains(CURLY_QUOTES) => {
            "the text has no closing '; a curly quote does not close it".into()
        }
        '\'' => "the text has no closing '".into(),
        '"' => "the name has no closing \"".into(),
        '[' => "the name has no closing ]".into(),
        '@' => "a parameter needs a name after the @".into(),
        '!' => "write NOT instead of !".into(),
        '`' | '´' => "put text in straight quotes, as in 'red', and names in [brackets]".into(),
        _ if CURLY_QUOTES.contains(&first) => {
            format!("{first} is a curly quote; put text in straight ones, as in 'red'")
        }
        _ => format!("the character {first:?} (U+{:04X}) is allowed only in quotes", first as u32),
    }
}
