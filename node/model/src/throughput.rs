use minicbor::{Decode, Encode};

use crate::limits::MAX_THROUGHPUT_UNITS;
use crate::{Error, Result};

/// A limit on the traffic of a hub or of the cluster, in Azure's throughput units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Throughput {
    #[n(0)]
    units: u32,
    #[n(1)]
    max_units: Option<u32>,
}

impl Throughput {
    /// What one unit lets in each second, unless [`Self::EVENTS_IN`] is reached first.
    pub const BYTES_IN: u64 = 1_000_000;
    /// What one unit lets in each second, unless [`Self::BYTES_IN`] is reached first.
    pub const EVENTS_IN: u64 = 1000;
    /// What one unit lets out each second.
    pub const BYTES_OUT: u64 = 2_000_000;

    /// With `max_units`, the units rise by themselves to that many while they are used up.
    pub fn new(units: u32, max_units: Option<u32>) -> Result<Self> {
        let most = max_units.unwrap_or(units);
        if units == 0 || units.max(most) > MAX_THROUGHPUT_UNITS {
            let message = format!("throughput units must lie between 1 and {MAX_THROUGHPUT_UNITS}");
            return Err(Error::invalid(message));
        }
        if most < units {
            let message = format!("auto-inflate's maximum of {most} is below the {units} units");
            return Err(Error::invalid(message));
        }
        Ok(Self { units, max_units })
    }

    /// The units in force.
    pub fn units(self) -> u32 {
        self.units
    }

    /// Auto-inflate's maximum, if it is on.
    pub fn max_units(self) -> Option<u32> {
        self.max_units
    }

    /// Auto-inflate's next step, a quarter more, unless it is off or at its maximum.
    pub fn inflated(self) -> Option<Self> {
        let units = (self.units + self.units.div_ceil(4)).min(self.max_units?);
        (units > self.units).then_some(Self { units, ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inflation_ends_at_the_maximum() {
        let steps = std::iter::successors(Throughput::new(1, Some(10)).ok(), |it| it.inflated());
        assert_eq!(steps.map(Throughput::units).collect::<Vec<_>>(), [1, 2, 3, 4, 5, 7, 9, 10]);
        assert_eq!(Throughput::new(3, None).unwrap().inflated(), None);
        assert!(Throughput::new(3, Some(2)).unwrap_err().message().contains("below the 3 units"));
    }
}
