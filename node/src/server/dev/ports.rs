//! Keeping a port for a node that has yet to bind it, or that is down for a while.
//!
//! Two things could take it meanwhile. The kernel could give it to an outgoing connection, so
//! random ports come from below the ephemeral range. Another `tercet dev` could pick it, so each
//! holds the UDP port of the same number: a machine-wide lock that ends with its process.

use std::io;
use std::net::{IpAddr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Ephemeral ports start at 32768 on Linux and at 49152 on macOS.
const RANDOM_PORTS: Range<u16> = 10_000..32_768;
const RANDOM_ATTEMPTS: usize = 1000;

/// A port that was free, and that no other `tercet dev` takes while this lives.
pub(super) struct Reservation {
    pub port: u16,
    _lock: UdpSocket,
}

impl Reservation {
    pub(super) fn random(interface: IpAddr) -> Result<Self> {
        let mut candidates = (0..RANDOM_ATTEMPTS).map(|_| rand::random_range(RANDOM_PORTS));
        let reservation = candidates.find_map(|port| Self::of(interface, port).ok());
        reservation.with_context(|| format!("found no free port on {interface}"))
    }

    pub(super) fn of(interface: IpAddr, port: u16) -> io::Result<Self> {
        // Locked first, so that the probe below never collides with another cluster's node.
        let lock = UdpSocket::bind((interface, port))?;
        TcpListener::bind((interface, port))?;
        Ok(Self { port, _lock: lock })
    }
}
