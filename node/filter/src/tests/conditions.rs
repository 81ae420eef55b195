use tercet_model::Message;

use super::{assert_says, facts, matches, order, sql, truth};
use crate::{Condition, Facts};

/// Takes one condition a line.
#[track_caller]
fn assert_all(expected: Option<bool>, conditions: &str) {
    for text in conditions.lines() {
        assert_eq!(truth(text, &order()), expected, "{text}");
    }
}

#[track_caller]
fn assert_true(conditions: &str) {
    assert_all(Some(true), conditions);
}

#[test]
fn names_and_keywords_ignore_case_and_text_does_not() {
    assert_true(
        r#"color = 'red' AND color <> 'Red' AND color <> 'red ' AND color NOT LIKE 'R%'
        COLOR = 'red' and USER.quantity In (10)
        GRÖßE = 'groß'
        [a b]]"] = 1 AND user."a b]""" = 1
        property('Color') = 'red' AND P(which) = 'red' AND p('col' + 'or') = 'red'
        color = @COLOR AND blob = @blob
        'it''s' = 'it' + '''' + 's'
        p IS NULL AND sys IS NULL AND set IS NULL AND user.like IS NULL AND [in] IS NULL"#,
    );
}

#[test]
fn the_exact_spelling_of_a_name_wins_however_many_properties_there_are() {
    let few = Message::default().with_property("ab", 1).with_property("AB", 2);
    let many = (0..100).fold(few.clone(), |message, n| message.with_property(format!("p{n}"), n));
    for message in [few, many] {
        assert_eq!(truth("ab = 1 AND AB = 2 AND aB = 2 AND abc IS NULL", &message), Some(true));
    }
}

#[test]
fn system_properties_have_azures_names() {
    assert_true(
        "sys.Label = 'Order' AND sys.Subject = 'Order' AND SYS.label = 'Order'
        sys.CorrelationId = 'c-1' AND sys.correlation_id = 'c-1' AND sys.[CorrelationId] = 'c-1'
        sys.Priority = 3 AND sys.Size = 4 AND sys.SequenceNumber = 7 AND sys.DeliveryCount = 3
        sys.TimeToLive = @hour AND sys.EnqueuedTimeUtc = @NewYear
        sys.ExpiresAtUtc = @NewYear + @hour AND sys.ScheduledEnqueueTimeUtc IS NULL
        EXISTS(sys.Label) AND NOT EXISTS(sys.To)
        Label IS NULL AND property('sys.Label') IS NULL",
    );
}

#[test]
fn a_missing_property_is_unknown() {
    assert_all(
        None,
        "missing = 1
        missing <> NULL
        -missing + 1 > 0
        'a' + missing = 'a'
        missing IN (1, 'a')
        color IN ('blue', missing)
        missing LIKE '%'
        color LIKE missing
        color LIKE 'r%' ESCAPE missing
        p(missing) = 1
        missing = 1 AND TRUE
        missing = 1 OR FALSE",
    );
    assert_true(
        "missing IS NULL AND NOT EXISTS(missing) AND NOT EXISTS(p(color))
        missing = 1 OR TRUE
        NOT (missing = 1 AND FALSE)
        color IN (missing, 'red')",
    );
}

#[test]
fn null_is_equal_only_to_itself() {
    assert_true(
        "nothing IS NULL AND EXISTS(nothing) AND color IS NOT NULL
        nothing = NULL AND color <> NULL
        nothing <> 'a' AND sys.To <> 'a' AND sys.To NOT IN ('a', 1) AND sys.To NOT LIKE '%'",
    );
    assert_all(None, "nothing < 1 \n sys.To >= 'a' \n nothing + 1 = 1");
}

#[test]
fn operators_bind_as_in_sql() {
    assert_true(
        "2 + 3 * 4 = 14 AND (2 + 3) * 4 = 20 AND 10 - 4 - 3 = 3 AND 24 / 4 / 2 = 3
        -quantity * - 2 = +20 AND 1 - -1 = 2
        1=1 OR 1=0 AND 1=0
        NOT 1=1 OR 1=1
        ((quantity)) = 10 AND ((quantity) + 1 > 10) AND (color) NOT IN ('blue')
        TRUE = paid AND paid != FALSE AND (TRUE)",
    );
}

#[test]
fn numbers_are_promoted_as_in_c_sharp() {
    assert_true(
        "quantity = 10.0 AND count = 4 AND price * count = quantity
        quantity / 4 = 2 AND quantity / 4.0 = 2.5 AND -7 / 2 = -3 AND -7 % 2 = -1 AND 5.5 % 2 = 1.5
        count - quantity = -6 AND count > -1 AND -count = -4
        1.5E2 = 150 AND 5e-1 = .5 AND 1. = 1
        -9223372036854775808 < 0 AND 18446744073709551615 > 9223372036854775807
        count + 9223372036854775807 = 9223372036854775811
        9007199254740993 <> 9007199254740992 AND 9007199254740993 = 9007199254740992.0
        1 / 0.0 > 1e308 AND 0.0 / 0 <> 0.0 / 0 AND NOT 0.0 / 0 <= 1",
    );
}

#[test]
fn times_and_durations_add_up_and_may_be_written_as_text() {
    assert_true(
        "placed < @NewYear AND placed + @hour > @NewYear AND @hour + placed - @hour = placed
        @NewYear - placed < @hour AND placed - @NewYear > -@hour AND @hour + @hour = '2h'
        sys.EnqueuedTimeUtc - placed IN ('90s') AND '0:1:30' = @NewYear - placed
        @hour = 'PT1H' AND @hour < '1d' AND @hour < '1.00:00:00' AND @hour > '00:59:59.999'
        -@hour = '-01:00:00'
        @NewYear = '2026-01-01' AND @NewYear = '2026-01-01T01:00:00+01:00'
        placed = '2025-12-31 23:58:30' AND placed = '2025-12-31T23:58:30Z'",
    );
}

#[test]
fn text_is_ordered_and_joined() {
    assert_true(
        "color > 'blue' AND color <= 'red' AND 'Z' < 'a'
        color + '-' + quantity + paid = 'red-10true' AND price + '' = '2.5'
        '' + placed + ' ' + @hour = '2025-12-31T23:58:30Z 01:00:00'
        newid() <> newid() AND newid() LIKE '________-____-4___-____-____________'",
    );
}

#[test]
fn pasted_text_works() {
    for text in ["\u{feff}color = 'red'\r\n\tAND\u{a0}paid = TRUE ;\r\n", "\n(color='red');"] {
        assert_eq!(matches(text, &order()), Ok(true), "{text:?}");
    }
}

#[test]
fn a_fault_names_its_cause_and_place() {
    for (text, position, cause) in [
        ("paid = TRUE AND color > 1", 17, "cannot compare text with a number"),
        ("color IN (1, 'red')", 1, "cannot compare text with a number"),
        ("paid > FALSE", 1, "a boolean has no order"),
        ("größe = 'groß' AND quantity / 0 = 1", 29, "division by zero"),
        ("1 % 0 = 1", 3, "division by zero"),
        ("9223372036854775807 + quantity > 0", 21, "does not fit in 64 bits"),
        ("18446744073709551615 * 18446744073709551615 > 0", 22, "does not fit in 64 bits"),
        ("-9223372036854775808 / -1 > 0", 22, "does not fit in 64 bits"),
        ("color * 2 = 1", 7, "cannot apply * to text and a number"),
        ("placed + placed = 1", 8, "cannot apply + to a time and a time"),
        ("color + blob = ''", 7, "cannot turn binary data into text"),
        ("-color = 1", 1, "text cannot have a sign"),
        ("placed > '01/02/2026'", 1, "not a time"),
        ("sys.TimeToLive > '1 month'", 1, "not a duration"),
        ("quantity LIKE '1%'", 1, "LIKE needs text, not a number"),
        ("color LIKE quantity", 1, "the pattern of LIKE must be text"),
        ("color LIKE 'a' ESCAPE color", 1, "must be one character"),
        ("p(quantity) = 1", 1, "the name of a property must be text"),
    ] {
        let fault = matches(text, &order()).unwrap_err();
        assert_says(&fault, &format!("the filter failed at character {position}, near"));
        assert_says(&fault, cause);
    }
}

#[test]
fn evaluation_stops_once_the_outcome_is_settled() {
    for (text, outcome) in [
        ("paid = TRUE OR color > 1", true),
        ("color IN ('red', 1)", true),
        ("paid = FALSE AND color > 1", false),
        ("missing = 1 AND color > 1", false),
    ] {
        assert_eq!(matches(text, &order()), Ok(outcome), "{text}");
    }
    assert!(matches("color > 1 OR TRUE", &order()).is_err());
}

#[test]
fn a_sequence_number_cannot_be_read_before_it_is_given() {
    let message = order();
    let facts = Facts { sequence_number: None, ..facts(&message) };
    let fault = Condition::compile(&sql("sys.SequenceNumber > 0")).unwrap().matches(facts);
    assert_says(fault.unwrap_err(), "numbered only after");
}
