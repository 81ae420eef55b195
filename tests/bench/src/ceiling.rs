//! The most that this machine can do: the same bytes over loopback and onto three disks' worth of
//! files, with no broker in between.
//!
//! Each partition has a thread per copy. The first passes a batch on to the other two, and
//! acknowledges once it and the first of them have synced it. There is no checksum, index or
//! consensus, and the files are small rings whose blocks are soon all written before.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;
use rustix::fs::OFlags;
use tempfile::NamedTempFile;
use tercet_workloads::{Bodies, Report, Workload, Writer, ingest, one_at_a_time};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::servers::NODES;

const BLOCK_BYTES: usize = 4096;
const LENGTH_BYTES: usize = size_of::<usize>();
/// A batch with the length that opens it.
const MAX_FRAME_BYTES: usize = 1 << 20;
const RING_BYTES: u64 = 32 << 20;

/// Bare replicas for one workload. Dropping it ends their threads and frees their files.
pub(crate) struct Ceiling {
    workload: Workload,
    writers: Vec<BareWriter>,
}

impl Ceiling {
    /// Whether the cost of `workload` is that of writing.
    pub(crate) fn bounds(workload: Workload) -> bool {
        matches!(workload, Workload::Ingest1k | Workload::Ingest100 | Workload::AckLatency)
    }

    pub(crate) fn start(workload: Workload, dir: &Path) -> Result<Self> {
        let writers = (0..workload.partitions()).map(|_| BareWriter::start(dir)).try_collect()?;
        Ok(Self { workload, writers })
    }

    pub(crate) async fn measure(&mut self, duration: Duration) -> Result<Report> {
        let body_bytes = self.workload.body_bytes();
        match self.workload {
            Workload::AckLatency => one_at_a_time(&mut self.writers[0], body_bytes, duration).await,
            _ => ingest(&mut self.writers, body_bytes, duration).await,
        }
    }
}

struct BareWriter {
    leader: tokio::net::TcpStream,
    frame: Vec<u8>,
    events_sent: u64,
    /// What `events_sent` was after each batch in flight.
    in_flight: VecDeque<u64>,
}

impl BareWriter {
    fn start(dir: &Path) -> Result<Self> {
        let followers = (1..NODES).map(|_| spawn_replica(dir, Vec::new())).try_collect()?;
        let leader = spawn_replica(dir, followers)?;
        leader.set_nonblocking(true)?;
        let leader = leader.try_into()?;
        Ok(Self { leader, frame: Vec::new(), events_sent: 0, in_flight: VecDeque::new() })
    }
}

impl Writer for BareWriter {
    fn max_in_flight(&self) -> usize {
        2
    }

    async fn send(&mut self, bodies: &mut Bodies) -> Result<()> {
        self.frame.resize(LENGTH_BYTES, 0);
        bodies.fill(|body| {
            let fits = self.frame.len() + body.len() <= MAX_FRAME_BYTES;
            if fits {
                self.frame.extend_from_slice(body);
                self.events_sent += 1;
            }
            fits
        });
        let length = self.frame.len().to_ne_bytes();
        self.frame[..LENGTH_BYTES].copy_from_slice(&length);
        self.in_flight.push_back(self.events_sent);
        Ok(self.leader.write_all(&self.frame).await?)
    }

    async fn acknowledged(&mut self) -> Result<u64> {
        self.leader.read_u8().await.context("a bare replica failed")?;
        Ok(self.in_flight.pop_front().expect("a batch is in flight"))
    }
}

/// Returns the connection on which the replica takes frames. It ends when that closes.
fn spawn_replica(dir: &Path, followers: Vec<TcpStream>) -> Result<TcpStream> {
    let ring = open_ring(dir).with_context(|| format!("no direct I/O in {}", dir.display()))?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let near_end = TcpStream::connect(listener.local_addr()?)?;
    let (far_end, _) = listener.accept()?;
    near_end.set_nodelay(true)?;
    far_end.set_nodelay(true)?;
    thread::spawn(move || replicate(far_end, &followers, &ring));
    Ok(near_end)
}

/// A file without a name, whose writes bypass the page cache and are synced.
fn open_ring(dir: &Path) -> io::Result<File> {
    let flags = (OFlags::DIRECT | OFlags::DSYNC).bits().cast_signed();
    File::options().write(true).custom_flags(flags).open(NamedTempFile::new_in(dir)?)
}

fn replicate(mut upstream: TcpStream, followers: &[TcpStream], ring: &File) -> io::Result<()> {
    let mut memory = vec![0; MAX_FRAME_BYTES + BLOCK_BYTES];
    let alignment = memory.as_ptr().align_offset(BLOCK_BYTES);
    let buffer = &mut memory[alignment..][..MAX_FRAME_BYTES];

    // Blocks that were written before sync faster, since the file's metadata stays as it is.
    (0..RING_BYTES).step_by(MAX_FRAME_BYTES).try_for_each(|at| ring.write_all_at(buffer, at))?;

    let (majority, rest) = followers.split_at(followers.len() / 2);
    let await_syncs = |followers: &[TcpStream]| {
        followers.iter().try_for_each(|mut follower| follower.read_exact(&mut [0]))
    };
    let mut position = 0;
    loop {
        let mut length = [0; LENGTH_BYTES];
        upstream.read_exact(&mut length)?;
        let frame_bytes = usize::from_ne_bytes(length);
        buffer[..LENGTH_BYTES].copy_from_slice(&length);
        upstream.read_exact(&mut buffer[LENGTH_BYTES..frame_bytes])?;
        followers.iter().try_for_each(|mut follower| follower.write_all(&buffer[..frame_bytes]))?;

        let blocks = &buffer[..frame_bytes.next_multiple_of(BLOCK_BYTES)];
        ring.write_all_at(blocks, position)?;
        position = (position + blocks.len() as u64) % RING_BYTES;

        await_syncs(majority)?;
        upstream.write_all(&[0])?;
        await_syncs(rest)?;
    }
}
