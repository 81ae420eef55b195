//! A node's certificate, which is read again whenever its files change.

use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, ServerConfig};
use tercet_tls::{authorities, certificates, flaw_in, provider, trusting};
use x509_parser::parse_x509_certificate;

const ROUND: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct CertificateFiles {
    /// The node's own first, and then those that lead to the authority.
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// With it, each end must show a certificate that one of these authorities has signed.
    pub ca: Option<PathBuf>,
}

pub struct Certificates {
    files: CertificateFiles,
    loaded: RwLock<Loaded>,
}

struct Loaded {
    accepting: Arc<ServerConfig>,
    dialling: ClientConfig,
    expiry_seconds: i64,
}

impl Certificates {
    pub fn load(files: CertificateFiles) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self { loaded: RwLock::new(files.load()?), files }))
    }

    pub(crate) fn for_accepting(&self) -> Arc<ServerConfig> {
        Arc::clone(&self.loaded.read().accepting)
    }

    pub fn for_dialling(&self) -> ClientConfig {
        self.loaded.read().dialling.clone()
    }

    /// When the certificate expires, in seconds since 1970.
    pub fn expiry_seconds(&self) -> i64 {
        self.loaded.read().expiry_seconds
    }

    /// Has new connections use what the files hold by then. Open ones go on as they are.
    pub async fn keep_current(&self) -> Infallible {
        let (mut known, file) = (None, self.files.certificate.display().to_string());
        loop {
            // By content, since a rename or a new symbolic link may keep the time.
            let (files, earlier) = (self.files.clone(), known.clone());
            let look = tokio::task::spawn_blocking(move || {
                let content = files.content();
                (Some(&content) != earlier.as_ref()).then(|| (content, files.load()))
            });
            if let Ok(Some((content, loaded))) = look.await {
                let is_news = known.replace(content).is_some();
                match loaded {
                    Ok(loaded) => {
                        *self.loaded.write() = loaded;
                        is_news.then(|| tracing::info!(file, "loaded a new certificate"));
                    }
                    Err(error) => tracing::warn!(%error, "keeping the earlier certificate"),
                }
            }
            tokio::time::sleep(ROUND).await;
        }
    }
}

impl CertificateFiles {
    fn content(&self) -> Vec<Option<Vec<u8>>> {
        let paths = [&self.certificate, &self.key].into_iter().chain(&self.ca);
        paths.map(|path| std::fs::read(path).ok()).collect()
    }

    fn load(&self) -> io::Result<Loaded> {
        let chain = certificates(&self.certificate)?;
        let own = parse_x509_certificate(&chain[0]).map_err(|it| flaw_in(&self.certificate, it))?;
        let expiry_seconds = own.1.validity().not_after.timestamp();
        // The library's message may quote the file.
        let key = PrivateKeyDer::from_pem_slice(
            &std::fs::read(&self.key).map_err(|it| flaw_in(&self.key, it))?,
        )
        .map_err(|_| {
            flaw_in(&self.key, "it holds no private key in PEM form without a password")
        })?;
        let mismatch =
            |error| flaw_in(&self.key, format!("it does not fit the certificate: {error}"));

        let builder = ServerConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
        let (builder, roots) = match &self.ca {
            None => (builder.with_no_client_auth(), rustls::RootCertStore::empty()),
            Some(ca) => {
                let roots = authorities(Some(ca))?;
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(roots.clone().into(), provider());
                let verifier = verifier.build().map_err(|error| flaw_in(ca, error))?;
                (builder.with_client_cert_verifier(verifier), roots)
            }
        };
        let mut accepting =
            builder.with_single_cert(chain.clone(), key.clone_key()).map_err(mismatch)?;
        // Only gRPC clients offer nothing but HTTP/2, so HTTP/2 means gRPC.
        accepting.alpn_protocols = vec![b"http/1.1".to_vec(), b"h2".to_vec()];
        let dialling = trusting(roots).with_client_auth_cert(chain, key).map_err(mismatch)?;
        Ok(Loaded { accepting: Arc::new(accepting), dialling, expiry_seconds })
    }
}
