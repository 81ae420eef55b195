//! Events and messages, whose bodies say which operation sent them.

use std::fmt;

use crate::OperationId;

/// An event or a message.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Item {
    pub sent_by: OperationId,
    pub index: u8,
}

/// The operation, the index and the body's length. A body is this over and over.
const HEADER_BYTES: usize = 9;

impl Item {
    /// Stands for a body that nobody can have sent.
    pub(crate) const GARBLED: Self = Self { sent_by: OperationId(u32::MAX), index: 0 };

    pub(crate) fn body(self, bytes: usize) -> Vec<u8> {
        let bytes = bytes.max(HEADER_BYTES);
        let (operation, length) = (self.sent_by.0.to_le_bytes(), (bytes as u32).to_le_bytes());
        let mut body = [&operation[..], &[self.index], &length].concat();
        body = body.repeat(bytes.div_ceil(HEADER_BYTES));
        body.truncate(bytes);
        body
    }

    pub(crate) fn of(body: &[u8]) -> Self {
        let Some(&[a, b, c, d, index, ..]) = body.first_chunk::<HEADER_BYTES>() else {
            return Self::GARBLED;
        };
        let item = Self { sent_by: OperationId(u32::from_le_bytes([a, b, c, d])), index };
        if item.body(body.len()) == body { item } else { Self::GARBLED }
    }
}

impl fmt::Debug for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::GARBLED => f.write_str("a garbled body"),
            Self { sent_by, index } => write!(f, "{sent_by:?}.{index}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_names_its_item_unless_it_is_cut_or_changed() {
        let item = Item { sent_by: OperationId(70_000), index: 2 };
        let body = item.body(40);
        assert_eq!(Item::of(&body), item);
        for position in 0..body.len() {
            let mut changed = body.clone();
            changed[position] ^= 1;
            assert_eq!([Item::of(&changed), Item::of(&body[..position])], [Item::GARBLED; 2]);
        }
    }
}
