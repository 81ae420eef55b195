//! Times compiling and routing, for the table in docs/filters.md.

use std::hint::black_box;
use std::time::{Duration, Instant};

use tercet_filter::{Facts, Router, Subscriber};
use tercet_model::limits::MAX_SUBSCRIPTIONS;
use tercet_model::{Correlation, EntityId, Field, Filter, Message, Rule, Sql, Timestamp};

const TIME_PER_CASE: Duration = Duration::from_millis(500);

fn main() {
    println!("| Rules | Each | Message | Compile all | Route one |\n|---|---|---|---|---|");
    for count in [10, 1000, 100_000] {
        let orders: Vec<_> = (0..count).map(order).collect();
        time(count, "correlation, 3 values", correlation, "6 properties", &orders);
    }
    let orders: Vec<_> = (0..4000).map(order).collect();
    let crowded = [(0..100_000).fold(order(0), |it, n| it.with_property(format!("p{n}"), n))];
    let large = [order(0).with_property("text", "a".repeat(1 << 20))];
    for (text, about, messages) in [
        ("id = # AND total > 5", "6 properties", &orders[..]),
        ("total > #", "6 properties", &orders),
        ("Absent > #", "100,000 properties", &crowded),
        ("text LIKE '%#%'", "1 MiB of `a`", &large),
        ("text LIKE '%a_a_a_#%'", "1 MiB of `a`", &large),
    ] {
        let filter = |n: i64| Filter::Sql(Sql::new(text.replace('#', &n.to_string())));
        time(4000, &format!("`{}`", text.replace('#', "N")), filter, about, messages);
    }
}

/// What rule `n` looks for. Only the combination of the values is rare.
fn wanted(n: i64) -> Message {
    let message = Message::default().with(Field::Subject, "order");
    message.with_property("shelf", n / 300).with_property("tenant", format!("t{}", n % 300))
}

fn order(n: i64) -> Message {
    wanted(n).with_property("id", n).with_property("total", 9.5).with_property("color", "red")
}

fn correlation(n: i64) -> Filter {
    let Message { fields, properties, .. } = wanted(n);
    Filter::Correlation(Correlation { fields, properties })
}

fn time(count: i64, each: &str, filter: impl Fn(i64) -> Filter, about: &str, messages: &[Message]) {
    let rule = |n| Rule { filter: filter(n), ..Rule::default() };
    let subscriber = |first: i64| Subscriber {
        id: EntityId(first as u64),
        catch_all: false,
        dead_letter_rule_errors: true,
        rules: (first..count).step_by(MAX_SUBSCRIPTIONS as usize).map(rule).collect(),
    };
    let subscribers = (0..count.min(MAX_SUBSCRIPTIONS.into())).map(subscriber).collect();

    let start = Instant::now();
    let router = Router::new(subscribers).expect("the rules are valid");
    let compile = start.elapsed();

    let (start, mut routed) = (Instant::now(), 0);
    while start.elapsed() < TIME_PER_CASE {
        for message in messages {
            let enqueued = Timestamp(0);
            let facts = Facts { message, enqueued, sequence_number: None, failed_deliveries: 0 };
            black_box(router.route(facts));
            routed += 1;
        }
    }
    println!("| {count} | {each} | {about} | {compile:.1?} | {:.1?} |", start.elapsed() / routed);
}
