//! Rows read the same whether they are in memory or in RocksDB.

use std::collections::BTreeMap;

use bytes::Bytes;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tercet_store::Applied;

use crate::rig::{Rig, entry};

#[test]
fn a_row_that_comes_and_goes_between_hand_overs_never_uncovers_an_older_one() {
    let (mut rig, mut expected, mut rng) =
        (Rig::new(), BTreeMap::new(), SmallRng::seed_from_u64(1));
    for index in 0..2000 {
        let (entry, key, value) =
            (entry(1, index, 1, &[]), vec![rng.random_range(0..6)], vec![rng.random()]);
        rig.write(std::slice::from_ref(&entry));
        let applied = Applied { last: Some(entry.id), membership: Bytes::new() };
        let changed = rig.store().apply(applied, |rows| {
            match rng.random_range(0..4) {
                0 => rows.put(key.clone(), value.clone()),
                1 if !expected.contains_key(&key) => rows.insert(key.clone(), value.clone()),
                _ => {
                    rows.delete(key.clone());
                    return Ok(expected.remove(&key));
                }
            }
            Ok(expected.insert(key, value))
        });
        changed.unwrap();
        if rng.random_ratio(1, 15) {
            rig.maintain_after(0).unwrap();
        }
        let stored =
            rig.store().read(|view| view.scan(vec![0]..vec![9]).map(Result::unwrap).collect());
        assert_eq!(expected, stored, "after entry {index}");
    }
}
