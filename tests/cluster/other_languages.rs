//! The API needs no client library.

use crate::support::*;

#[tokio::test]
async fn a_python_client_generated_from_the_proto_files_produces_and_consumes() {
    let generated = scratch_dir();
    let mut protoc = python("grpc_tools.protoc --proto_path=proto");
    for output in ["--python_out", "--grpc_python_out"] {
        protoc.0.arg(output).arg(generated.path());
    }
    protoc.0.args(["proto/tercet/v1/event.proto", "proto/tercet/v1/hubs.proto"]);
    output_of_success(protoc.0.output().await.unwrap());

    let cluster = three_nodes().await;
    let example = async || {
        let mut example = python("tests.python.example").on(&cluster);
        example.0.env("PYTHONPATH", generated.path());
        example.succeeds().await
    };
    let first_run = "stored 2 events from offset 0\n0: Oslo, snow, -3.5\n1: Oslo, sun, 1.0\n";
    let second_run = "stored 2 events from offset 2\n2: Oslo, snow, -3.5\n3: Oslo, sun, 1.0\n";
    assert_eq!(example().await, first_run);
    assert_eq!(example().await, second_run);
    assert_eq!(tercet("consume weather").on(&cluster).succeeds().await, "snow\nsun\nsnow\nsun\n");
}
