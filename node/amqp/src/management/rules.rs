//! The operations on a subscription's rules.

use tercet_amqp_codec::{Item, Writer, to_value};
use tercet_broker::retry::{persist, persist_deletion};
use tercet_model::{Correlation, ErrorKind, Field, Filter, Rule, RuleName, Sql};

use super::{Reply, Request};
use crate::fault::{Fault, Result};

// Azure's, which do differ in their number of digits.
const RULE: u64 = 0x137_0000_0004;
const NO_ACTION: u64 = 0x137_0000_0005;
const SQL_ACTION: u64 = 0x137_0000_0006;
const SQL_FILTER: u64 = 0x13_7000_0006;
const TRUE_FILTER: u64 = 0x13_7000_0007;
const FALSE_FILTER: u64 = 0x13_7000_0008;
const CORRELATION_FILTER: u64 = 0x13_7000_0009;
const COMPATIBILITY_LEVEL: i32 = 20;
/// In the order of a correlation filter's list.
const FIELDS: [(Field, &str); 8] = [
    (Field::CorrelationId, "correlation-id"),
    (Field::MessageId, "message-id"),
    (Field::To, "to"),
    (Field::ReplyTo, "reply-to"),
    (Field::Subject, "label"),
    (Field::SessionId, "session-id"),
    (Field::ReplyToSessionId, "reply-to-session-id"),
    (Field::ContentType, "content-type"),
];

impl Request<'_> {
    pub(super) async fn add_rule(&self) -> Result<Reply> {
        let description = self.body.get("rule-description");
        let sql =
            |name| description.get(name).get("expression").text().filter(|text| !text.is_empty());
        let filter = match (sql("sql-filter"), description.get("correlation-filter")) {
            (Some("1=1"), _) => Filter::All,
            (Some(text), _) => Filter::Sql(Sql::new(text)),
            (None, wanted) if wanted.is_map() => Filter::Correlation(correlation(wanted)),
            _ => {
                return Err(Fault::argument(
                    "the rule has neither a sql-filter nor a correlation-filter",
                ));
            }
        };
        let (rule, request) = (
            Rule { name: self.rule_name()?, filter, action: sql("sql-rule-action").map(Sql::new) },
            Some(rand::random()),
        );
        persist(|| {
            self.shared.requester.create_rule(
                self.source.path.clone(),
                rule.clone(),
                false,
                request,
            )
        })
        .await?;
        Ok(Reply::empty(200))
    }

    pub(super) async fn remove_rule(&self) -> Result<Reply> {
        let name = self.rule_name()?;
        persist_deletion(ErrorKind::EntityNotFound, || {
            self.shared.requester.delete_rule(self.source.path.clone(), name.clone())
        })
        .await?;
        Ok(Reply::empty(200))
    }

    pub(super) async fn list_rules(&self) -> Result<Reply> {
        // Java's SDK asks once, for all. The limit of a topic's rules bounds the reply.
        let ((mut skip, top), mut rules, mut first) = (self.page(usize::MAX), Vec::new(), None);
        loop {
            let (mut page, next) =
                persist(|| self.shared.requester.rules(self.source.path.clone(), first.clone()))
                    .await?;
            skip -= page.drain(..skip.min(page.len())).count();
            rules.extend(page);
            first = next;
            if first.is_none() || rules.len() >= top {
                break;
            }
        }
        Ok(Reply::with(|map| {
            map.string("rules").list(|list| {
                rules.iter().take(top).for_each(|rule| {
                    _ = list.map(|entry| write(entry.string("rule-description"), rule))
                });
            });
        }))
    }

    fn rule_name(&self) -> Result<RuleName> {
        Ok(self.required("rule-name", Item::text)?.parse()?)
    }
}

fn correlation(wanted: Item<'_>) -> Correlation {
    let fields = FIELDS
        .into_iter()
        .filter_map(|(field, name)| Some((field, wanted.get(name).text()?.to_owned())));
    let properties = wanted.get("properties").entries();
    let properties =
        properties.filter_map(|(name, value)| Some((name.text()?.to_owned(), to_value(value))));
    Correlation { fields: fields.collect(), properties: properties.collect() }
}

fn write(out: &mut Writer<'_>, Rule { name, filter, action }: &Rule) {
    let sql = |out: &mut Writer<'_>, descriptor, sql: &Sql| {
        out.described(descriptor).list(|list| _ = list.string(&sql.text).int(COMPATIBILITY_LEVEL));
    };
    out.described(RULE).list(|rule| {
        match filter {
            Filter::All => _ = rule.described(TRUE_FILTER).list(|_| {}),
            Filter::Sql(it) if it.text == "1=0" => _ = rule.described(FALSE_FILTER).list(|_| {}),
            Filter::Sql(it) => sql(rule, SQL_FILTER, it),
            Filter::Event(it) => sql(rule, SQL_FILTER, &Sql::new(it.to_string())),
            Filter::Correlation(Correlation { fields, properties }) => {
                rule.described(CORRELATION_FILTER).list(|list| {
                    FIELDS.iter().for_each(|(field, _)| {
                        _ = list.maybe(fields.get(field).map(String::as_str), Writer::string)
                    });
                    list.map(|map| {
                        properties
                            .iter()
                            .for_each(|(name, value)| _ = map.string(name).neutral(value))
                    });
                });
            }
        }
        match action {
            Some(action) => sql(rule, SQL_ACTION, action),
            None => _ = rule.described(NO_ACTION).list(|_| {}),
        }
        rule.string(name.as_str()).timestamp(0);
    });
}
