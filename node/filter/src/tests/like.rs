use proptest::prelude::*;
use tercet_model::Message;

use super::{matches, seeded};

fn is_like(text: &str, pattern: &str) -> bool {
    let message = Message::default().with_property("text", text).with_property("pattern", pattern);
    let written = matches(&format!("text LIKE '{pattern}' ESCAPE '!'"), &message).unwrap();
    assert_eq!(matches("text LIKE pattern ESCAPE '!'", &message), Ok(written));
    written
}

fn naive(text: &[char], pattern: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => (0..=text.len()).any(|skipped| naive(&text[skipped..], rest)),
        ['_', rest @ ..] => !text.is_empty() && naive(&text[1..], rest),
        ['!', next, rest @ ..] | [next, rest @ ..] => {
            text.first() == Some(next) && naive(&text[1..], rest)
        }
    }
}

#[test]
fn examples() {
    for (text, pattern, expected) in [
        ("", "%", true),
        ("", "_", false),
        ("order-17", "order-%", true),
        ("order-17", "%der%", true),
        ("order-17", "order", false),
        ("a", "a%a", false),
        ("é\n😀", "___", true),
        ("aaaxb", "%aa_b%", true),
        ("50%", "50!%", true),
        ("500", "50!%", false),
        ("a!", "a!!", true),
        ("b", "[a-c]", false),
    ] {
        assert_eq!(is_like(text, pattern), expected, "{text:?} LIKE {pattern:?}");
    }
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn it_agrees_with_a_naive_matcher(text in "(a|a|é|é|%){0,10}", like in "(a|é|_|%|%|!%){0,7}") {
        let characters = |text: &str| text.chars().collect::<Vec<_>>();
        prop_assert_eq!(is_like(&text, &like), naive(&characters(&text), &characters(&like)));
    }
}
