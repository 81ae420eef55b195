//! What a node does with a document before the broker has a part in it.

use tercet_model::{EntityKind, ErrorKind};

use super::feed::content_of;
use super::{hubs, rules, settings};

/// Reads it as every kind of description. Panics if a refusal blames anything but the input.
pub fn read_document(document: &[u8]) {
    let errors = match content_of(document) {
        Err(error) => vec![Some(error)],
        Ok(description) => {
            let as_entity = |kind| settings::read(description.clone(), kind, None).err();
            let mut errors = Vec::from(
                [EntityKind::Queue, EntityKind::Topic, EntityKind::Subscription].map(as_entity),
            );
            errors.push(rules::read(description.clone(), None).err());
            errors.push(hubs::read(description, None).err());
            errors
        }
    };
    for error in errors.into_iter().flatten() {
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    }
}
