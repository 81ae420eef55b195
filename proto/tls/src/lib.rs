//! TLS as Tercet's clients and nodes speak it: rustls, tuned to move batches in bulk.
//!
//! # Invariants
//!
//! - A [`channel`] takes its configuration anew for each connection, so renewed certificates need no
//!   restart.
//! - A slow look-up of a name holds up none of the runtime's threads.

mod dial;
mod prefetch;

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use http::Uri;
use hyper_util::rt::TokioIo;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, CipherSuite, ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};

use self::dial::{dial, host_of};
pub use self::prefetch::Prefetch;

/// What one system call reads or writes. By itself rustls would make one for each record.
pub const BULK_BYTES: usize = 256 << 10;

/// Makes Tercet's choice of ciphers that of the whole process, for the libraries that dial HTTPS.
pub fn install_provider() {
    // Fails only if there is a provider already.
    _ = Arc::unwrap_or_clone(provider()).install_default();
}

pub fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly")]
    let mut provider = rustls::crypto::ring::default_provider();
    let fastest = CipherSuite::TLS13_AES_128_GCM_SHA256;
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != fastest);
    Arc::new(provider)
}

/// The certificates in a PEM file: at least one.
pub fn certificates(file: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    let certificates: Vec<_> = certificates.map_err(|error| flaw_in(file, error))?;
    if certificates.is_empty() {
        return Err(flaw_in(file, "it holds no certificate in PEM form"));
    }
    Ok(certificates)
}

/// The authorities in `file`, or else the system's.
pub fn authorities(file: Option<&Path>) -> io::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    let Some(file) = file else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        return Ok(roots);
    };
    let mut certificates = certificates(file)?.into_iter();
    certificates.try_for_each(|it| roots.add(it)).map_err(|error| flaw_in(file, error))?;
    Ok(roots)
}

pub fn flaw_in(file: &Path, flaw: impl Display) -> io::Error {
    io::Error::other(format!("cannot use {}: {flaw}", file.display()))
}

/// The start of a configuration for gRPC clients.
pub fn trusting(
    roots: RootCertStore,
) -> rustls::ConfigBuilder<ClientConfig, rustls::client::WantsClientCert> {
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions().expect("ring supports them");
    builder.with_root_certificates(roots)
}

/// A channel that connects when it is used, each time with what `config` then returns.
pub fn channel(
    endpoint: &Endpoint,
    config: impl Fn() -> ClientConfig + Send + Sync + 'static,
) -> Channel {
    endpoint.connect_with_connector_lazy(tower::service_fn(move |uri: Uri| {
        let mut config = config();
        config.alpn_protocols = vec![b"h2".to_vec()];
        async move {
            let name = ServerName::try_from(host_of(&uri).to_owned()).map_err(io::Error::other)?;
            let socket = dial(&uri).await?;
            let connector = TlsConnector::from(Arc::new(config));
            let handshake = connector.connect_with(name, Prefetch::new(socket, BULK_BYTES), |it| {
                it.set_buffer_limit(Some(BULK_BYTES));
            });
            handshake.await.map(TokioIo::new).map_err(explained)
        }
    }))
}

/// The same without TLS.
pub fn plain_channel(endpoint: &Endpoint) -> Channel {
    let connect = |uri: Uri| async move { dial(&uri).await.map(TokioIo::new) };
    endpoint.connect_with_connector_lazy(tower::service_fn(connect))
}

fn explained(error: io::Error) -> io::Error {
    use io::ErrorKind::{ConnectionReset, UnexpectedEof};
    let advice = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            "; name the file of the authority that signed the node's certificate, as CaFile=… in the connection string"
        }
        Some(rustls::Error::InvalidMessage(_)) => "; that port does not speak TLS",
        None if matches!(error.kind(), ConnectionReset | UnexpectedEof) => {
            "; the node has no certificate, or denies this address"
        }
        _ => "",
    };
    io::Error::other(format!("TLS failed: {error}{advice}"))
}
