//! Throughput units, as options and as output, for a hub and for the cluster.

use std::fmt::{self, Display};

use anyhow::{Result, bail};
use serde::Serialize;
use tercet_client::{Switch, Throughput};

use super::options::{self, UNLIMITED};

#[derive(clap::Args, Clone, Copy)]
pub(super) struct ThroughputArgs {
    /// Throttle to N times 1 MB or 1,000 events a second in, and 2 MB out; or `unlimited`
    #[arg(long, value_name = "N", value_parser = options::number_or_unlimited)]
    throughput_units: Option<Switch<u32>>,
    /// Auto-inflate: raise the units while they are used up, to at most N; or `off`
    #[arg(long, value_name = "N", value_parser = options::number_or_off)]
    max_throughput_units: Option<Switch<u32>>,
}

impl ThroughputArgs {
    /// The new setting, if any option was given. Auto-inflate alone starts from one unit.
    pub(super) fn applied_to(self, old: Option<Throughput>) -> Result<Option<Switch<Throughput>>> {
        let (units, max_units) = (self.throughput_units, self.max_throughput_units);
        let most = max_units.map_or(old.and_then(Throughput::max_units), Switch::on);
        let units = match (units, max_units) {
            (None, None) => return Ok(None),
            (Some(Switch::Off), Some(Switch::On(_))) => {
                bail!("--max-throughput-units needs a number of --throughput-units")
            }
            (Some(units), _) => units.on(),
            (None, Some(_)) => old.map(Throughput::units).or(most.map(|_| 1)),
        };
        let new = units.map(|units| Throughput::new(units, most)).transpose()?;
        Ok(Some(new.map_or(Switch::Off, Switch::On)))
    }
}

#[derive(Serialize)]
pub(super) struct Units {
    throughput_units: Option<u32>,
    max_throughput_units: Option<u32>,
}

impl From<Option<Throughput>> for Units {
    fn from(throughput: Option<Throughput>) -> Self {
        Self {
            throughput_units: throughput.map(Throughput::units),
            max_throughput_units: throughput.and_then(Throughput::max_units),
        }
    }
}

impl Display for Units {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.throughput_units, self.max_throughput_units) {
            (None, _) => f.write_str(UNLIMITED),
            (Some(units), None) => write!(f, "{units}"),
            (Some(units), Some(most)) => write!(f, "{units} (up to {most})"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(old: Option<Throughput>, units: Option<&str>, most: Option<&str>) -> Result<String> {
        let args = ThroughputArgs {
            throughput_units: units.map(options::number_or_unlimited).transpose()?,
            max_throughput_units: most.map(options::number_or_off).transpose()?,
        };
        Ok(Units::from(args.applied_to(old)?.map_or(old, Switch::on)).to_string())
    }

    #[test]
    fn each_option_keeps_what_the_other_has_set() {
        let old = Throughput::new(2, Some(8)).ok();
        assert_eq!(changed(old, Some("4"), None).unwrap(), "4 (up to 8)");
        assert_eq!(changed(old, None, Some("off")).unwrap(), "2");
        assert_eq!(changed(old, Some("unlimited"), None).unwrap(), "unlimited");
        assert_eq!(changed(None, None, Some("5")).unwrap(), "1 (up to 5)");
        assert_eq!(changed(None, None, Some("off")).unwrap(), "unlimited");
        assert!(changed(old, Some("9"), None).is_err());
        assert!(changed(old, Some("unlimited"), Some("5")).is_err());
    }
}
