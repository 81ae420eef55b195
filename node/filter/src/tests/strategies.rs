//! Rules and messages from so few names and values that they often meet.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use tercet_model::{Correlation, EntityId, Field, Filter, Message, Rule, Value};

use super::{NEW_YEAR, sql};
use crate::Subscriber;

/// The first integer that no double holds.
const BIG: i64 = (1 << 53) + 1;
const PROPERTIES: &str = "a A b b ſ sys.Label sys.Priority sys.SequenceNumber p(a)";
const CONSTANTS: &str = "0 1 1 1 1.0 -0.0 2 2.5 'x' 'x' 'y' TRUE NULL @blob @NewYear '2026-01-01' \
                         9007199254740993 9007199254740992.0";

pub(super) fn word(words: &'static str) -> impl Strategy<Value = &'static str> {
    select(words.split(' ').collect::<Vec<_>>())
}

fn value() -> impl Strategy<Value = Value> {
    let integers = select(&[0, 1, 1, 2, BIG][..]).prop_map(Value::Int);
    let doubles = select(&[1.0, 2.5, f64::NAN, BIG as f64][..]).prop_map(Value::Double);
    let texts = word("x y b 2026-01-01").prop_map(Value::from);
    let time = Value::Timestamp(NEW_YEAR);
    let others = select(vec![Value::Uint(1), true.into(), Value::Null, vec![1, 2].into(), time]);
    prop_oneof![integers, doubles, texts, others]
}

fn correlation() -> impl Strategy<Value = Correlation> {
    (btree_map(Just(Field::Subject), "[xy]", 0..2), btree_map("[aAbS]", value(), 0..4))
        .prop_map(|(fields, properties)| Correlation { fields, properties })
}

pub(crate) fn message() -> impl Strategy<Value = Message> {
    (correlation(), 0..3_u8).prop_map(|(Correlation { fields, properties }, priority)| Message {
        fields,
        properties,
        priority,
        ..Message::default()
    })
}

fn test() -> impl Strategy<Value = String> {
    let (property, constant) = (|| word(PROPERTIES), || word(CONSTANTS));
    let either = || prop_oneof![property(), constant()];
    let list = vec(constant(), 1..4).prop_map(|list| list.join(", "));
    let rest = select(&["IS NULL", "LIKE 'x%'", "NOT LIKE '%x%'"][..]);
    prop_oneof![
        4 => (property(), constant()).prop_map(|(a, b)| format!("{a} = {b}")),
        2 => (property(), list).prop_map(|(a, list)| format!("{a} IN ({list})")),
        2 => [either().boxed(), word("= = <> < +1>= /0=").boxed(), either().boxed()]
            .prop_map(|parts| parts.join(" ")),
        1 => (property(), rest).prop_map(|(a, rest)| format!("{a} {rest}")),
    ]
}

fn condition() -> impl Strategy<Value = String> {
    test().prop_recursive(3, 8, 3, |term| {
        prop_oneof![
            4 => vec(term.clone(), 2..4).prop_map(|terms| format!("({})", terms.join(" AND "))),
            2 => vec(term.clone(), 2..4).prop_map(|terms| format!("({})", terms.join(" OR "))),
            1 => term.prop_map(|term| format!("NOT {term}")),
        ]
    })
}

fn rule() -> impl Strategy<Value = Rule> {
    let correlation = correlation().prop_filter("empty", |it| *it != Correlation::default());
    let filter = prop_oneof![
        1 => Just(Filter::All),
        4 => correlation.prop_map(Filter::Correlation),
        16 => condition().prop_map(|text| Filter::Sql(sql(&text))),
    ];
    (filter, select(&[None, None, None, Some("SET a = b + 1")][..]))
        .prop_map(|(filter, action)| Rule { filter, action: action.map(sql), ..Rule::default() })
}

pub(crate) fn subscribers() -> impl Strategy<Value = Vec<Subscriber>> {
    let flags = (prop::bool::weighted(0.2), prop::bool::weighted(0.8));
    vec((flags, vec(rule(), 1..3)), 1..12).prop_map(|all| {
        let subscriber = |(((catch_all, dead_letter_rule_errors), rules), id)| Subscriber {
            id: EntityId(id),
            catch_all,
            dead_letter_rule_errors,
            rules,
        };
        all.into_iter().zip(1..).map(subscriber).collect()
    })
}
