//! Targets stay under their roots, and patterns give each file a name of its own.

use std::collections::HashMap;

use itertools::iproduct;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

const DATE: &str = "{Year}{Month}{Day}{Hour}{Minute}{Second}";

fn roots() -> Roots {
    let configs = [root("/data/capture", &[]), root("s3://b/logs/", &[]), root("az://c", &[])];
    Roots::new("demo", &configs).unwrap()
}

fn name(capture: &Capture) -> Result<String> {
    Ok(roots().resolve(capture)?.file(spec(3, 0, 1)).to_string())
}

fn with_pattern(pattern: &str) -> Capture {
    Capture { pattern: pattern.into(), ..Capture::new(".") }
}

#[test]
fn a_target_under_a_root_gets_azures_names() {
    for (target, folder) in [
        (".", "/data/capture"),
        ("./x/", "/data/capture/x"),
        ("x//y", "/data/capture/x/y"),
        ("/data/capture/", "/data/capture"),
        ("file:///data/capture/x y", "/data/capture/x y"),
        ("S3://b/logs/x/", "s3://b/logs/x"),
        ("az://c", "az://c"),
    ] {
        let expected = format!("{folder}/demo/orders/3/2024/03/05/14/07/09.avro");
        assert_eq!(name(&Capture::new(target)), Ok(expected));
    }
}

#[test]
fn a_bad_target_is_refused_with_its_flaw_and_the_roots_and_without_its_secret() {
    for (target, flaw) in [
        ("", "is empty"),
        ("/data", "/data lies under no capture root"),
        ("/data/capture2", "under no capture root"),
        ("s3://b/logs2", "under no capture root"),
        ("s3://c/x", "under no capture root"),
        ("../x", "'..'"),
        ("/data/capture/x/../../y", "'..'"),
        ("file:///data/capture/%2e%2e/x", "percent-encoding"),
        ("x\ny", r"'\n'"),
        (r"..\x", r"'\\'"),
        (".staging/x", "unfinished files"),
        ("s3://key:SECRET@b/logs", "user info"),
        ("s3://key:SECRET/x@b/logs", "user info"),
        ("az://c/x?sig=SECRET", "query"),
        ("az://c/x#SECRET", "fragment"),
        ("s3://b:9000/logs", "name of a bucket"),
        ("s3:/b/logs", "neither a folder nor a URL"),
        ("gs://b/logs", "neither a folder nor a URL"),
        ("file://host/data/capture", "neither a folder nor a URL"),
        (&"x".repeat(256), "longer than 255 bytes"),
        (&"x/".repeat(257), "longer than 512 bytes"),
    ] {
        let error = name(&Capture::new(target)).unwrap_err();
        assert_holds(&error, flaw);
        assert_holds(&error, "roots are: /data/capture, s3://b/logs, az://c");
        assert!(!error.message().contains("SECRET"), "{error}");
    }
}

#[test]
fn without_roots_the_refusal_says_where_to_add_one() {
    let error = Roots::new("demo", &[]).unwrap().resolve(&Capture::new("/data")).unwrap_err();
    assert_holds(error, "[[capture_roots]]");
}

