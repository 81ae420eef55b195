use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::strategies::{message, word};
use super::{facts, order, rule, seeded, subscriber, truth};
use crate::Router;

const TOKENS: &str = "a b sys . Label p newid ( ( ) ) , ; = = < + - * / % 1 1e 2.5 'x' '%_' ' [ ] \
                      \" @ @hour é AND OR NOT IS NULL IN LIKE ESCAPE EXISTS TRUE SET REMOVE";

/// One formula, printed twice.
#[derive(Clone, Debug)]
struct Printed {
    /// With parentheses only where precedence needs them.
    bare: String,
    /// With parentheses around every operator.
    explicit: String,
    /// How tightly its outermost operator binds.
    rank: u8,
    /// Three-valued logic is `min`, `max` and `-` on these: -1 is false, 0 unknown and 1 true.
    value: i64,
}

impl Printed {
    fn leaf(text: &str, value: i64) -> Self {
        Self { bare: text.into(), explicit: text.into(), rank: u8::MAX, value }
    }

    fn at_rank(&self, rank: u8) -> String {
        if self.rank < rank { format!("({})", self.bare) } else { self.bare.clone() }
    }

    fn negated(&self, operator: &str, rank: u8) -> Self {
        let bare = format!("{operator} {}", self.at_rank(rank));
        Self { bare, explicit: format!("({operator} {})", self.explicit), rank, value: -self.value }
    }

    fn joined(&self, operator: &str, rank: u8, right: &Self, value: i64) -> Self {
        let bare = format!("{} {operator} {}", self.at_rank(rank), right.at_rank(rank + 1));
        let explicit = format!("({} {operator} {})", self.explicit, right.explicit);
        Self { bare, explicit, rank, value }
    }
}

fn sum() -> impl Strategy<Value = Printed> {
    let leaves = vec![("1", 1), ("7", 7), ("quantity", 10), ("[count]", 4), ("sys.Priority", 3)];
    let leaf = select(leaves).prop_map(|(text, value)| Printed::leaf(text, value));
    leaf.prop_recursive(4, 12, 2, |inner| {
        (inner.clone(), 0..6, inner).prop_map(|(a, operator, b)| match operator {
            0 => a.negated("-", 7),
            1 => a.joined("-", 5, &b, a.value - b.value),
            2 => a.joined("*", 6, &b, a.value * b.value),
            3 if b.value != 0 => a.joined("/", 6, &b, a.value / b.value),
            4 if b.value != 0 => a.joined("%", 6, &b, a.value % b.value),
            _ => a.joined("+", 5, &b, a.value + b.value),
        })
    })
}

fn formula() -> impl Strategy<Value = Printed> {
    let less =
        |(a, b): (Printed, Printed)| a.joined("<", 4, &b, if a.value < b.value { 1 } else { -1 });
    let unknown = Just(Printed::leaf("missing = 1", 0));
    let leaf = prop_oneof![2 => (sum(), sum()).prop_map(less), 1 => unknown];
    leaf.prop_recursive(4, 12, 2, |inner| {
        (inner.clone(), 0..3, inner).prop_map(|(a, operator, b)| match operator {
            0 => a.joined("OR", 1, &b, a.value.max(b.value)),
            1 => a.joined("and", 2, &b, a.value.min(b.value)),
            _ => a.negated("Not", 3),
        })
    })
}

fn token_soup() -> impl Strategy<Value = String> {
    vec((word(TOKENS), select(&["", " ", " "][..])), 0..8)
        .prop_map(|all| all.into_iter().flat_map(<[&str; 2]>::from).collect())
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_printed_formula_is_read_back_with_its_meaning(formula in formula()) {
        let expected = (formula.value != 0).then_some(formula.value > 0);
        prop_assert_eq!(truth(&formula.bare, &order()), expected);
        prop_assert_eq!(truth(&formula.explicit, &order()), expected);
    }

    #[test]
    fn a_printed_number_is_read_back_wherever_it_stands(double: f64, int: i64, uint: u64) {
        let message = order().with_property("d", double).with_property("i", int);
        let message = message.with_property("u", uint);
        for (name, text) in [
            ("d", format!("{double:?}")),
            ("d", format!("{double:E}")),
            ("i", int.to_string()),
            ("u", uint.to_string()),
        ] {
            prop_assert_eq!(truth(&format!("{text}={name} AND {name}={text}"), &message), Some(true));
        }
    }

    #[test]
    fn any_text_and_any_name_can_be_quoted(text in "(?s)(.|['\"\\]]){0,12}") {
        let quoted = |open: char, close: &str| {
            format!("{open}{}{close}", text.replace(close, &close.repeat(2)))
        };
        let message = order().with_property(&text, text.as_str());
        let (bracketed, name, value) = (quoted('[', "]"), quoted('"', "\""), quoted('\'', "'"));
        let condition = format!("{bracketed} = {value} AND user.{name} = p({value})");
        prop_assert_eq!(truth(&condition, &message), Some(true));
    }

    #[test]
    fn any_text_is_run_or_refused_in_one_printable_line(
        start in select(&["", "a = ", "SET a = "][..]),
        text in prop_oneof![1 => "(?s).{0,30}", 3 => token_soup()],
        message in message(),
    ) {
        let text = format!("{start}{text}");
        for rule in [rule("r", &text, None), rule("r", "1=1", Some(&text))] {
            match Router::new(vec![subscriber(1, [rule])]) {
                Ok(router) => prop_assert!(router.route(facts(&message)).copies.len() <= 1),
                Err(error) => {
                    prop_assert!(error.message().contains(" at character "));
                    prop_assert!(!error.message().contains(char::is_control), "{error:?}");
                }
            }
        }
    }
}
