//! Runs the stories in `scripts`. A line that starts with `>` is a command, and the lines after it are
//! what it must print. Words with `=` are options.
//!
//! A message prints as `name#number`, followed by whatever is unusual about it.

use std::collections::BTreeMap;
use std::fs;
use std::str::FromStr;
use std::time::Duration;

use itertools::Itertools;
use tercet_engine::queues::Run;
use tercet_model::{Backoff, Message, MessageState, ProducerSequence, Settings, SubQueue, Value};

use super::stage::Stage;

#[test]
fn every_story_reads_as_it_is_written() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engine/queues/scripts");
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let script = fs::read_to_string(&file).unwrap();
        // Each story starts with a heading, on a shard of its own.
        for story in script.split("\n## ") {
            let (title, mut stage) = (story.lines().next().unwrap(), Stage::default());
            for block in story.split("\n> ").skip(1) {
                let mut lines =
                    block.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
                let command = lines.next().unwrap();
                let printed = stage
                    .run(&Line::parse(command))
                    .unwrap_or_else(|it| format!("{:?}", it.kind()));
                assert_eq!(printed, lines.join("\n"), "{}: {title}: {command}", file.display());
            }
            stage.shard.assert_leaves_nothing();
        }
    }
}

pub(super) struct Line<'a> {
    pub verb: &'a str,
    pub words: Vec<&'a str>,
    pub options: BTreeMap<&'a str, &'a str>,
}

impl<'a> Line<'a> {
    pub(super) fn parse(line: &'a str) -> Self {
        let (options, mut words): (Vec<_>, Vec<_>) =
            line.split(' ').partition(|word| word.contains('='));
        let options = options.into_iter().filter_map(|word| word.split_once('=')).collect();
        Self { verb: words.remove(0), words, options }
    }

    pub(super) fn option<T: FromStr<Err: std::fmt::Debug>>(&self, name: &str) -> Option<T> {
        self.options.get(name).map(|value| value.parse().unwrap())
    }

    pub(super) fn seconds(&self, name: &str) -> Option<Duration> {
        self.option(name).map(Duration::from_secs)
    }

    pub(super) fn sub_queue(&self) -> SubQueue {
        match self.options.get("from").copied() {
            Some("dead") => SubQueue::DeadLetters,
            Some("transfer") => SubQueue::TransferDeadLetters,
            _ => SubQueue::Main,
        }
    }

    pub(super) fn request(&self) -> Option<ProducerSequence> {
        self.option("request").map(|sequence| ProducerSequence {
            producer: 1,
            sequence,
            previous: None,
        })
    }

    pub(super) fn settings(&self, old: Settings) -> Settings {
        Settings {
            status: self.option("status").unwrap_or(old.status),
            time_to_live: self.seconds("ttl").or(old.time_to_live),
            delete_when_idle: self.seconds("idle").or(old.delete_when_idle),
            duplicate_window: self.seconds("duplicates").or(old.duplicate_window),
            max_bytes: self.option("quota").or(old.max_bytes),
            lock_duration: self.seconds("lock").unwrap_or(old.lock_duration),
            max_deliveries: self.option("deliveries").unwrap_or(old.max_deliveries),
            sessions: self.option("sessions").unwrap_or(old.sessions),
            dead_letter_expired: self.option("keep-expired").unwrap_or(old.dead_letter_expired),
            retry: self
                .seconds("retry")
                .map(|first| Backoff { first, max: first * 4 })
                .or(old.retry),
            forward_to: self.option("forward").or(old.forward_to),
            forward_dead_letters_to: self.option("forward-dead").or(old.forward_dead_letters_to),
            ..old
        }
    }
}

pub(super) fn show(messages: &[(String, Run)]) -> String {
    let show = |(name, run): &(String, Run)| {
        let state = Some(run.state.public()).filter(|&state| state != MessageState::Active);
        let reason =
            run.changes.as_ref().and_then(|it| it.properties.get(Message::DEAD_LETTER_REASON));
        let notes = [
            state.map(|state| state.to_string()),
            (run.failures > 0).then(|| format!("failed {}", run.failures)),
            reason.and_then(|it| {
                if let Some(Value::String(text)) = it { Some(text.clone()) } else { None }
            }),
        ];
        let notes = notes.into_iter().flatten().join(", ");
        format!("{}#{} ({notes})", name.trim(), run.messages.start).replace(" ()", "")
    };
    if messages.is_empty() { "nothing".into() } else { messages.iter().map(show).join(" ") }
}
