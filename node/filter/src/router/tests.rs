use proptest::collection::vec;
use proptest::prelude::*;
use tercet_model::{Correlation, Field, Filter, Message, Rule, Sql};

use super::Router;
use crate::Facts;
use crate::tests::{facts, seeded, strategies, subscriber};

/// How many of the rules `filter(0..1000)` are evaluated for `message`.
fn evaluated(filter: impl Fn(i64) -> Filter, message: &Message) -> usize {
    let rules: Vec<_> = (0..1000).map(|n| Rule { filter: filter(n), ..Rule::default() }).collect();
    Router::new(vec![subscriber(1, rules)]).unwrap().ordinary.index.candidates(facts(message)).len()
}

#[test]
fn one_correlation_rule_in_a_thousand_is_evaluated() {
    let shapes: [fn(i64) -> Message; 5] = [
        |n| Message::default().with(Field::CorrelationId, n.to_string()),
        |n| Message::default().with(Field::Subject, "shared").with_property("tenant", n),
        |n| Message::default().with_property(format!("flag{n}"), true),
        |n| Message::default().with_property("id", (1 << 62) + n),
        |n| {
            let hundreds = Message::default().with_property("a", n / 100);
            hundreds.with_property("b", n / 10 % 10).with_property("c", n % 10)
        },
    ];
    for shape in shapes {
        let filter = |n| {
            let Message { fields, properties, .. } = shape(n);
            Filter::Correlation(Correlation { fields, properties })
        };
        assert_eq!(evaluated(filter, &shape(123)), 1, "{:?}", shape(123));
    }
}

#[test]
fn sql_rules_are_skipped_unless_they_could_match_or_fail() {
    let message = Message::default().with_property("N", 123).with_property("text", "x");
    let message = message.with_property("flag", true);
    for (text, expected) in [
        ("n = #", 1),
        ("1 = 1 AND # = n AND text / 0 = 1", 1),
        ("n IN (#, -#, 0.5)", 1),
        ("n = # OR other = #", 1),
        ("text > 'a' AND text LIKE 'x%' AND other IS NULL AND (text = 'x' AND n = #)", 1),
        ("missing = #", 0),
        ("text = #", 1000),
        ("text > 1 AND n = #", 1000),
        ("flag > TRUE AND n = #", 1000),
        ("n / 2 > 1 AND n = #", 1000),
        ("n = # OR text > 'a'", 1000),
    ] {
        let filter = |n: i64| Filter::Sql(Sql::new(text.replace('#', &n.to_string())));
        assert_eq!(evaluated(filter, &message), expected, "{text}");
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn the_index_changes_no_route(
        subscribers in strategies::subscribers(),
        messages in vec((strategies::message(), any::<Option<u64>>()), 10),
    ) {
        let router = Router::new(subscribers).unwrap();
        for &(ref message, sequence_number) in &messages {
            let facts = Facts { sequence_number, ..facts(message) };
            let naive = router.route_among(facts, |set| (0..set.rules.len()).collect());
            // Printed, because NaN is not equal to itself.
            prop_assert_eq!(format!("{:?}", router.route(facts)), format!("{naive:?}"));
            prop_assert!(router.constant_route().is_none_or(|route| *route == naive));
        }
    }
}
