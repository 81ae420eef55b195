//! The table of results, in Markdown.

use std::fmt;

use comfy_table::presets::ASCII_MARKDOWN;
use comfy_table::{CellAlignment, Table};

use crate::options::Contender;

const HEADER: [&str; 10] = [
    "",
    "Tercet",
    "Peer",
    "Its figure",
    "Ratio",
    "Target",
    "Met",
    "Ceiling",
    "Tercet CPU",
    "Peer CPU",
];

/// One figure, from Tercet and from at most one peer.
#[derive(Clone, Default)]
pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) decimals: usize,
    pub(crate) tercet: Option<f64>,
    pub(crate) peer: Option<(Contender, f64)>,
    pub(crate) ceiling: Option<f64>,
    pub(crate) target: Option<Target>,
    pub(crate) tercet_cpu: Option<Cpu>,
    pub(crate) peer_cpu: Option<Cpu>,
}

/// What Tercet's figure must be, by itself or divided by the peer's.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
    RatioAtLeast(f64),
    RatioAtMost(f64),
}

/// What the three servers used in the measured part of a run.
#[derive(Clone, Copy)]
pub(crate) struct Cpu {
    pub(crate) seconds: f64,
    pub(crate) seconds_per_event: f64,
}

pub(crate) fn render(rows: &[Row]) -> Table {
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header(HEADER).add_rows(rows.iter().map(Row::cells));
    for column in table.column_iter_mut().skip(1) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table
}

impl Row {
    fn ratio(&self) -> Option<f64> {
        Some(self.tercet? / self.peer?.1)
    }

    /// No verdict without the figures for one.
    fn is_met(&self) -> Option<bool> {
        Some(match self.target? {
            Target::AtLeast(limit) => self.tercet? >= limit,
            Target::AtMost(limit) => self.tercet? <= limit,
            Target::RatioAtLeast(limit) => self.ratio()? >= limit,
            Target::RatioAtMost(limit) => self.ratio()? <= limit,
        })
    }

    fn cells(&self) -> [String; HEADER.len()] {
        let number = |value: f64| format!("{value:.*}", self.decimals);
        [
            Some(self.name.clone()),
            self.tercet.map(number),
            self.peer.map(|(peer, _)| peer.to_string()),
            self.peer.map(|(_, figure)| number(figure)),
            self.ratio().map(|ratio| format!("{ratio:.2}×")),
            self.target.map(|target| target.to_string()),
            self.is_met().map(|is_met| if is_met { "yes" } else { "NO" }.to_owned()),
            self.ceiling.map(number),
            self.tercet_cpu.map(|cpu| cpu.to_string()),
            self.peer_cpu.map(|cpu| cpu.to_string()),
        ]
        .map(Option::unwrap_or_default)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(limit) => write!(f, "≥ {limit}"),
            Self::AtMost(limit) => write!(f, "≤ {limit}"),
            Self::RatioAtLeast(limit) => write!(f, "≥ {limit}×"),
            Self::RatioAtMost(limit) => write!(f, "≤ {limit}×"),
        }
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} s, {:.2} µs each", self.seconds, self.seconds_per_event * 1e6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_judged_only_with_the_figures_it_needs() {
        let verdict = |target, nats: Option<f64>| {
            let peer = nats.map(|figure| (Contender::Nats, figure));
            Row { tercet: Some(14.0), peer, target: Some(target), ..Row::default() }.is_met()
        };
        assert_eq!(verdict(Target::RatioAtLeast(7.0), Some(2.0)), Some(true));
        assert_eq!(verdict(Target::RatioAtLeast(7.0), Some(2.1)), Some(false));
        assert_eq!(verdict(Target::RatioAtMost(1.0), Some(13.0)), Some(false));
        assert_eq!(verdict(Target::RatioAtMost(1.0), None), None);
        assert_eq!(verdict(Target::AtMost(14.0), None), Some(true));
    }
}
