//! The workloads against a system in memory, sound and faulty.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use clap::ValueEnum;
use tokio::sync::watch;

use crate::{Bodies, Reader, Report, Start, System, Trial, Workload, Writer};

const BATCH_EVENTS: usize = 30;
/// Faults strike the event at this offset of each partition.
const FAULTY_OFFSET: usize = 40;

type Log = Vec<&'static [u8]>;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    StoresTwice,
    SkipsOnReading,
}

#[derive(Default)]
struct Memory {
    partitions: RefCell<Vec<watch::Sender<Log>>>,
    fault: Option<Fault>,
}

impl Memory {
    fn with(fault: Fault) -> Self {
        Self { fault: Some(fault), ..Self::default() }
    }

    fn stored(&self) -> u64 {
        self.partitions.borrow().iter().map(|log| log.borrow().len() as u64).sum()
    }

    async fn run(&self, workload: Workload) -> Result<Report> {
        let mut trial = Trial::new(self, workload).with_backlog(4 * 1500 * 1024);
        trial.prepare().await?;
        trial.measure(Duration::ZERO).await
    }
}

impl System for Memory {
    type Writer = MemoryWriter;
    type Reader = MemoryReader;

    async fn create_hub(&self, _: &str, partitions: u32, _: Option<u64>) -> Result<()> {
        self.partitions.borrow_mut().resize_with(partitions as usize, Default::default);
        Ok(())
    }

    async fn delete_hub(&self, _: &str) -> Result<()> {
        self.partitions.borrow_mut().clear();
        Ok(())
    }

    async fn writer(&self, _: &str, partition: u32) -> Result<MemoryWriter> {
        let log = self.partitions.borrow()[partition as usize].clone();
        Ok(MemoryWriter { log, acknowledgements: VecDeque::new(), fault: self.fault })
    }

    async fn reader(&self, _: &str, partition: u32, start: Start) -> Result<MemoryReader> {
        let log = self.partitions.borrow()[partition as usize].subscribe();
        let offset = if start == Start::Latest { log.borrow().len() } else { 0 };
        Ok(MemoryReader { log, offset, fault: self.fault })
    }
}

struct MemoryWriter {
    log: watch::Sender<Log>,
    acknowledgements: VecDeque<u64>,
    fault: Option<Fault>,
}

impl Writer for MemoryWriter {
    fn max_in_flight(&self) -> usize {
        3
    }

    async fn send(&mut self, bodies: &mut Bodies) -> Result<()> {
        assert!(self.acknowledgements.len() < self.max_in_flight(), "the window is overrun");
        self.log.send_modify(|log| {
            let full = log.len() + BATCH_EVENTS;
            bodies.fill(|body| {
                if self.fault == Some(Fault::StoresTwice) && log.len() == FAULTY_OFFSET {
                    log.push(body);
                }
                (log.len() < full).then(|| log.push(body)).is_some()
            });
            self.acknowledgements.push_back(log.len() as u64);
        });
        Ok(())
    }

    async fn acknowledged(&mut self) -> Result<u64> {
        Ok(self.acknowledgements.pop_front().expect("a batch was sent"))
    }
}

struct MemoryReader {
    log: watch::Receiver<Log>,
    offset: usize,
    fault: Option<Fault>,
}

impl Reader for MemoryReader {
    async fn next(&mut self) -> Result<Bytes> {
        if self.fault == Some(Fault::SkipsOnReading) && self.offset == FAULTY_OFFSET {
            self.offset += 1;
        }
        let body = self.log.wait_for(|log| log.len() > self.offset).await?[self.offset];
        self.offset += 1;
        Ok(Bytes::from_static(body))
    }
}

#[tokio::test]
async fn every_workload_reports_exactly_what_was_stored() {
    for &workload in Workload::value_variants() {
        let system = Memory::default();
        let report = system.run(workload).await.unwrap();
        assert!(report.messages > 0, "{workload}");
        assert_eq!(report.messages, system.stored(), "{workload}");
    }
}

#[tokio::test]
async fn tail_latency_sends_fifty_events_a_millisecond_in_each_measurement() {
    let system = Memory::default();
    let mut trial = Trial::new(&system, Workload::TailLatency);
    trial.prepare().await.unwrap();
    for _ in 0..2 {
        assert_eq!(trial.measure(Duration::from_millis(8)).await.unwrap().messages, 400);
    }
}

#[tokio::test]
async fn a_paced_run_sends_as_many_events_as_its_rate_and_time_make() {
    let system = Memory::default();
    let mut trial = Trial::new(&system, Workload::Ingest100);
    trial.prepare().await.unwrap();
    let report = trial.pace(10_000.0, Duration::from_millis(32)).await.unwrap();
    assert_eq!((report.messages, system.stored()), (320, 320));
}

#[tokio::test]
async fn an_event_stored_twice_fails_the_run() {
    let error = Memory::with(Fault::StoresTwice).run(Workload::Ingest1k).await.unwrap_err();
    assert_eq!(error.to_string(), "a batch of 29 events took a partition from 30 to 60");
}

#[tokio::test]
async fn an_event_that_a_reader_misses_fails_the_run() {
    for workload in [Workload::Replay, Workload::TailLatency] {
        let error = Memory::with(Fault::SkipsOnReading).run(workload).await.unwrap_err();
        assert_eq!(error.to_string(), "event 40 of a partition is not the one that was sent");
    }
}
