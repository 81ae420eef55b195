use tercet_model::{Message, Parameter, Sql};

use super::{act, assert_says, description, matches, order, route, rule, subscriber};
use crate::limits::{MAX_DEPTH, MAX_STATEMENTS, MAX_TEXT_LEN};
use crate::{Condition, check_rule};

fn megabyte() -> Message {
    order().with_property("big", "a".repeat(1 << 20))
}

#[test]
fn text_has_a_length() {
    let of_len = |len: usize| Sql::new(format!("a='{}'", "é".repeat(len - 4)));
    assert!(Condition::compile(&of_len(MAX_TEXT_LEN)).is_ok());
    let error = Condition::compile(&of_len(MAX_TEXT_LEN + 1)).unwrap_err();
    assert_says(error, "at character 16385, near \"'\": it is longer than 16384 characters");
}

#[test]
fn parameters_count_wherever_they_are_named() {
    let parameters = [("p".to_owned(), Parameter::Value("a".repeat(30_000).into()))].into();
    let error = Condition::compile(&Sql { parameters, ..Sql::new("a IN (@p, @p, @p)") });
    assert_says(error.unwrap_err(), "at character 15, near \"@p)\": with its parameters");
}

#[test]
fn nesting_has_a_depth() {
    for (open, core, close, end) in [
        ("(", "paid = TRUE", ")", ""),
        ("(color = 'blue' OR paid = TRUE AND ", "paid = TRUE", ")", ""),
        ("NOT ", "paid = TRUE", "", ""),
        ("(0 + 1 * ", "count", ")", " = 4"),
        ("- ", "count", "", " = 4"),
        ("p(", "missing", ")", " IS NULL"),
    ] {
        let nested = |depth| format!("{}{core}{}{end}", open.repeat(depth), close.repeat(depth));
        let subscribers = [subscriber(1, [rule("r", &nested(MAX_DEPTH), None)])];
        assert!(!route(subscribers, &order()).copies[0].is_dead);
        let error = Condition::compile(&Sql::new(nested(MAX_DEPTH + 1))).unwrap_err();
        assert_says(error, "nested more than 128 deep");
    }
    assert!(Condition::compile(&Sql::new("(".repeat(MAX_TEXT_LEN))).is_err());
}

#[test]
fn a_flat_chain_takes_no_stack() {
    let check = || {
        for link in ["0+", "1*", "a=1 OR "] {
            let text = link.repeat((MAX_TEXT_LEN - 7) / link.len()) + "count=4";
            assert_eq!(matches(&text, &order()), Ok(true));
        }
    };
    std::thread::Builder::new().stack_size(64 << 10).spawn(check).unwrap().join().unwrap();
}

#[test]
fn an_action_has_a_number_of_statements() {
    let counting = |statements| "SET count = count + 1;".repeat(statements);
    let changes = act(&counting(MAX_STATEMENTS), &order()).unwrap();
    assert_eq!(changes.properties["count"], Some(260_u32.into()));
    let error = check_rule(&rule("r", "1=1", Some(&counting(MAX_STATEMENTS + 1))), false);
    assert_says(error.unwrap_err(), "more than 256 statements");
}

#[test]
fn text_cannot_be_doubled_without_end() {
    let fault = act(&"SET color = color + color;".repeat(64), &order()).unwrap_err();
    assert_says(fault, "+ would make more than 65536 bytes");
}

#[test]
fn a_pattern_full_of_wildcards_is_decided_or_runs_out_of_steps() {
    let like = |pattern: &str| matches(&format!("big LIKE '{pattern}'"), &megabyte());
    assert_eq!(like(&format!("{}%b%", "%a_".repeat(1000))), Ok(false));
    assert_eq!(like(&"%_a".repeat(1000)), Ok(true));
    let fault = like(&format!("%{}b%", "a_".repeat(1000))).unwrap_err();
    assert_says(fault, "the rule needs more than 16777216 steps");
}

#[test]
fn costly_rules_share_a_budget_that_cheap_ones_do_not_need() {
    let costly = (0..300).map(|id| subscriber(id, [rule("r", "big <= BIG", None)]));
    let cheap = subscriber(300, [rule("r", "color LIKE '%e%' AND big LIKE 'a%a'", None)]);
    let route = route(costly.chain([cheap]).collect::<Vec<_>>(), &megabyte());
    let dead: Vec<_> = route.copies.iter().filter(|copy| copy.is_dead).collect();
    let ids: Vec<_> = dead.iter().map(|copy| copy.subscription.0).collect();
    assert_eq!((route.copies.len(), ids), (301, (273..300).collect()));
    assert_says(description(dead[0].changes.as_ref().unwrap()), "rules together need more than");
}
