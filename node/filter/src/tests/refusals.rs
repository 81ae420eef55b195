use tercet_model::{Correlation, ErrorKind, Filter, Parameter, Rule, Sql};

use super::{assert_says, rule, sql, subscriber};
use crate::{Condition, Router, check_rule};

#[track_caller]
fn assert_refused(rule: &Rule, noun: &str, position: usize, cause: &str) {
    let error = check_rule(rule, true).expect_err(cause);
    assert_eq!(error.kind(), ErrorKind::InvalidFilter);
    assert_says(&error, &format!("the {noun} is invalid at character {position},"));
    assert_says(&error, cause);
}

#[test]
fn a_bad_filter_is_refused_with_its_cause_and_place() {
    for (text, position, cause) in [
        ("", 1, "it is empty"),
        (" \r\n", 4, "it is empty"),
        ("a", 2, "expected =, <>"),
        ("a = ", 5, "expected a property or a value"),
        ("größe = 1 b = 2", 11, "expected AND, OR or the end"),
        ("a < b < c", 7, "expected AND, OR or the end"),
        ("a = 1; b = 2", 8, "expected nothing after the ;"),
        ("(a = 1", 7, "expected )"),
        ("a IN ()", 7, "expected a property or a value"),
        ("a IN 1", 6, "expected ("),
        ("a IS 1", 6, "expected NULL"),
        ("a NOT BETWEEN 1 AND 2", 7, "expected IN or LIKE"),
        ("like = 1", 1, "write it as [LIKE]"),
        ("EXISTS(1)", 8, "EXISTS takes a property"),
        ("lower(a) = 'a'", 1, "no such function"),
        ("newid(1) = a", 7, "expected )"),
        ("sys.Colour = 1", 1, "no system property \"Colour\""),
        ("order.id = 1", 1, "[order.id]"),
        ("user.order.id = 1", 1, "[order.id]"),
        ("a = @other", 5, "the parameter has no value"),
        ("a = @", 5, "needs a name"),
        ("a = 18446744073709551616", 5, "too large"),
        ("a = 1e999", 5, "too large"),
        ("a = -9223372036854775809", 5, "does not fit"),
        ("a LIKE 1", 8, "must be text"),
        ("a LIKE 'a!' ESCAPE '!'", 8, "ends with its escape"),
        ("a LIKE 'a' ESCAPE ''", 8, "one character"),
        ("a = 'red''", 5, "no closing '"),
        ("[a = 1", 1, "no closing ]"),
        ("a = \"red", 5, "no closing \""),
        ("a = ‘red’", 5, "‘ is a curly quote"),
        ("a = “red”", 5, "“ is a curly quote"),
        ("a = 'red’", 5, "a curly quote does not close it"),
        ("`a` = 1", 1, "[brackets]"),
        ("a = –1", 5, "U+2013"),
        ("a\u{200b} = 1", 2, "U+200B"),
        ("a == 1", 3, "write = instead"),
        ("a = 1 && b = 2", 7, "write AND"),
        ("a = 1 || b = 2", 7, "write OR"),
        ("!(a = 1)", 1, "write NOT"),
        ("a = 1 -- note", 7, "comments are not allowed"),
    ] {
        assert_refused(&rule("r", text, None), "filter", position, cause);
    }
}

#[test]
fn a_bad_action_is_refused_with_its_cause_and_place() {
    for (text, position, cause) in [
        ("", 1, "it is empty"),
        ("a = 1", 1, "expected SET or REMOVE"),
        ("SET a = 1, b = 2", 12, "expected SET or REMOVE"),
        ("SET a 1", 7, "expected ="),
        ("REMOVE 'a'", 8, "expected the name of a property"),
        ("SET sys.PartitionKey = 'a'", 1, "cannot change this system property"),
        ("REMOVE sys.DeadLetterSource", 1, "cannot change this system property"),
        ("SET sys.Priority = 1", 1, "cannot change this system property"),
        ("REMOVE sys.TimeToLive", 1, "not removed"),
        ("SET sys.TimeToLive = 5", 22, "cannot turn a number into a duration"),
        ("SET sys.TimeToLive = '0s'", 22, "a millisecond or more"),
        ("SET sys.SessionId = ''", 21, "the session_id is empty"),
        ("SET a = 1; SET sys.SessionId = a", 12, "in a partitioned topic"),
        ("REMOVE sys.sessionid", 1, "in a partitioned topic"),
    ] {
        assert_refused(&rule("r", "1=1", Some(text)), "action", position, cause);
    }
    assert_eq!(check_rule(&rule("r", "1=1", Some("SET sys.SessionId = a")), false), Ok(()));
}

#[test]
fn an_excerpt_is_short_and_safe_to_print() {
    let refusal = |text| Condition::compile(&Sql::new(text)).unwrap_err().to_string();
    assert_says(
        refusal("a = 1 '\u{1b}[2J\n\u{202e} and a good deal more than that'"),
        r#"at character 7, near "'\u{1b}[2J\n\u{202e} and a good deal "...: expected"#,
    );
    assert_says(
        refusal("color = 'red' AND quantity >"),
        r#"at character 29, its end, after "r = 'red' AND quantity >": expected"#,
    );
}

#[test]
fn a_parameter_in_two_spellings_is_refused() {
    let mut sql = sql("a = @color");
    sql.parameters.insert("Color".into(), Parameter::Value("blue".into()));
    assert_says(Condition::compile(&sql).unwrap_err(), "given more than once");
}

#[test]
fn a_correlation_filter_needs_a_value() {
    let rule = Rule { filter: Filter::Correlation(Correlation::default()), ..Rule::default() };
    assert_eq!(check_rule(&rule, false).unwrap_err().kind(), ErrorKind::InvalidFilter);
    let error = Router::new(vec![subscriber(4, [rule])]).unwrap_err();
    assert_says(error, "rule $Default of subscription 4: a correlation filter needs");
}
