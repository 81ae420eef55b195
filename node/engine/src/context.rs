//! What a command works with.

use tercet_model::Timestamp;

use crate::budget::Budget;
use crate::table::TableMut;
use crate::{Effect, Stamp};

pub(crate) struct Context<'a> {
    pub table: &'a mut dyn TableMut,
    pub stamp: Stamp,
    pub effects: &'a mut Vec<Effect>,
    pub budget: &'a mut Budget,
}

impl Context<'_> {
    pub(crate) fn now(&self) -> Timestamp {
        self.stamp.now
    }

    pub(crate) fn reborrow(&mut self) -> Context<'_> {
        Context { table: self.table, stamp: self.stamp, effects: self.effects, budget: self.budget }
    }
}
