//! `LIKE`.
//!
//! The `%`s cut a pattern into segments of fixed length. The first must begin the text and the last
//! must end it. Each of the others takes the leftmost place that fits, which leaves the most for
//! the rest, so no choice is ever undone.

use memchr::memmem;

use crate::budget::Budget;
use crate::datum::Datum;
use crate::fault::Cause;

/// What it costs to start a search and to try a segment where it ends.
const STEPS_PER_TRY: usize = 32;
const STEPS_PER_TRIED_BYTE: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    first: Segment,
    /// One after each run of `%`.
    rest: Vec<Segment>,
}

#[derive(Clone, Debug, Default)]
struct Segment {
    pieces: Vec<Piece>,
    bytes: usize,
}

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    AnyCharacter,
}

impl Pattern {
    pub(crate) fn new(pattern: &Datum<'_>, escape: Option<&Datum<'_>>) -> Result<Self, Cause> {
        let Datum::Text(pattern) = pattern else {
            return Err(format!("the pattern of LIKE must be text, not {}", pattern.kind()));
        };
        let escape = escape.map(single_character).transpose()?;
        let mut this = Self { first: Segment::default(), rest: Vec::new() };
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            let is_in_run = this.rest.last().is_some_and(|last| last.pieces.is_empty());
            let segment = this.rest.last_mut().unwrap_or(&mut this.first);
            match character {
                _ if Some(character) == escape => segment
                    .push(characters.next().ok_or("the pattern ends with its escape character")?),
                '%' if is_in_run => {}
                '%' => this.rest.push(Segment::default()),
                '_' => segment.push_any(),
                _ => segment.push(character),
            }
        }
        Ok(this)
    }

    /// Whether matching spends steps. If not, it looks only at the ends of the text.
    pub(crate) fn searches(&self) -> bool {
        self.rest.len() > 1
    }

    pub(crate) fn matches(&self, text: &str, budget: &Budget) -> Result<bool, Cause> {
        let text = strip_prefix(text, &self.first.pieces);
        let Some((last, middle)) = self.rest.split_last() else { return Ok(text == Some("")) };
        let Some(mut text) = text.and_then(|text| strip_suffix(text, &last.pieces)) else {
            return Ok(false);
        };
        if self.searches() {
            // The searches only move forwards, so together they pass over the text once.
            budget.spend(text.len())?;
        }
        for segment in middle {
            match segment.skip_past(text, budget)? {
                Some(rest) => text = rest,
                None => return Ok(false),
            }
        }
        Ok(true)
    }
}

impl Segment {
    fn push(&mut self, character: char) {
        self.bytes += character.len_utf8();
        match self.pieces.last_mut() {
            Some(Piece::Text(text)) => text.push(character),
            _ => self.pieces.push(Piece::Text(character.into())),
        }
    }

    fn push_any(&mut self) {
        self.bytes += 1;
        self.pieces.push(Piece::AnyCharacter);
    }

    /// What follows its leftmost place in `text`.
    fn skip_past<'t>(&self, text: &'t str, budget: &Budget) -> Result<Option<&'t str>, Cause> {
        let blanks = self.pieces.iter().take_while(|it| matches!(it, Piece::AnyCharacter)).count();
        let (blanks, pieces) = self.pieces.split_at(blanks);
        // `%_a` means the same as `_%a`, which leaves something to search for.
        let text = strip_prefix(text, blanks);
        let (Some(mut text), [Piece::Text(needle), after @ ..]) = (text, pieces) else {
            return Ok(text);
        };
        loop {
            budget.spend(STEPS_PER_TRY + STEPS_PER_TRIED_BYTE * self.bytes)?;
            let Some(found) = memmem::find(text.as_bytes(), needle.as_bytes()) else {
                return Ok(None);
            };
            if let Some(rest) = strip_prefix(&text[found + needle.len()..], after) {
                return Ok(Some(rest));
            }
            text = &text[text.ceil_char_boundary(found + 1)..];
        }
    }
}

fn strip_prefix<'t>(text: &'t str, pieces: &[Piece]) -> Option<&'t str> {
    pieces.iter().try_fold(text, |text, piece| match piece {
        Piece::Text(prefix) => text.strip_prefix(prefix.as_str()),
        Piece::AnyCharacter => text.strip_prefix(|_| true),
    })
}

fn strip_suffix<'t>(text: &'t str, pieces: &[Piece]) -> Option<&'t str> {
    pieces.iter().try_rfold(text, |text, piece| match piece {
        Piece::Text(suffix) => text.strip_suffix(suffix.as_str()),
        Piece::AnyCharacter => text.strip_suffix(|_| true),
    })
}

fn single_character(escape: &Datum<'_>) -> Result<char, Cause> {
    let character = match escape {
        Datum::Text(text) => text.parse().ok(),
        _ => None,
    };
    character.ok_or_else(|| "the escape of LIKE must be one character".into())
}
