//! The rules of subscriptions. The catalog stores them; the nodes compile them.

use minicbor::{Decode, Encode};
use tercet_model::limits::{
    MAX_RULE_BYTES, MAX_RULES, MAX_RULES_BYTES, MAX_SQL_RULES, MAX_SQL_RULES_BYTES,
};
use tercet_model::{Entity, EntityId, EntityPath, Error, ErrorKind, Result, Rule, RuleName};

use super::{Entities, Found, find};
use crate::catalog::change::as_retry;
use crate::table::{Key, Table};
use crate::{encode, keys};

const PAGE_BYTES: u64 = 512 << 10;

#[derive(Encode, Decode)]
pub(crate) struct RuleRow {
    #[n(0)]
    rule: Rule,
    #[n(1)]
    request: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub(super) struct RuleTotals {
    #[n(0)]
    count: u32,
    #[n(1)]
    pub with_sql: u32,
    #[n(2)]
    bytes: u64,
    #[n(3)]
    sql_bytes: u64,
}

impl RuleTotals {
    fn of(rule: &Rule) -> Self {
        let (bytes, with_sql) = (encode(rule).len() as u64, u32::from(rule.has_sql()));
        Self { count: 1, with_sql, bytes, sql_bytes: bytes * u64::from(with_sql) }
    }

    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.with_sql += other.with_sql;
        self.bytes += other.bytes;
        self.sql_bytes += other.sql_bytes;
    }

    pub(super) fn subtract(&mut self, other: Self) {
        self.count -= other.count;
        self.with_sql -= other.with_sql;
        self.bytes -= other.bytes;
        self.sql_bytes -= other.sql_bytes;
    }
}

/// A page of a subscription's rules from the name `first` on, and where the next page starts.
pub fn rules(
    table: &dyn Table,
    topic: EntityId,
    subscription: EntityId,
    first: Option<&RuleName>,
) -> Result<(Vec<Rule>, Option<RuleName>)> {
    let (first, mut page, mut bytes) = (first.map(RuleName::folded), Vec::new(), 0);
    for row in keys::rules(topic, subscription).scan_from(table, first.unwrap_or_default()) {
        let rule = row?.1.rule;
        if bytes >= PAGE_BYTES {
            return Ok((page, Some(rule.name)));
        }
        bytes += RuleTotals::of(&rule).bytes + size_of::<Rule>() as u64;
        page.push(rule);
    }
    Ok((page, None))
}

pub fn rule(table: &dyn Table, subscription: &Found, name: &RuleName) -> Result<Rule> {
    let missing = || format!("{} has no rule named {name}", subscription.entity());
    let row = subscription.rule_key(name)?.get(table)?;
    Ok(row.ok_or_else(|| Error::new(ErrorKind::EntityNotFound, missing()))?.rule)
}

impl Found {
    fn rule_key(&self, name: &RuleName) -> Result<Key<RuleRow>> {
        Ok(keys::rules(self.topic.entity.id, self.require_subscription()?.id).and(name.folded()))
    }

    fn count_rule(&mut self, rule: &Rule, count: fn(&mut RuleTotals, RuleTotals)) {
        let rows = self.subscription.iter_mut().chain([&mut self.topic]);
        rows.for_each(|row| count(&mut row.rules, RuleTotals::of(rule)));
    }
}

impl Entities<'_> {
    pub(super) fn create_rule(
        &mut self,
        path: &EntityPath,
        rule: Rule,
        replace: bool,
        request: Option<u64>,
    ) -> Result<Entity> {
        let mut found = find(self.cx.table, path, None)?;
        let entity = found.entity().clone();
        match found.rule_key(&rule.name)?.get(self.cx.table)? {
            Some(old) if replace => found.count_rule(&old.rule, RuleTotals::subtract),
            Some(old) => {
                let what = format!("rule {} of {entity}", old.rule.name);
                return as_retry(request, old.request, what).map(|()| entity);
            }
            None => {}
        }
        self.add_rule(&mut found, rule, request)?;
        self.publish(found, None);
        Ok(entity)
    }

    pub(super) fn add_rule(
        &mut self,
        found: &mut Found,
        rule: Rule,
        request: Option<u64>,
    ) -> Result<()> {
        if RuleTotals::of(&rule).bytes > MAX_RULE_BYTES as u64 {
            let message = format!("a rule takes at most {MAX_RULE_BYTES} bytes");
            return Err(Error::new(ErrorKind::InvalidFilter, message));
        }
        found.count_rule(&rule, RuleTotals::add);
        let RuleTotals { count, with_sql, bytes, sql_bytes } = found.topic.rules;
        if count > MAX_RULES
            || with_sql > MAX_SQL_RULES
            || bytes > MAX_RULES_BYTES
            || sql_bytes > MAX_SQL_RULES_BYTES
        {
            let message = format!(
                "a topic has at most {MAX_RULES} rules in {MAX_RULES_BYTES} bytes, and of those \
                 {MAX_SQL_RULES} with SQL in {MAX_SQL_RULES_BYTES} bytes"
            );
            return Err(Error::new(ErrorKind::LimitReached, message));
        }
        found.rule_key(&rule.name)?.put(self.cx.table, &RuleRow { rule, request });
        Ok(())
    }

    pub(super) fn delete_rule(&mut self, path: &EntityPath, name: &RuleName) -> Result<Entity> {
        let mut found = find(self.cx.table, path, None)?;
        let (entity, key) = (found.entity().clone(), found.rule_key(name)?);
        let missing =
            || Error::new(ErrorKind::EntityNotFound, format!("{entity} has no rule named {name}"));
        found.count_rule(&key.get(self.cx.table)?.ok_or_else(missing)?.rule, RuleTotals::subtract);
        key.delete(self.cx.table);
        self.publish(found, None);
        Ok(entity)
    }
}
