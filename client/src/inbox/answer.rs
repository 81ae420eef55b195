//! How a call that is refused is divided, and what its parts mean for each message. No I/O.

use tercet_model::{Error, ErrorKind, Result, SequenceNumber, Timestamp};
use tercet_proto::from_timestamp;
use tercet_proto::v1::{SettleResponse, Settlement};

/// Settlements that go in one call. Never empty.
pub(super) struct Part {
    /// Where the first of them stood before any division.
    pub position: u32,
    pub settlements: Vec<Settlement>,
}

impl Part {
    /// Its halves, if `refusal` may be due to only some of it.
    pub(super) fn divide(&self, refusal: &Error) -> Option<[Self; 2]> {
        use ErrorKind::{BatchTooLarge, InvalidArgument, LimitReached};
        let part = |offset: usize, settlements: &[Settlement]| Self {
            position: self.position + offset as u32,
            settlements: settlements.to_vec(),
        };
        match (&self.settlements[..], refusal.kind()) {
            (all @ [_, _, ..], BatchTooLarge | InvalidArgument | LimitReached) => {
                let (first, second) = all.split_at(all.len() / 2);
                Some([part(0, first), part(first.len(), second)])
            }
            ([only], BatchTooLarge) if only.count() > 1 => {
                let half = only.count() / 2;
                Some([(0, half), (half, only.count() - half)].map(|(skip, count)| {
                    let first_sequence_number = only.first_sequence_number + u64::from(skip);
                    let count = Some(count);
                    part(0, &[Settlement { first_sequence_number, count, ..only.clone() }])
                }))
            }
            _ => None,
        }
    }
}

/// The outcome of each part, in order, by the position and the number at which it begins.
#[derive(Debug, Default)]
pub(super) struct Answer(Vec<((u32, SequenceNumber), Result<SettleResponse>)>);

impl Answer {
    pub(super) fn push(&mut self, part: &Part, mut outcome: Result<SettleResponse>) {
        if let Ok(SettleResponse { lost, .. }) = &mut outcome {
            lost.iter_mut().for_each(|lost| lost.settlement += part.position);
            lost.sort_by_key(|lost| (lost.settlement, lost.first_sequence_number));
        }
        self.0.push(((part.position, part.settlements[0].first_sequence_number), outcome));
    }

    /// What became of a message in the settlement at `position`, and when a renewed lock expires.
    pub(super) fn of(&self, position: u32, number: SequenceNumber) -> Result<Timestamp> {
        let place = (position, number);
        let (_, outcome) = &self.0[self.0.partition_point(|(start, _)| *start <= place) - 1];
        let SettleResponse { lost, locked_until } = outcome.as_ref().map_err(Error::clone)?;
        let before = lost.partition_point(|it| (it.settlement, it.first_sequence_number) <= place);
        if lost[..before].last().is_some_and(|it| {
            it.settlement == position && number - it.first_sequence_number < it.count.into()
        }) {
            let message = format!("the lock on message {number} has expired, or it was settled");
            return Err(Error::new(ErrorKind::LockLost, message));
        }
        Ok(locked_until.map(from_timestamp).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use tercet_proto::v1::settle_response::Lost;

    use super::*;

    #[test]
    fn each_caller_learns_its_own_outcome_however_a_call_is_divided() {
        let range = |first_sequence_number| Settlement {
            first_sequence_number,
            count: Some(5),
            ..Settlement::default()
        };
        let too_large = Error::new(ErrorKind::BatchTooLarge, "");
        let whole = Part { position: 0, settlements: vec![range(20), range(0), range(0)] };
        let [first, rest] = whole.divide(&too_large).unwrap();
        assert!(first.divide(&Error::invalid("")).is_none());
        let [low, high] = first.divide(&too_large).unwrap();

        let lost = |settlement, first_sequence_number, count| Lost {
            settlement,
            first_sequence_number,
            count,
        };
        let with = |lost| Ok(SettleResponse { lost, locked_until: None });
        let mut answer = Answer::default();
        answer.push(&low, Err(Error::invalid("")));
        answer.push(&high, with(vec![lost(0, 24, 1)]));
        answer.push(&rest, with(vec![lost(1, 3, 2), lost(1, 0, 1)]));
        let failed =
            |(at, from)| Vec::from_iter((from..from + 5).filter(|&n| answer.of(at, n).is_err()));
        assert_eq!(
            [(0, 20), (1, 0), (2, 0)].map(failed),
            [vec![20, 21, 24], vec![], vec![0, 3, 4]]
        );
    }
}
