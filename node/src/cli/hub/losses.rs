//! What a change to a hub destroys, in words for the question that comes before it.

use tercet_client::{Hub, HubUpdate, Switch};

use crate::cli::options::is_lower;

pub(in crate::cli) fn of_deletion(hub: &Hub, uncaptured: u64) -> String {
    let all = format!("deletes hub {} with all its events", hub.name);
    if uncaptured == 0 { all } else { format!("{all}, {uncaptured} of them not yet captured") }
}

/// `abandoned` events wait for a capture that the update turns off.
pub(in crate::cli) fn of_update(old: &Hub, update: &HubUpdate, abandoned: u64) -> Vec<String> {
    let (name, mut losses) = (&old.name, Vec::new());
    if is_lower(update.max_age.and_then(|new| new.get()), old.retention.max_age.get())
        || is_lower(update.max_bytes.and_then(|new| new.get()), old.retention.max_bytes.get())
    {
        losses.push(format!("deletes the events of hub {name} that the new retention excludes"));
    }
    match (old.compaction, update.compaction.and_then(Switch::on)) {
        (None, Some(_)) => {
            losses.push(format!("deletes all but the newest event of each key in hub {name}"));
        }
        (Some(old), Some(new)) if new.tombstone_retention() < old.tombstone_retention() => {
            losses.push(format!("deletes the older tombstones of hub {name}"));
        }
        _ => {}
    }
    if abandoned > 0 {
        losses.push(format!("leaves {abandoned} of the events in hub {name} uncaptured"));
    }
    losses
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::hub::settings::tests::{changed, hub};

    #[test]
    fn only_what_removes_events_sooner_is_a_loss() {
        let is_loss = |old: &str, new: &str| {
            let old = hub(old);
            !of_update(&old, &changed(&old, new).unwrap(), 0).is_empty()
        };
        assert!(is_loss("", "--retention 167h"));
        assert!(is_loss("", "--retention Unlimited --retention-size 100TB"));
        assert!(is_loss("", "--compact"));
        assert!(is_loss("--compact", "--tombstone-retention 1h"));
        assert!(!is_loss("", "--retention 1week --partitions 9"));
        assert!(!is_loss("--retention-size 1GB", "--retention unlimited --retention-size 1GiB"));
        assert!(!is_loss("--compact", "--compact"));
        assert!(!is_loss("--compact", "--no-compact"));
    }
}
