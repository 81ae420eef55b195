//! Bounds the work of one command.

pub(crate) struct Budget {
    /// How many rows it may remove. What is left over waits for the next command.
    rows: usize,
    /// How much it may write of what rules and settlements have added to messages.
    bytes: usize,
}

impl Budget {
    pub(crate) fn new() -> Self {
        Self { rows: 2048, bytes: 32 << 20 }
    }

    pub(crate) fn rows_left(&self) -> usize {
        self.rows
    }

    pub(crate) fn spend(&mut self) -> bool {
        self.rows.checked_sub(1).map(|left| self.rows = left).is_some()
    }

    /// Accounts for work that could not be divided.
    pub(crate) fn overspend(&mut self, rows: usize) {
        self.rows = self.rows.saturating_sub(rows);
    }

    pub(crate) fn spend_bytes(&mut self, bytes: usize) -> bool {
        self.bytes.checked_sub(bytes).map(|left| self.bytes = left).is_some()
    }
}
