//! What `--emulator` adds to a node's configuration. It is never written to the file, so any folder
//! can be started with it or without.

use anyhow::Result;

use super::Args;
use super::ports::Reservation;
use crate::cli::note;
use crate::server::config::{Config, Port};

/// Where SDKs go for `UseDevelopmentStorage=true`.
const AZURITE_PORTS: [(Port, &str, u16); 2] =
    [(Port::Blob, "blob", 10_000), (Port::Queue, "queue", 10_001)];

/// Does without a port that is taken, as it is while Azurite runs.
pub(super) fn overrides(
    args: &Args,
    config: &Config,
    held: &mut Vec<Reservation>,
) -> Result<Vec<String>> {
    let mut overrides = Vec::from_iter(args.emulator.then(|| "emulator=true".to_owned()));
    if !args.emulator || args.random_ports || config.node != 1 {
        return Ok(overrides);
    }
    for (port, name, number) in AZURITE_PORTS {
        let mut numbers = config.bound_ports()?.remove(&port).unwrap_or_default();
        if numbers.contains(&number) {
            continue;
        }
        match Reservation::of(config.listen, number) {
            Ok(reservation) => {
                held.push(reservation);
                numbers.push(number);
                overrides.push(format!("ports.{name}={numbers:?}"));
            }
            Err(error) => {
                note(format_args!("warning: cannot serve Azurite's {name} port {number}: {error}"))
            }
        }
    }
    Ok(overrides)
}
