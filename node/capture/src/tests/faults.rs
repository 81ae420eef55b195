//! What a store that fails is reported as. The messages are compared whole, because they must hold
//! neither a secret nor anything that changes between attempts.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use super::*;

/// Why writing a file fails, in S3 and in Azure.
async fn causes(address: SocketAddr, options: &[(&str, &str)]) -> Vec<String> {
    let endpoint = format!("http://{address}");
    let s3 = [("access_key_id", "id"), ("secret_access_key", "SECRET"), ("endpoint", &endpoint)];
    let azure = [("account_name", "id"), ("sas_key", "sig=SECRET"), ("endpoint", &endpoint)];
    let mut causes = Vec::new();
    for (location, keys) in [("s3://b", s3), ("az://c", azure)] {
        let roots = Roots::new("demo", &[root(location, &[&keys, options].concat())]).unwrap();
        let file = roots.resolve(&Capture::new(".")).unwrap().file(spec(0, 0, 1));
        let error = write(&file, &[]).await.unwrap_err();
        assert!(error.kind().is_transient(), "{error:?}");
        causes.push(error.message().replace(&format!("cannot write {file}: "), ""));
    }
    causes
}

const HTTP: (&str, &str) = ("allow_http", "true");

async fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

#[tokio::test]
async fn a_refusal_is_told_by_its_status_and_code() {
    let (listener, address) = listener().await;
    tokio::spawn(async move {
        let body = "<Error><Code>AccessDenied</Code>\n<RequestId>4442587FB7</RequestId></Error>";
        let head = format!("HTTP/1.1 403 Forbidden\r\ncontent-length: {}\r\n\r\n", body.len());
        loop {
            let (mut socket, _) = listener.accept().await.unwrap();
            socket.read_u8().await.unwrap();
            socket.write_all([&head, body].concat().as_bytes()).await.unwrap();
            tokio::spawn(async move { socket.read_to_end(&mut Vec::new()).await });
        }
    });
    let expected =
        "the store answered 403 Forbidden (AccessDenied); check the keys, and what they may do";
    assert_eq!(causes(address, &[HTTP]).await, [expected; 2]);
}

#[tokio::test]
async fn a_store_that_is_down_cannot_be_reached() {
    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let expected = "cannot reach the store: Connection refused (os error 111); check its endpoint";
    assert_eq!(causes(not_listening.local_addr().unwrap(), &[HTTP]).await, [expected; 2]);
}

#[tokio::test]
async fn a_store_that_hangs_times_out() {
    let (_silent, address) = listener().await;
    let expected = "the store did not answer in time";
    assert_eq!(causes(address, &[HTTP, ("timeout", "50ms")]).await, [expected; 2]);
}

#[tokio::test]
async fn plain_http_must_be_allowed() {
    let (_silent, address) = listener().await;
    let expected = "the store's endpoint is not HTTPS; to allow that, set AWS_ALLOW_HTTP=true or \
                    AZURE_ALLOW_HTTP=true, or a capture root's option allow_http";
    assert_eq!(causes(address, &[]).await, [expected; 2]);
}

#[tokio::test]
async fn an_endpoint_needs_a_scheme() {
    let (_silent, address) = listener().await;
    let s3 = &causes(address, &[HTTP, ("endpoint", &address.to_string())]).await[0];
    assert_eq!(s3, "the store's endpoint or keys are malformed: invalid format");
}

#[tokio::test]
async fn a_folder_that_cannot_be_written_recovers_once_it_can() {
    let folder = Folder::new();
    let file = folder.file(Avro, spec(0, 0, 1));
    for obstacle in [folder.staging(), folder.target()] {
        std::fs::write(&obstacle, "").unwrap();
        let error = write(&file, &[]).await.unwrap_err();
        assert_holds(error.message().to_lowercase(), "not a directory");
        assert_eq!(write(&file, &[]).await, Err(error));
        std::fs::remove_file(&obstacle).unwrap();
    }
    write(&file, &[]).await.unwrap();
}
