//! Tercet's Raft groups and the transport between nodes
