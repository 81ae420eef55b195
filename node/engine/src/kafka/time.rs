//! What happens to a group unasked: members expire, phases run out, and an empty group is forgotten.

use tercet_model::{GroupName, Result, Timestamp};

use super::change::Change;
use super::{EMPTY_RETENTION, Group, Member, OFFSET_RETENTION, Phase, rows};
use crate::context::Context;
use crate::keys;
use crate::timers::Timer;

pub(crate) fn on_due(cx: &mut Context<'_>, name: &GroupName) -> Result<()> {
    let Some(stored) = keys::kafka_group(name).get(cx.table)? else { return Ok(()) };
    let (now, members) = (cx.now(), rows::members(cx.table, name)?);
    cx.budget.overspend(members.len());
    let group = Group { timer: None, ..stored.clone() };
    let mut change = Change { table: cx.table, now, group, has_news: false };
    if let Phase::Empty(since) = stored.phase {
        if keys::kafka_hubs(name).scan(change.table).next().is_none() {
            return change.delete();
        } else if since + OFFSET_RETENTION > now {
            change.wake_by(since + OFFSET_RETENTION);
        } else {
            keys::kafka_expired(name).put(change.table, name);
        }
    } else {
        let is_late = matches!(stored.phase, Phase::Joining(by) | Phase::Syncing(by) if by <= now);
        let is_lost = |member: &Member| member.expiry().is_some_and(|at| is_late || at <= now);
        let (lost, members): (Vec<_>, Vec<_>) = members.into_iter().partition(is_lost);
        lost.iter().for_each(|member| change.remove(member.id));
        if lost.is_empty() && !is_late {
            change.watch(&members);
        } else {
            change.rebalance(members)?;
        }
    }
    change.save(Some(&stored), cx.effects)
}

impl Change<'_> {
    /// Begins a phase, and ends the wait of those who waited for that.
    pub(super) fn enter(&mut self, phase: Phase, members: &mut [Member]) {
        (self.group.phase, self.has_news) = (phase, true);
        for member in members.iter_mut().filter(|member| member.is_waiting) {
            (member.is_waiting, member.heard) = (false, self.now);
            self.put(member);
        }
        keys::kafka_expired(&self.group.name).delete(self.table);
        self.watch(members);
    }

    /// Sets the timer for the end of the phase, or the first of the `members` that could expire.
    pub(super) fn watch(&mut self, members: &[Member]) {
        let end = match self.group.phase {
            Phase::Empty(since) => {
                self.stop_timer();
                Some(since + EMPTY_RETENTION)
            }
            Phase::Joining(by) | Phase::Syncing(by) => Some(by),
            Phase::Stable => None,
        };
        if let Some(first) = members.iter().filter_map(Member::expiry).chain(end).min() {
            self.wake_by(first);
        }
    }

    fn wake_by(&mut self, due: Timestamp) {
        let due = due.max(self.now);
        if self.group.timer.is_none_or(|set| due < set) {
            self.stop_timer();
            Timer::KafkaGroup(self.group.name.clone()).set(self.table, due);
            self.group.timer = Some(due);
        }
    }

    fn stop_timer(&mut self) {
        if let Some(set) = self.group.timer.take() {
            Timer::KafkaGroup(self.group.name.clone()).cancel(self.table, set);
        }
    }

    pub(super) fn delete(mut self) -> Result<()> {
        self.stop_timer();
        let Self { table, group: Group { name, .. }, .. } = self;
        rows::hubs(table, &name)?.iter().for_each(|hub| keys::kafka_hub(&name, hub).delete(table));
        keys::kafka_expired(&name).delete(table);
        keys::kafka_group(&name).delete(table);
        match keys::kafka_group_count().get(table)?.unwrap_or(0) {
            0 | 1 => keys::kafka_group_count().delete(table),
            count => keys::kafka_group_count().put(table, &(count - 1)),
        }
        Ok(())
    }
}
