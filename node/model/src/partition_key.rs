//! Which partition a key selects: the rule of Azure's .NET and JavaScript buffered producers, so
//! that a key lands in one place whether a client or a node resolves it.

use crate::PartitionId;

/// The partition, out of `partition_count`, that holds events with `key`.
pub fn partition_for_key(key: &str, partition_count: u32) -> PartitionId {
    u32::from((lookup3(key.as_bytes()) as i16).unsigned_abs()) % partition_count
}

/// Bob Jenkins's `hashlittle2` with zero seeds, its two results combined by exclusive or.
fn lookup3(key: &[u8]) -> u32 {
    let mut state = [0xDEAD_BEEF_u32.wrapping_add(key.len() as u32); 3];
    let mut blocks = key.chunks(12).peekable();
    while let Some(block) = blocks.next() {
        let mut padded = [0; 12];
        padded[..block.len()].copy_from_slice(block);
        for (word, bytes) in state.iter_mut().zip(padded.as_chunks().0) {
            *word = word.wrapping_add(u32::from_le_bytes(*bytes));
        }
        match blocks.peek() {
            Some(_) => mix(&mut state),
            None => finish(&mut state),
        }
    }
    state[1] ^ state[2]
}

fn mix(state: &mut [u32; 3]) {
    for (round, bits) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
        let (x, y, z) = (round % 3, (round + 1) % 3, (round + 2) % 3);
        state[x] = state[x].wrapping_sub(state[z]) ^ state[z].rotate_left(bits);
        state[z] = state[z].wrapping_add(state[y]);
    }
}

fn finish(state: &mut [u32; 3]) {
    for (round, bits) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let (x, y) = ((round + 2) % 3, (round + 1) % 3);
        state[x] = (state[x] ^ state[y]).wrapping_sub(state[y].rotate_left(bits));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected partitions are the output of `@azure/event-hubs` 6.0.4.
    #[test]
    fn keys_land_where_azure_clients_put_them() {
        for line in include_str!("../partition-keys.tsv").lines().skip(1) {
            let mut cells = line.split('\t');
            let key = cells.next().unwrap();
            let expected: Vec<u32> = cells.map(|cell| cell.parse().unwrap()).collect();
            let actual = [3, 4, 32, 100].map(|count| partition_for_key(key, count));
            assert_eq!(expected, actual, "key {key:?}");
        }
    }
}
