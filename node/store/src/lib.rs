//! A Tercet replica's storage: segment files and RocksDB
