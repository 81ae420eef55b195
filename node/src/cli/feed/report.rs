//! Saying what became of each line, after a failure.

use std::ops::Range;

use itertools::Itertools;
use tercet_client::Unacknowledged;

/// `accepted` lines went to the producer, which numbered them from 0.
pub(super) fn describe(accepted: u64, unacknowledged: &Unacknowledged) -> String {
    let Unacknowledged { unknown, not_stored } = unacknowledged;
    let mut acknowledged = Vec::new();
    let mut next = 0;
    let holes = unknown.iter().merge_by(not_stored, |a, b| a.start < b.start);
    for hole in holes.chain([&(accepted..accepted)]) {
        acknowledged.extend(Some(next..hole.start).filter(|range| !range.is_empty()));
        next = hole.end;
    }
    match (list(&acknowledged), list(unknown)) {
        (None, None) => "no line was stored".to_owned(),
        (Some(stored), None) => format!("acknowledged: {stored}; no other line was stored"),
        (stored, Some(unknown)) => format!(
            "acknowledged: {}; may have been stored: {unknown}; no other line was stored",
            stored.as_deref().unwrap_or("none"),
        ),
    }
}

fn list(numbers: &[Range<u64>]) -> Option<String> {
    let mut spans = numbers.iter().map(|range| match (range.start + 1, range.end) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    });
    match numbers {
        [] => None,
        [only] if only.end - only.start == 1 => Some(format!("line {}", only.end)),
        _ => Some(format!("lines {}", spans.join(","))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clean_stop_names_the_lines_before_it() {
        let describe = |accepted| describe(accepted, &Unacknowledged::default());
        assert_eq!(describe(0), "no line was stored");
        assert_eq!(describe(1), "acknowledged: line 1; no other line was stored");
        assert_eq!(describe(70), "acknowledged: lines 1-70; no other line was stored");
    }

    #[test]
    fn lines_acknowledged_past_a_failed_batch_are_named_too() {
        let open = Unacknowledged { unknown: vec![3..5, 6..7], not_stored: vec![7..8, 10..12] };
        assert_eq!(
            describe(12, &open),
            "acknowledged: lines 1-3,6,9-10; may have been stored: lines 4-5,7; \
             no other line was stored",
        );
    }
}
