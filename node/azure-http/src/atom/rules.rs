//! A subscription's rules.

use axum::response::Response;
use tercet_model::{
    Correlation, EntityPath, Error, Filter, Parameter, Result, Rule, RuleName, Sql,
};

use super::feed::{Entry, Paging, describing, require_kind};
use super::{Intent, entities, values};
use crate::messages::FIELDS;
use crate::request::{Request, not_a};
use crate::xml::Element;

const DESCRIPTION: &str = "RuleDescription";
const ALWAYS: &str = "1=1";
const NEVER: &str = "1=0";
/// Azure has one level, and preprocesses whatever it is told.
const OF_NO_EFFECT: &[&str] = &["CompatibilityLevel", "RequiresPreprocessing"];

pub(super) async fn get(request: &Request, path: EntityPath, name: RuleName) -> Result<Entry> {
    Ok(entry(&path, &request.requester.rule(&path, &name).await?))
}

pub(super) async fn list(request: &Request, path: EntityPath) -> Result<Response> {
    let paging = Paging::of(request)?;
    let page = paging.collect(None, |first| request.requester.rules(path.clone(), first)).await?;
    paging.respond(request, "rules", page, |rule| Ok(entry(&path, &rule)))
}

pub(super) async fn put(
    request: &Request,
    path: EntityPath,
    name: RuleName,
    description: Element,
    intent: Intent,
) -> Result<Entry> {
    require_kind(&description, DESCRIPTION)?;
    let (rule, replaces) = (read(description, Some(name))?, intent == Intent::Update);
    if replaces {
        request.requester.rule(&path, &rule.name).await?;
    }
    let entry = entry(&path, &rule);
    request.requester.create_rule(path, rule, replaces, None).await.map(|()| entry)
}

fn entry(path: &EntityPath, rule: &Rule) -> Entry {
    let path = format!("{}/Rules/{}", entities::address(path), rule.name);
    Entry { path, title: rule.name.to_string(), updated: None, content: describe(rule) }
}

pub(super) fn describe(rule: &Rule) -> Element {
    let typed = |name, kind| Element::new(name).attributed("i:type", kind);
    let with_sql = |element: Element, sql: &Sql| {
        let parameters = values::describe("Parameters", sql.parameters.clone());
        element.with("SqlExpression", &sql.text).with("CompatibilityLevel", 20).holding(parameters)
    };
    let filter = match &rule.filter {
        Filter::All => with_sql(typed("Filter", "TrueFilter"), &Sql::new(ALWAYS)),
        Filter::Sql(sql) if *sql == Sql::new(NEVER) => {
            with_sql(typed("Filter", "FalseFilter"), sql)
        }
        Filter::Sql(sql) => with_sql(typed("Filter", "SqlFilter"), sql),
        Filter::Event(it) => with_sql(typed("Filter", "SqlFilter"), &Sql::new(it.to_string())),
        Filter::Correlation(Correlation { fields, properties }) => {
            let fields = FIELDS
                .iter()
                .filter_map(|(field, name)| Some(Element::leaf(*name, fields.get(field)?)));
            let properties =
                properties.iter().map(|(name, it)| (name.clone(), Parameter::Value(it.clone())));
            typed("Filter", "CorrelationFilter")
                .holding(fields)
                .holding(values::describe("Properties", properties))
        }
    };
    let action = match &rule.action {
        Some(sql) => with_sql(typed("Action", "SqlRuleAction"), sql),
        None => typed("Action", "EmptyRuleAction"),
    };
    describing(DESCRIPTION).holding([filter, action]).with("Name", &rule.name)
}

/// The `name` in the address, if there is one, counts for more than that in the description.
pub(super) fn read(mut description: Element, name: Option<RuleName>) -> Result<Rule> {
    let own_name = description.take_text("Name").filter(|it| !it.is_empty());
    let name = match (name, own_name) {
        (Some(name), _) => name,
        (None, Some(name)) => name.parse()?,
        (None, None) => RuleName::default(),
    };
    let filter = description.take("Filter").map(read_filter).transpose()?.unwrap_or_default();
    let action = description.take("Action").map(read_action).transpose()?.flatten();
    description.finish(&["CreatedAt"])?;
    Ok(Rule { name, filter, action })
}

fn read_filter(filter: Element) -> Result<Filter> {
    match filter.declared_type() {
        "TrueFilter" => Ok(Filter::All),
        "FalseFilter" => Ok(Filter::Sql(Sql::new(NEVER))),
        "SqlFilter" => read_sql(filter).map(Filter::Sql),
        "CorrelationFilter" => read_correlation(filter).map(Filter::Correlation),
        other => Err(not_a("type of filter", "the type of Filter", other)),
    }
}

fn read_action(action: Element) -> Result<Option<Sql>> {
    match action.declared_type() {
        "EmptyRuleAction" | "" => action.finish(&[]).map(|()| None),
        "SqlRuleAction" => read_sql(action).map(Some),
        other => Err(not_a("type of action", "the type of Action", other)),
    }
}

fn read_sql(mut from: Element) -> Result<Sql> {
    let sql = Sql {
        text: from.require_text("SqlExpression")?,
        parameters: values::read(from.take("Parameters"))?,
    };
    from.finish(OF_NO_EFFECT).map(|()| sql)
}

fn read_correlation(mut from: Element) -> Result<Correlation> {
    let fields =
        FIELDS.iter().filter_map(|&(field, name)| Some((field, from.take_text(name)?))).collect();
    let property = |(name, parameter)| match parameter {
        Parameter::Value(value) => Ok((name, value)),
        Parameter::Duration(_) => {
            Err(Error::invalid("a correlation filter cannot compare a duration"))
        }
    };
    let properties =
        values::read(from.take("Properties"))?.into_iter().map(property).collect::<Result<_>>()?;
    from.finish(&[]).map(|()| Correlation { fields, properties })
}
