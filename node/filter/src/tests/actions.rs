use std::time::Duration;

use tercet_model::{Changes, Field, Message, Value};

use super::{NEW_YEAR, act, assert_says, order};

fn after(action: &str, mut message: Message) -> Message {
    act(action, &message).unwrap().apply_to(&mut message);
    message
}

#[test]
fn changes_hold_the_effects_and_the_rules_name() {
    let action = "SET sys.Label = 'New'; REMOVE sys.CorrelationId, SET total = quantity * price\r\n\
                  remove COLOR remove missing set sys.TimeToLive = '0:2:0';";
    let properties =
        [("RuleName", Some("r".into())), ("total", Some(25.0.into())), ("color", None)];
    let changes = Changes {
        fields: [(Field::Subject, Some("New".into())), (Field::CorrelationId, None)].into(),
        properties: properties.map(|(name, value)| (name.to_owned(), value)).into(),
        time_to_live: Some(Duration::from_mins(2)),
        ..Changes::default()
    };
    assert_eq!(act(action, &order()), Ok(changes));
}

#[test]
fn set_keeps_the_type_of_a_property_where_the_value_fits() {
    for (name, value, expected) in [
        ("Quantity", "'12'", Value::Int(12)),
        ("Quantity", "price * 2", Value::Int(5)),
        ("Quantity", "price", Value::Double(2.5)),
        ("Quantity", "'many'", "many".into()),
        ("count", "1", Value::Uint(1)),
        ("count", "'1'", Value::Uint(1)),
        ("count", "-1", Value::Int(-1)),
        ("price", "3", Value::Double(3.0)),
        ("price", "'3.5'", Value::Double(3.5)),
        ("paid", "'False'", Value::Bool(false)),
        ("color", "1.5", "1.5".into()),
        ("color", "blob", vec![1, 2].into()),
        ("color", "NULL", Value::Null),
        ("placed", "'2026-01-01'", Value::Timestamp(NEW_YEAR)),
        ("new", "missing", Value::Null),
        ("new", "sys.EnqueuedTimeUtc", Value::Timestamp(NEW_YEAR)),
        ("new", "placed - @NewYear", "-00:01:30".into()),
    ] {
        let action = format!("SET {name} = {value}");
        assert_eq!(after(&action, order()).properties[name], expected, "{action}");
    }
}

#[test]
fn a_statement_sees_those_before_it() {
    for (action, expected) in [
        ("SET a = 1; SET A = a + 1; SET x = a", Value::Int(2)),
        ("REMOVE color; SET x = Color", Value::Null),
        ("REMOVE color; SET COLOR = 1; SET x = color", Value::Int(1)),
        ("SET sys.To = quantity; SET x = sys.To", "10".into()),
        ("SET sys.Label = NULL; SET x = sys.Label", Value::Null),
        ("SET sys.Label = missing; SET x = sys.Label", "Order".into()),
        ("SET sys.TimeToLive = '25h 5ms'; SET x = sys.TimeToLive", "1.01:00:00.005".into()),
        ("SET x = RuleName", "r".into()),
    ] {
        assert_eq!(after(action, order()).properties["x"], expected, "{action}");
    }
}

#[test]
fn a_change_covers_every_spelling_of_a_name() {
    let message = |names: &[(&str, &str)]| {
        (names.iter()).fold(Message::default(), |it, &(name, text)| it.with_property(name, text))
    };
    let before = message(&[("ab", "1"), ("AB", "2"), ("Cd", "3"), ("cD", "4"), ("rulename", "5")]);
    assert_eq!(
        after("SET aB = ab + AB; REMOVE cd", before),
        message(&[("AB", "12"), ("RuleName", "r")])
    );
}

#[test]
fn a_partition_key_follows_the_session() {
    let message = order().with(Field::SessionId, "old").with(Field::PartitionKey, "old");
    let message = after("SET sys.SessionId = color", message);
    assert_eq!(message.field(Field::PartitionKey), Some("red"));
    assert_eq!(after("SET sys.SessionId = color", order()).field(Field::PartitionKey), None);
}

#[test]
fn a_result_that_no_message_may_have_is_a_fault() {
    let message = order().with_property("empty", "").with_property("long", "a".repeat(40_000));
    for (action, position, cause) in [
        ("SET sys.SessionId = empty", 1, "the session_id is empty"),
        ("SET a = 1; SET sys.To = long", 12, "takes more than 1024 bytes"),
        ("SET a = long; SET b = long", 15, "the changes take more than 65536 bytes"),
        ("SET sys.To = blob", 1, "cannot turn binary data into text"),
        ("SET sys.TimeToLive = placed - @NewYear", 1, "a millisecond or more"),
        ("SET a = quantity / 0", 18, "division by zero"),
    ] {
        let fault = act(action, &message).unwrap_err();
        assert_says(&fault, &format!("rule r: the action failed at character {position},"));
        assert_says(&fault, cause);
    }
}
