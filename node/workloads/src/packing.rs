//! How bodies are handed to Tercet's client library.

use crate::Window;

/// The batches of one writer or sender, and what each event or message carries besides its body.
#[derive(Clone, Copy)]
pub struct Packing {
    /// A batch of events also ends when it is full.
    pub window: Window,
    pub properties: u32,
}

impl Packing {
    /// So many `batches` in flight, of so many bare bodies each.
    pub const fn new(batches: u32, batch_messages: u32) -> Self {
        Self { window: Window { batches, batch_messages }, properties: 0 }
    }

    /// Gives `item` its properties, through its own `with_property`.
    #[inline]
    pub(crate) fn dress<T>(self, item: T, with_property: impl Fn(T, String, u32) -> T) -> T {
        (0..self.properties)
            .fold(item, |item, number| with_property(item, format!("property-{number}"), number))
    }
}