#[test]
fn a_bad_root_is_refused_and_no_root_shows_its_secret() {
    for (config, flaw) in [
        (root("data", &[]), "is relative"),
        (root("/data", &[("token", "SECRET")]), "takes no options"),
        (root("s3://b", &[("secret", "SECRET")]), r#"(s3://b) has the unknown option "secret""#),
        (root("s3://key:SECRET@b", &[]), "capture root 1 has user info"),
    ] {
        let error = Roots::new("demo", std::slice::from_ref(&config)).unwrap_err();
        assert_holds(&error, flaw);
        assert!(!format!("{error} {config:?}").contains("SECRET"));
    }
    let roots = Roots::new("demo", &[root("az://c", &[("sas_key", "SECRET")])]).unwrap();
    assert!(!format!("{roots:?}").contains("SECRET"));
}

#[test]
fn any_namespace_makes_one_visible_segment() {
    for (namespace, segment) in [("..", "%2E."), ("a/b c", "a%2Fb%20c"), ("eu.v1_a-b", "eu.v1_a-b")]
    {
        let roots = Roots::new(namespace, &[root("/data", &[])]).unwrap();
        let file = roots.resolve(&Capture::new(".")).unwrap().file(spec(0, 0, 1));
        assert_holds(file, &format!("/data/{segment}/orders/"));
    }
}

#[test]
fn a_pattern_takes_fields_in_any_case_and_order_and_gets_one_extension() {
    let pattern =
        "day={year}-{MONTH}-{Day}/{namespace}_{EventHub}-{PartitionID}_{Hour}{Minute}{Second}";
    for pattern in [pattern, &format!("{pattern}.parquet")] {
        let name = name(&Capture { format: Parquet, ..with_pattern(pattern) });
        assert_eq!(name.unwrap(), "/data/capture/day=2024-03-05/demo_orders-3_140709.parquet");
    }
}

#[test]
fn a_bad_pattern_is_refused_with_its_flaw() {
    let default = Capture::DEFAULT_PATTERN;
    for (pattern, flaw) in [
        (String::new(), "is empty"),
        (format!("{{EventHub}}/{DATE}"), "lacks {Namespace}, {PartitionId};"),
        (format!("{default}{{Week}}"), "unknown field {Week}"),
        (format!("{default}{{"), "unbalanced braces"),
        (format!("}}{default}"), "unbalanced braces"),
        (format!("{{{default}}}"), "unbalanced braces"),
        (format!("/{default}"), "absolute path"),
        (format!("../{default}"), "'..'"),
        (format!("{default}/"), "empty segment"),
        (format!(".staging/{default}"), "starts with '.'"),
        (format!("%2e%2e/{default}"), "'%'"),
        (format!("{default}\0"), r"'\0'"),
        (format!("{{Namespace}}/{{EventHub}}{{PartitionId}}/{DATE}"), "the same name"),
        (format!("{{Namespace}}/{{PartitionId}}0{DATE}{{EventHub}}"), "the same name"),
        (default.repeat(4), "longer than 256 bytes"),
        (format!("{}{default}", "{EventHub}/".repeat(3)), "longer than 1024 bytes"),
    ] {
        assert_holds(name(&with_pattern(&pattern)).unwrap_err(), flaw);
    }
}

/// Crowded, and with separators that a hub's name can imitate.
fn patterns() -> impl Strategy<Value = String> {
    let extra = select(&["{EventHub}", "{PartitionId}", "{Second}", "/", "-", "a", "1"]);
    let pieces = proptest::collection::vec(extra, 0..4).prop_map(|mut pieces| {
        pieces.extend(["{EventHub}", "{PartitionId}", "{Second}"]);
        pieces
    });
    let rest = "{Namespace}{Year}{Month}{Day}{Hour}{Minute}";
    pieces.prop_shuffle().prop_map(move |pieces| format!("{rest}/{}", pieces.concat()))
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn no_two_files_get_the_same_name(pattern in patterns()) {
        let Ok(target) = roots().resolve(&with_pattern(&pattern)) else { return Ok(()) };

        let hubs = ["1", "11", "111", "a", "a1", "1a", "a11", "1a1", "1-1", "a-1", "1-a", "1-1-1"];
        let mut owners = HashMap::new();
        // The seconds are 11 and 12.
        for owner @ (hub, partition, second) in iproduct!(hubs, [1, 11, 111, 12], [2, 3]) {
            let file = target.file(FileSpec { hub: hub.parse().unwrap(), ..spec(partition, second, 1) });
            prop_assert_eq!(owners.insert(file.to_string(), owner), None, "{} for {:?}", file, owner);
        }
    }
}
