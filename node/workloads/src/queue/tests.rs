//! `queue-cycle` against a queue in memory, sound and faulty.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use tokio::sync::Semaphore;

use super::{Ledger, QueueCycle, QueueReceiver, QueueSender, QueueSystem, Window};
use crate::Report;

const WINDOW: Window = Window { batches: 3, batch_messages: 30 };
const FAULTY_MESSAGE: u64 = 40;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Loses,
    Repeats,
    Damages,
    IgnoresCompletion,
}

struct Queue {
    bodies: RefCell<VecDeque<Bytes>>,
    available: Semaphore,
    sent: Cell<u64>,
    fault: Option<Fault>,
}

/// The system, and each of its senders and receivers.
#[derive(Clone)]
struct Memory {
    queue: Rc<Queue>,
    in_flight: u32,
}

impl Memory {
    fn new(fault: Option<Fault>) -> Self {
        let (bodies, sent) = Default::default();
        let queue = Rc::new(Queue { bodies, available: Semaphore::new(0), sent, fault });
        Self { queue, in_flight: 0 }
    }

    async fn run(&self, duration: Duration) -> Result<Report> {
        let cycle = QueueCycle::new(self);
        cycle.prepare().await?;
        cycle.measure(duration).await
    }
}

impl QueueSystem for Memory {
    type Sender = Self;
    type Receiver = Self;

    async fn create_queue(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn delete_queue(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn queue_length(&self, _: &str) -> Result<u64> {
        let ignored = self.queue.fault == Some(Fault::IgnoresCompletion);
        Ok(self.queue.bodies.borrow().len() as u64 + u64::from(ignored))
    }

    async fn queue_sender(&self, _: &str) -> Result<Self> {
        Ok(self.clone())
    }

    async fn queue_receiver(&self, _: &str) -> Result<Self> {
        Ok(self.clone())
    }
}

impl QueueSender for Memory {
    fn window(&self) -> Window {
        WINDOW
    }

    async fn send(&mut self, bodies: impl Iterator<Item = Bytes>) -> Result<()> {
        self.in_flight += 1;
        assert!(self.in_flight <= WINDOW.batches, "the window is overrun");
        let Queue { bodies: stored, available, sent, fault } = &*self.queue;
        for body in bodies {
            let copies = match fault.filter(|_| sent.get() == FAULTY_MESSAGE) {
                Some(Fault::Loses) => vec![],
                Some(Fault::Repeats) => vec![body; 2],
                Some(Fault::Damages) => vec![[&body[..1023], &[!body[1023]]].concat().into()],
                Some(Fault::IgnoresCompletion) | None => vec![body],
            };
            sent.update(|sent| sent + 1);
            available.add_permits(copies.len());
            stored.borrow_mut().extend(copies);
        }
        Ok(())
    }

    async fn acknowledged(&mut self) -> Result<()> {
        self.in_flight -= 1;
        Ok(())
    }
}

impl QueueReceiver for Memory {
    async fn take(&mut self) -> Result<Bytes> {
        self.queue.available.acquire().await?.forget();
        Ok(self.queue.bodies.borrow_mut().pop_front().expect("one was available"))
    }

    async fn close(self) -> Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn the_cycle_reports_exactly_what_was_sent() {
    for duration in [Duration::ZERO, Duration::from_millis(20)] {
        let system = Memory::new(None);
        let report = system.run(duration).await.unwrap();
        assert!(report.messages >= 60, "{report}");
        assert_eq!(report.messages, system.queue.sent.get());
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_does_not_pass_exactly_once_fails_the_run() {
    for (fault, complaint) in [
        (Fault::Loses, "1 of the messages never came back"),
        (Fault::Repeats, "message 40 was received twice"),
        (Fault::Damages, "message 40 came back changed"),
        (Fault::IgnoresCompletion, "all were completed, but the queue holds 1"),
    ] {
        let error = Memory::new(Some(fault)).run(Duration::ZERO).await.unwrap_err();
        assert_eq!(error.to_string(), complaint);
    }
}

#[test]
fn a_ledger_takes_bodies_back_in_any_order_but_only_once() {
    let ledger = Ledger::new(10);
    let bodies = [(); 3].map(|()| ledger.issue());
    for number in [2, 0, 1] {
        assert_eq!(ledger.redeem(&bodies[number]).unwrap().number, number as u64);
        let again = ledger.redeem(&bodies[number]).unwrap_err();
        assert_eq!(again.to_string(), format!("message {number} was received twice"));
    }
    assert_eq!(ledger.outstanding(), 0);
    let stranger = Ledger::new(10).redeem(&bodies[0]).unwrap_err();
    assert_eq!(stranger.to_string(), "message 0 was never sent");
}
