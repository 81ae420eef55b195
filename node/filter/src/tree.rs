//! What every filter and action is compiled to.
//!
//! A chain of operators is one node, so the tree is only as deep as the text is nested.

use crate::datum::{Comparison, Datum, Operator, Sign};
use crate::event::EventTest;
use crate::fault::At;
use crate::like::Pattern;
use crate::system::{System, Writable};

/// Something that is true, false or unknown.
#[derive(Clone, Debug)]
pub(crate) enum Predicate {
    /// `AND`. True if empty.
    All(Vec<Predicate>),
    /// `OR`. False if empty.
    Any(Vec<Predicate>),
    Not(Box<Predicate>),
    Exists(Expr),
    IsNull(Expr),
    /// A correlation filter's equality, to which a value of another type is just another value.
    Has(Property, Datum<'static>),
    /// A test of one value in the event that the message is. Never unknown.
    Event(Box<EventTest>),
    Compare {
        at: At,
        left: Expr,
        comparison: Comparison,
        right: Expr,
    },
    In {
        at: At,
        value: Expr,
        list: Vec<Expr>,
    },
    Like {
        at: At,
        value: Expr,
        pattern: Box<PatternSource>,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum PatternSource {
    Constant(Pattern),
    Computed { pattern: Expr, escape: Option<Expr> },
}

/// Something that has a value.
#[derive(Clone, Debug)]
pub(crate) enum Expr {
    Constant(Datum<'static>),
    Property(At, Property),
    /// The user property whose name is computed.
    Lookup(At, Box<Expr>),
    NewId,
    Signed(At, Sign, Box<Expr>),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Expr>, Vec<(At, Operator, Expr)>),
}

#[derive(Clone, Debug)]
pub(crate) enum Property {
    System(System),
    User(Box<str>),
}

/// One step of an action.
#[derive(Debug)]
pub(crate) struct Statement {
    pub(crate) at: At,
    pub(crate) target: Target,
    /// `None` removes.
    pub(crate) value: Option<Expr>,
}

#[derive(Debug)]
pub(crate) enum Target {
    System(Writable),
    User(Box<str>),
}

impl Predicate {
    pub(crate) const TRUE: Self = Self::All(Vec::new());
    pub(crate) const FALSE: Self = Self::Any(Vec::new());

    /// Whether it comes out the same for every message.
    pub(crate) fn is_constant(&self) -> bool {
        match self {
            Self::All(terms) | Self::Any(terms) => terms.iter().all(Self::is_constant),
            Self::Not(term) => term.is_constant(),
            Self::Exists(value) | Self::IsNull(value) => value.is_constant(),
            Self::Has(..) | Self::Event(_) => false,
            Self::Compare { left, right, .. } => left.is_constant() && right.is_constant(),
            Self::In { value, list, .. } => list.iter().chain([value]).all(Expr::is_constant),
            Self::Like { value, pattern, .. } => {
                value.is_constant() && matches!(**pattern, PatternSource::Constant(_))
            }
        }
    }
}

impl Expr {
    fn is_constant(&self) -> bool {
        match self {
            Self::Constant(_) => true,
            Self::Property(..) | Self::Lookup(..) | Self::NewId => false,
            Self::Signed(.., operand) => operand.is_constant(),
            Self::Chain(first, rest) => {
                first.is_constant() && rest.iter().all(|(.., operand)| operand.is_constant())
            }
        }
    }
}
