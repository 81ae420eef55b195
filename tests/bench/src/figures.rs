//! Which figures each benchmark is judged by, and what they must reach.

use std::time::Duration;

use bytesize::ByteSize;
use itertools::Itertools;
use tercet_workloads::{Report, Workload};

use crate::capture::Captured;
use crate::options::Contender;
use crate::run::Sample;
use crate::table::Target::{self, AtLeast, AtMost, RatioAtLeast, RatioAtMost};
use crate::table::{Cpu, Row};

const NODE_MEMORY_MB: Target = AtMost(512.0);
/// A window of a second, and the time to write it. Capture that falls behind soon passes this.
const CAPTURE_LAG_SECONDS: Target = AtMost(4.0);

/// Every run of one workload.
#[derive(Default)]
pub(crate) struct Runs {
    pub(crate) tercet: Vec<Sample>,
    pub(crate) peer: Vec<Sample>,
    pub(crate) ceiling: Vec<Report>,
}

/// One number out of a report.
struct Figure {
    name: &'static str,
    decimals: usize,
    read: fn(&Report) -> f64,
}

const EVENT_RATE: Figure =
    Figure { name: "events/s", decimals: 0, read: |report| report.messages_per_second };
const BYTE_RATE: Figure =
    Figure { name: "MB/s", decimals: 0, read: |report| report.megabytes_per_second };
const P50: Figure = Figure { name: "p50, ms", decimals: 2, read: |report| report.p50_ms };
const P99: Figure = Figure { name: "p99, ms", decimals: 2, read: |report| report.p99_ms };

pub(crate) fn of_workload(workload: Workload, runs: &Runs) -> Vec<Row> {
    let figures = match workload {
        Workload::Ingest1k => vec![(EVENT_RATE, Some(RatioAtLeast(7.0)))],
        Workload::Ingest100 => vec![(EVENT_RATE, Some(RatioAtLeast(20.0)))],
        Workload::AckLatency => [P50, P99].map(|figure| (figure, Some(RatioAtMost(0.85)))).into(),
        Workload::Replay => vec![(BYTE_RATE, Some(RatioAtLeast(2.0)))],
        Workload::TailLatency => vec![(P50, None), (P99, Some(RatioAtMost(1.0)))],
    };
    let row = |(Figure { name, decimals, read }, target)| {
        let of = |samples: &[Sample]| median(samples.iter().map(|sample| read(&sample.report)));
        Row {
            name: format!("{workload} {name}"),
            decimals,
            tercet: of(&runs.tercet),
            peer: of(&runs.peer).map(|figure| (Contender::Nats, figure)),
            ceiling: median(runs.ceiling.iter().map(read)),
            target,
            tercet_cpu: cpu(&runs.tercet),
            peer_cpu: cpu(&runs.peer),
        }
    };
    figures.into_iter().map(row).collect()
}

pub(crate) fn of_start(tercet_seconds: Vec<f64>, nats_seconds: Vec<f64>) -> Row {
    Row {
        name: "start to first write, s".into(),
        decimals: 2,
        tercet: median(tercet_seconds),
        peer: median(nats_seconds).map(|figure| (Contender::Nats, figure)),
        target: Some(RatioAtMost(2.0)),
        ..Row::default()
    }
}

pub(crate) fn of_endurance(sample: &Sample, elections: u64, peak_memory_bytes: u64) -> Vec<Row> {
    let rate = alone("endurance events/s", sample.report.messages_per_second, None);
    vec![
        Row { tercet_cpu: cpu(std::slice::from_ref(sample)), ..rate },
        alone("endurance elections", elections as f64, Some(AtMost(0.0))),
        node_memory("endurance", peak_memory_bytes),
    ]
}

pub(crate) fn of_memory(backlog: ByteSize, peak_memory_bytes: u64) -> Row {
    node_memory(&format!("{} backlog", backlog.display().si()), peak_memory_bytes)
}

pub(crate) fn of_capture(workload: Workload, run: &Captured, peak_memory_bytes: u64) -> Vec<Row> {
    let name = format!("captured {workload}");
    let (peak, paced) = (run.peak.messages_per_second, run.paced.report.messages_per_second);
    let rate = alone(&format!("{name} events/s"), paced, None);
    let lag = run.longest_lag().as_secs_f64();
    vec![
        Row { tercet_cpu: cpu(std::slice::from_ref(&run.paced)), ..rate },
        alone(&format!("{name}, % of peak"), 100.0 * paced / peak, Some(AtLeast(50.0))),
        Row { decimals: 1, ..alone(&format!("{name} lag, s"), lag, Some(CAPTURE_LAG_SECONDS)) },
        node_memory(&name, peak_memory_bytes),
    ]
}

pub(crate) fn of_compaction(keys: u64, time: Duration, peak_memory_bytes: u64) -> Vec<Row> {
    let time = alone(&format!("compaction of {keys} keys, s"), time.as_secs_f64(), None);
    vec![Row { decimals: 1, ..time }, node_memory("compaction", peak_memory_bytes)]
}

pub(crate) fn percentiles(occasion: &str, report: &Report) -> [Row; 2] {
    [P50, P99].map(|Figure { name, decimals, read }| Row {
        decimals,
        ..alone(&format!("{occasion} {name}"), read(report), None)
    })
}

pub(crate) fn node_memory(occasion: &str, peak_bytes: u64) -> Row {
    alone(&format!("{occasion} memory, MB"), peak_bytes as f64 / 1e6, Some(NODE_MEMORY_MB))
}

pub(crate) fn alone(name: &str, tercet: f64, target: Option<Target>) -> Row {
    Row { name: name.into(), tercet: Some(tercet), target, ..Row::default() }
}

pub(crate) fn cpu(samples: &[Sample]) -> Option<Cpu> {
    let per_event = |sample: &Sample| sample.server_cpu_seconds / sample.report.messages as f64;
    Some(Cpu {
        seconds: median(samples.iter().map(|sample| sample.server_cpu_seconds))?,
        seconds_per_event: median(samples.iter().map(per_event))?,
    })
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let sorted = values.into_iter().sorted_by(f64::total_cmp).collect_vec();
    let last = sorted.len().checked_sub(1)?;
    Some(sorted[last / 2].midpoint(sorted[last.div_ceil(2)]))
}

/// One row for several runs of Tercet alone, with the CPU time of the middle one.
pub(crate) fn median_row(mut runs: Vec<Row>) -> Row {
    runs.sort_by(|a, b| a.tercet.partial_cmp(&b.tercet).expect("figures are numbers"));
    let tercet = median(runs.iter().filter_map(|run| run.tercet));
    Row { tercet, ..runs.swap_remove(runs.len() / 2) }
}

#[cfg(test)]
mod tests {
    use super::median;

    #[test]
    fn the_median_ignores_an_outlier() {
        assert_eq!(median([]), None);
        assert_eq!(median([3.0, 900.0, 1.0]), Some(3.0));
        assert_eq!(median([3.0, 900.0, 1.0, 2.0]), Some(2.5));
    }
}
