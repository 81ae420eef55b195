use tercet_model::{Correlation, Destination, Field, Filter, Message, Route, Rule, Value};

use super::{description, order, route, rule, subscriber};
use crate::{Router, Subscriber};

/// Each copy as its subscription, with the rule that changed it or `dead`.
fn summary(route: &Route) -> String {
    let copy = |Destination { subscription, is_dead, changes }: &Destination| {
        let rule = changes.as_ref().and_then(|changes| changes.properties.get("RuleName"));
        match rule {
            _ if *is_dead => format!("{subscription}:dead"),
            Some(Some(Value::String(rule))) => format!("{subscription}:{rule}"),
            _ => subscription.to_string(),
        }
    };
    let unmatched = route.is_unmatched.then(|| "unmatched".to_owned());
    route.copies.iter().map(copy).chain(unmatched).collect::<Vec<_>>().join(" ")
}

fn catch_all(id: u64, filter: &str) -> Subscriber {
    Subscriber { catch_all: true, ..subscriber(id, [rule("r", filter, None)]) }
}

#[test]
fn plain_rules_make_one_copy_and_each_action_another() {
    let rules = [
        rule("first", "color = 'red'", Some("SET a = 1")),
        rule("plain", "color = 'red'", None),
        rule("other", "color = 'blue'", Some("SET a = 2")),
        rule("second", "a IS NULL", Some("SET a = 3")),
        Rule::default(),
    ];
    let subscribers = [subscriber(9, rules), subscriber(5, []), subscriber(2, [Rule::default()])];
    assert_eq!(summary(&route(subscribers, &order())), "2 9 9:first 9:second");
}

#[test]
fn faults_make_one_dead_copy_or_none_and_leave_the_other_rules_alone() {
    let rules = [
        rule("good", "TRUE", Some("SET a = 1")),
        rule("bad", "color = 1", None),
        rule("worse", "TRUE", Some("SET a = 1 / 0")),
        Rule::default(),
    ];
    let quiet = Subscriber { dead_letter_rule_errors: false, ..subscriber(2, rules.clone()) };
    let route = route([subscriber(1, rules), quiet], &order());
    assert_eq!(summary(&route), "1 1:good 1:dead 2 2:good");

    let changes = route.copies[2].changes.as_ref().unwrap();
    assert_eq!(changes.properties[Message::DEAD_LETTER_REASON], Some("FilterException".into()));
    assert_eq!(
        description(changes),
        "rule bad: the filter failed at character 1, near \"color = 1\": \
         cannot compare text with a number"
    );
}

#[test]
fn a_catch_all_sees_what_no_other_subscription_copies() {
    let with = |filter, dead_letter_rule_errors| {
        let ordinary = subscriber(2, [rule("r", filter, None)]);
        let ordinary = Subscriber { dead_letter_rule_errors, ..ordinary };
        let all = [catch_all(3, "1=1"), ordinary, catch_all(1, "paid = TRUE"), catch_all(4, "a=1")];
        summary(&route(all, &order()))
    };
    assert_eq!(with("color = 'red'", true), "2");
    assert_eq!(with("color = 'blue'", true), "1 3 unmatched");
    assert_eq!(with("color = 1", true), "2:dead");
    assert_eq!(with("color = 1", false), "1 3 unmatched");
}

#[test]
fn a_correlation_filter_wants_all_its_values_and_never_fails() {
    let takes = |subject: &str, name: &str, value: Value| {
        let fields = [(Field::Subject, subject.to_owned())].into();
        let properties = [(name.to_owned(), value)].into();
        let filter = Filter::Correlation(Correlation { fields, properties });
        summary(&route([subscriber(1, [Rule { filter, ..Rule::default() }])], &order()))
    };
    assert_eq!(takes("Order", "COLOR", "red".into()), "1");
    assert_eq!(takes("Order", "count", 4.into()), "1");
    assert_eq!(takes("Order", "quantity", 10.0.into()), "1");
    assert_eq!(takes("Order", "nothing", Value::Null), "1");
    assert_eq!(takes("order", "color", "red".into()), "unmatched");
    assert_eq!(takes("Order", "color", "Red".into()), "unmatched");
    assert_eq!(takes("Order", "quantity", "10".into()), "unmatched");
    assert_eq!(takes("Order", "missing", Value::Null), "unmatched");
}

#[test]
fn the_route_is_constant_if_no_rule_looks_at_messages() {
    let constant = |filter, action| {
        let subscribers = vec![subscriber(1, [rule("r", filter, action)]), catch_all(2, "1=1")];
        Router::new(subscribers).unwrap().constant_route().map(summary)
    };
    assert_eq!(constant("1=1", None).unwrap(), "1");
    assert_eq!(constant("1=0", None).unwrap(), "2 unmatched");
    assert_eq!(constant("1=0", Some("SET a = b")).unwrap(), "2 unmatched");
    assert_eq!(constant("1/0=1", None).unwrap(), "1:dead");
    assert_eq!(constant("1=1", Some("SET a = 1")), None);
    assert_eq!(constant("a=1", None), None);
    assert_eq!(constant("newid() < '8'", None), None);
    assert_eq!(Router::new(vec![]).unwrap().constant_route().map(summary).unwrap(), "unmatched");
}
