//! The Rust client of Tercet
