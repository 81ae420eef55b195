//! Looks through more messages than a client would want to fetch, a second's worth at a time.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use memchr::memmem::Finder;
use tercet_engine::queues::Peek;
use tercet_filter::{Condition, Facts};
use tercet_model::limits::MAX_PAGE_MESSAGES;
use tercet_model::{Message, MessageState, Result, SequenceNumber, Source, Sql, Value};
use tokio::time::Instant;

use super::{Delivered, require_short};
use crate::{Requester, computed};

const TIME: Duration = Duration::from_secs(1);
/// A call ends early when it has met so many.
const MAX_REASONS: usize = 100;
/// Longer ones count as none.
const MAX_REASON_BYTES: usize = 4096;

/// What one call has found, without changing anything.
#[derive(Default)]
pub struct Scan<T> {
    pub found: T,
    pub looked_at: u64,
    /// Where the next call should start, if there is more.
    pub next: Option<SequenceNumber>,
}

pub enum Search {
    /// A part of the body, or of any property that is text.
    Text(String),
    /// It takes no message on which it fails.
    Filter(Sql),
}

impl Requester {
    /// The numbers of up to `max_count` messages, from the number `from` on.
    pub async fn search(
        &self,
        source: Source,
        from: SequenceNumber,
        search: Search,
        max_count: usize,
    ) -> Result<Scan<Vec<SequenceNumber>>> {
        let matches = search.compile()?;
        self.scan(source, from, move |found: &mut Vec<_>, facts| {
            found.extend(facts.sequence_number.filter(|_| matches(facts)));
            found.len() >= max_count
        })
        .await
    }

    /// How many messages have each reason for being dead, or none, from the number `from` on.
    pub async fn dead_letter_reasons(
        &self,
        source: Source,
        from: SequenceNumber,
    ) -> Result<Scan<BTreeMap<Option<String>, u64>>> {
        self.scan(source, from, |counts: &mut BTreeMap<_, _>, Facts { message, .. }| {
            let reason = message.properties.get(Message::DEAD_LETTER_REASON).and_then(text_of);
            let reason = reason.filter(|it| it.len() <= MAX_REASON_BYTES).cloned();
            *counts.entry(reason).or_default() += 1;
            counts.len() >= MAX_REASONS
        })
        .await
    }

    /// Shows messages to `visit` until it says that it has enough, or the time is up.
    async fn scan<T: Default + Send + 'static>(
        &self,
        source: Source,
        from: SequenceNumber,
        mut visit: impl Fn(&mut T, Facts<'_>) -> bool + Send + 'static,
    ) -> Result<Scan<T>> {
        let (until, mut scan) = (Instant::now() + TIME, Scan::<T>::default());
        let mut peek = Peek {
            sub_queue: source.sub_queue,
            from,
            max_count: MAX_PAGE_MESSAGES,
            states: MessageState::ALL.to_vec(),
            session: None,
        };
        loop {
            let (runs, next) = self.peek(source.clone(), peek.clone()).await?;
            let flow;
            (flow, scan, visit) = computed(move || {
                scan.next = next;
                Ok((scan.look_at(&runs, &visit, until)?, scan, visit))
            })
            .await?;
            match scan.next {
                Some(next) if flow.is_continue() && Instant::now() < until => peek.from = next,
                _ => return Ok(scan),
            }
        }
    }
}

impl<T> Scan<T> {
    fn look_at(
        &mut self,
        runs: &[Delivered],
        visit: impl Fn(&mut T, Facts<'_>) -> bool,
        until: Instant,
    ) -> Result<ControlFlow<()>> {
        let mut is_done = false;
        for run in runs {
            let (enqueued, failed_deliveries) = (run.enqueued, run.failures);
            for (number, message) in run.messages.clone().zip(&run.decode()?) {
                if is_done {
                    self.next = Some(number);
                    return Ok(ControlFlow::Break(()));
                }
                let facts =
                    Facts { message, enqueued, sequence_number: Some(number), failed_deliveries };
                is_done = visit(&mut self.found, facts) || Instant::now() >= until;
                self.looked_at += 1;
            }
        }
        Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }
}

type Test = Box<dyn Fn(Facts<'_>) -> bool + Send>;

impl Search {
    fn compile(self) -> Result<Test> {
        match self {
            Self::Filter(sql) => {
                require_short(&sql)?;
                let condition = Condition::compile(&sql)?;
                Ok(Box::new(move |facts| condition.matches(facts).unwrap_or(false)))
            }
            Self::Text(text) => {
                require_short(&text)?;
                let finder = Finder::new(&text).into_owned();
                Ok(Box::new(move |Facts { message, .. }| {
                    let properties = message.properties.values().filter_map(text_of);
                    let texts = message.fields.values().chain(properties).map(String::as_bytes);
                    texts.chain([&message.body[..]]).any(|it| finder.find(it).is_some())
                }))
            }
        }
    }
}

fn text_of(value: &Value) -> Option<&String> {
    if let Value::String(text) = value { Some(text) } else { None }
}
