//! Azure Storage's way of receiving, which needs no lock.
//!
//! A message that is dequeued is delayed, as one that has failed is, and gets a receipt. The receipt
//! outlasts the delay: only the next one ends it. And unlike a lock, it keeps no message from expiring.

use std::ops::Range;
use std::time::Duration;

use minicbor::{Decode, Encode};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Error, ErrorKind, LockId, Result, SequenceNumber, Settlement, SubQueue};

use super::{Locked, PageSize, Queue, Run, Send, Sent, Settled, State, runs_in};
use crate::bodies::{self, Body, Layout};
use crate::{Encoding, Reply};

/// That of a message which has not been dequeued or revised. No entry has this index.
pub const FIRST_RECEIPT: LockId = LockId(0);
/// Room for 32 messages of 64 KiB.
const MAX_DEQUEUED_BYTES: u64 = 3 * MAX_BATCH_BYTES as u64;

/// The right to change or remove one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct PopReceipt {
    #[n(0)]
    pub message: SequenceNumber,
    #[n(1)]
    pub receipt: LockId,
}

impl PopReceipt {
    fn messages(self) -> Range<SequenceNumber> {
        self.message..self.message.saturating_add(1)
    }
}

impl Queue<'_> {
    pub(super) fn send_hidden(&mut self, send: Send, time: Duration) -> Result<Sent> {
        let sent = self.send(send)?;
        for &(count, first) in &sent.numbers {
            first.map(|first| self.hide(&(first..first + u64::from(count)), time)).transpose()?;
        }
        Ok(sent)
    }

    pub(super) fn postpone(
        &mut self,
        settlements: Vec<Settlement>,
        time: Duration,
    ) -> Result<Settled> {
        self.row.require_receivable(SubQueue::Main, false)?;
        let messages: Vec<_> = settlements.iter().map(|it| it.messages.clone()).collect();
        let settled = self.settle(SubQueue::Main, settlements)?;
        for (position, messages) in (0..).zip(&messages) {
            if settled.lost.iter().all(|lost| lost.0 != position) {
                self.hide(messages, time)?;
            }
        }
        Ok(settled)
    }

    fn hide(&mut self, messages: &Range<SequenceNumber>, time: Duration) -> Result<()> {
        let state = State::Delayed(self.cx.now() + time);
        let runs = self.take(SubQueue::Main, messages, |run| run.state == State::Active)?;
        runs.into_iter().try_for_each(|run| self.insert(Run { state, ..run }))
    }

    pub(super) fn dequeue(&mut self, max_count: u32, hidden_for: Duration) -> Result<Locked> {
        self.row.require_receivable(SubQueue::Main, false)?;
        let (now, lock) = (self.cx.now(), LockId(self.cx.stamp.index));
        let size = PageSize { count: max_count.into(), bytes: MAX_DEQUEUED_BYTES };
        let mut messages = Vec::new();
        for run in self.take_active(SubQueue::Main, None, size, |run| !run.has_expired(now))? {
            messages.push(run.messages.clone());
            let (state, failures) =
                (State::Delayed(now + hidden_for), run.failures.saturating_add(1));
            self.insert(Run { state, failures, receipt: Some(lock), ..run })?;
        }
        Ok(Locked { lock, messages })
    }

    pub(super) fn revise(
        &mut self,
        receipt: PopReceipt,
        hidden_for: Duration,
        body: Option<Layout>,
    ) -> Result<Reply> {
        let (stored, until) = (self.honour(receipt)?, self.cx.now() + hidden_for);
        if stored.expiry().is_some_and(|expiry| until > expiry) {
            return Err(Error::invalid("the message would expire before it becomes visible"));
        }
        body.iter().try_for_each(|layout| self.row.require_quota(layout.total_len()))?;

        let (mut run, index) = (self.split_off(&stored, &receipt.messages())?, self.cx.stamp.index);
        if let Some(layout) = body {
            self.discard(&run)?;
            let added = bodies::store(&mut self.cx, &layout, &[1]);
            self.intake(|intake| intake.bytes += added)?;
            (run.body, run.encoding) = (Body { bundle: index, position: 0 }, Encoding::Native);
        }
        run.receipt = Some(LockId(index));
        match hidden_for {
            Duration::ZERO => self.reveal(run)?,
            _ => self.insert(Run { state: State::Delayed(until), ..run })?,
        }
        Ok(Reply::Revised(LockId(index), until))
    }

    pub(super) fn withdraw(&mut self, receipt: PopReceipt) -> Result<()> {
        let run = self.split_off(&self.honour(receipt)?, &receipt.messages())?;
        self.discard(&run)
    }

    /// Puts back a run that has been taken out and whose delay is over.
    pub(super) fn reveal(&mut self, run: Run) -> Result<()> {
        let settings = &self.row.settings;
        if run.receipt.is_some() && run.failures >= settings.max_deliveries {
            return self.give_up_on(run);
        }
        self.insert(Run { state: State::Active, ..run })
    }

    /// The stored run that holds the message, if the receipt is its latest.
    fn honour(&self, receipt: PopReceipt) -> Result<Run> {
        self.row.require_receivable(SubQueue::Main, false)?;
        let fits = |run: &Run| {
            matches!(run.state, State::Active | State::Delayed(_))
                && run.receipt.unwrap_or(FIRST_RECEIPT) == receipt.receipt
                && !run.has_expired(self.cx.now())
        };
        let mut runs = runs_in(self.cx.table, self.row.key, SubQueue::Main, &receipt.messages())?;
        runs.pop().filter(fits).ok_or_else(|| {
            let message = "the message is gone, or has been received or updated since that receipt";
            Error::new(ErrorKind::MessageNotFound, message)
        })
    }
}
