use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use tercet_model::{
    Backoff, Correlation, Counts, Entity, EntityId, EntityKind, EntityPath, Field, Filter, Hints,
    Parameter, Policy, PolicyPath, Rights, Rule, Secret, Settings, Sql, Status, Timestamp, Value,
};

use super::feed::content_of;
use super::{description, hubs, rules, settings};
use crate::xml::Element;

fn entry(description: Element) -> String {
    Element::new("entry").holding([Element::new("content").holding([description])]).to_string()
}

fn queue_settings() -> Settings {
    Settings {
        status: Status::SendDisabled,
        time_to_live: Some(Duration::from_millis(90_061_500)),
        metadata: "<a href=\"x\">é & \r\n</a> ".into(),
        partition_count: 3,
        duplicate_window: Some(Hints::default().duplicate_window),
        max_bytes: Some(1234),
        retry: Some(Backoff { first: Duration::from_secs(1), max: Duration::from_secs(2) }),
        forward_to: Some("eu/orders".parse().unwrap()),
        hints: Some(Hints { express: true, ..Hints::default() }),
        ..Settings::default()
    }
}

fn queue_entry() -> String {
    let entity = Entity {
        id: EntityId(1),
        kind: EntityKind::Queue,
        path: EntityPath::parse("orders", None).unwrap(),
        settings: queue_settings(),
        version: 1,
        created: Timestamp(1),
        updated: Timestamp(2),
        shards: Vec::new(),
        subscription_count: 0,
    };
    let policy = Policy {
        path: PolicyPath::parse(Some("orders"), "shop").unwrap(),
        rights: Rights::SEND,
        primary_key: Secret::from_entropy([1; 32]),
        secondary_key: Secret::from_entropy([2; 32]),
    };
    entry(description::describe(&entity, &Counts::default(), Some(&[policy]), "host:5672"))
}

fn sample_rules() -> [Rule; 2] {
    let values = [
        Value::Null,
        Value::from(" text "),
        Value::Int(-1),
        Value::Int(i64::MAX),
        Value::Uint(u64::MAX),
        Value::Double(1e300),
        Value::Double(f64::NEG_INFINITY),
        Value::Bool(true),
        Value::from(vec![0, 255]),
        Value::Timestamp(-1001),
    ];
    let properties: Vec<_> =
        values.into_iter().enumerate().map(|(at, it)| (format!("p{at}"), it)).collect();
    let parameters = properties.iter().cloned().map(|(name, it)| (name, Parameter::Value(it)));
    let parameters =
        parameters.chain([("@wait".into(), Parameter::Duration(Duration::from_hours(25)))]);
    let sql = Sql { text: "a < @p2 AND b <> 'x'".into(), parameters: parameters.collect() };
    let fields = [(Field::Subject, "late".to_owned())].into();
    let correlation = Correlation { fields, properties: properties.into_iter().collect() };
    [
        Rule { name: "sql".parse().unwrap(), filter: Filter::Sql(sql.clone()), action: Some(sql) },
        Rule { filter: Filter::Correlation(correlation), ..Rule::default() },
    ]
}

#[test]
fn sending_back_a_description_changes_no_setting_though_azure_lacks_some() {
    let description = content_of(queue_entry().as_bytes()).unwrap();
    let read = settings::read(description, EntityKind::Queue, Some(&queue_settings())).unwrap();
    assert_eq!(read.settings, queue_settings());
}

#[test]
fn rules_keep_values_of_every_type() {
    for rule in sample_rules() {
        let description = content_of(entry(rules::describe(&rule)).as_bytes()).unwrap();
        assert_eq!(rules::read(description, None), Ok(rule));
    }
}

#[test]
fn documents_beyond_a_limit_are_refused_by_it() {
    let attributes: String = (0..40).map(|it| format!(" a{it}=''")).collect();
    for (document, cause) in [
        ("<a>".repeat(100_000), "16 levels"),
        (format!("<a>{}</a>", "<b/>".repeat(10_000)), "10000 elements"),
        (format!("<a{attributes}/>"), "32 attributes"),
        (" ".repeat(1 << 20), "524288 bytes"),
        ("<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>".into(), "DOCTYPE"),
        ("<a>&b;</a>".into(), "entity"),
        ("<a><b></b>".into(), "ends before"),
    ] {
        let refusal = Element::parse(document.as_bytes()).unwrap_err();
        assert!(refusal.message().contains(cause), "{refusal}");
    }
}

/// What to put in, where, and in place of how many bytes.
fn edits() -> impl Strategy<Value = Vec<(Vec<u8>, Index, usize)>> {
    const TOKENS: &[&str] = &[
        "",
        "<",
        ">",
        "</",
        "/>",
        "&",
        "&#0;",
        "&#xD800;",
        "<![CDATA[",
        "<!--",
        "<?",
        "\"",
        ":",
        "é",
        "\u{feff}",
        "-",
        "99999999999999999999",
        "4294967295",
        "D",
        " i:nil=\"true\"",
    ];
    let token = select(TOKENS).prop_map(|it| it.as_bytes().to_vec());
    let piece = prop_oneof![3 => token, 1 => prop::collection::vec(any::<u8>(), 0..4)];
    prop::collection::vec((piece, any::<Index>(), prop_oneof![0..3_usize, 0..60_usize]), 1..4)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn a_mangled_document_is_read_or_refused_as_invalid(which in 0..4_usize, edits in edits()) {
        let mut document = match which {
            0 | 1 => entry(rules::describe(&sample_rules()[which])),
            2 => queue_entry(),
            _ => entry(Element::new(hubs::DESCRIPTION).with("MessageRetentionInDays", 1).with("PartitionCount", 2)),
        }
        .into_bytes();
        for (piece, at, len) in edits {
            let start = at.index(document.len() + 1);
            document.splice(start..(start + len).min(document.len()), piece);
        }
        super::fuzzing::read_document(&document);
    }
}
