//! Numbers the changes of protocols that have no link or stream to keep a count on.
//!
//! A partition remembers each caller for days, so one for each request would grow with the traffic.
//! A node lends out the same few instead, each to one request at a time. If a borrower goes away, its
//! command may still be under way. That is stored before the next borrower's, or refused.

use parking_lot::Mutex;
use tercet_model::{Error, ErrorKind, ProducerSequence, Result};

use crate::Broker;
use crate::retry::{Numbers, persist_change_while};

/// A request that finds so many under way has no number, and is not repeated once it is in doubt.
const MAX_LOANS: usize = 64;

impl Broker {
    /// Repeats a change through a change of leader. Each `attempt` must carry the number that it is given.
    pub async fn exactly_once<T, Attempt: Future<Output = Result<T>>>(
        &self,
        attempt: impl Fn(Option<ProducerSequence>) -> Attempt,
    ) -> Result<T> {
        self.lender.run(attempt).await
    }
}

#[derive(Default)]
pub(crate) struct Lender(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    /// The last to come back goes out first, so no more are made than are needed at once.
    idle: Vec<Numbers>,
    lent: usize,
}

struct Loan<'a> {
    lender: &'a Lender,
    numbers: Option<Numbers>,
}

impl Lender {
    fn lend(&self) -> Loan<'_> {
        let mut stock = self.0.lock();
        let numbers = (stock.lent < MAX_LOANS).then(|| stock.idle.pop().unwrap_or_default());
        stock.lent += usize::from(numbers.is_some());
        Loan { lender: self, numbers }
    }

    async fn run<T, Attempt: Future<Output = Result<T>>>(
        &self,
        attempt: impl Fn(Option<ProducerSequence>) -> Attempt,
    ) -> Result<T> {
        let mut loan = self.lend();
        let request = loan.numbers.as_mut().and_then(Numbers::issue);
        // A client that is throttled is told so at once, and slows down.
        let goes_on = |error: &Error, in_doubt| match in_doubt {
            true => request.is_some(),
            false => error.kind() == ErrorKind::Unavailable,
        };
        persist_change_while(goes_on, || Box::pin(attempt(request))).await
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Some(numbers) = self.numbers.take() {
            let mut stock = self.lender.0.lock();
            stock.idle.push(numbers);
            stock.lent -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::future::ready;

    use tercet_model::ErrorKind::{EntityFull, OutcomeUnknown, Throttled, Unavailable};

    use super::*;

    /// Of a send that succeeds after these `failures`: its error, and each attempt's caller and number.
    async fn send(
        lender: &Lender,
        failures: &[ErrorKind],
    ) -> (Option<ErrorKind>, Vec<Option<(u64, u64)>>) {
        let attempts = RefCell::new(Vec::new());
        let attempt = |request: Option<ProducerSequence>| {
            let failure = failures.get(attempts.borrow().len());
            attempts.borrow_mut().push(request.map(|it| (it.producer, it.sequence)));
            ready(failure.map_or(Ok(()), |&kind| Err(Error::new(kind, "failed"))))
        };
        let outcome = lender.run(attempt).await;
        (outcome.err().map(|error| error.kind()), attempts.into_inner())
    }

    #[tokio::test]
    async fn a_send_keeps_its_number_and_the_next_has_the_same_caller() {
        let lender = Lender::default();
        let (error, attempts) = send(&lender, &[Unavailable, OutcomeUnknown]).await;
        let (caller, _) = attempts[0].unwrap();
        assert_eq!((error, attempts), (None, vec![Some((caller, 1)); 3]));
        assert_eq!(send(&lender, &[]).await, (None, vec![Some((caller, 2))]));
    }

    #[tokio::test]
    async fn a_refusal_is_passed_on_unless_an_attempt_may_have_been_stored() {
        let lender = Lender::default();
        assert_eq!(send(&lender, &[Throttled]).await.0, Some(Throttled));
        assert_eq!(send(&lender, &[Unavailable, EntityFull]).await.0, Some(EntityFull));
        assert_eq!(send(&lender, &[OutcomeUnknown, EntityFull]).await.0, Some(OutcomeUnknown));
    }

    #[tokio::test]
    async fn a_send_without_a_number_is_repeated_only_if_it_was_not_stored() {
        let lender = Lender::default();
        let loans: Vec<_> = (0..MAX_LOANS).map(|_| lender.lend()).collect();
        assert_eq!(send(&lender, &[OutcomeUnknown]).await, (Some(OutcomeUnknown), vec![None]));
        assert_eq!(send(&lender, &[Unavailable]).await, (None, vec![None; 2]));
        drop(loans);
        assert_eq!(send(&lender, &[OutcomeUnknown]).await.0, None);
    }
}
