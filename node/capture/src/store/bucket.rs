//! Buckets in S3 and containers in Azure Blob Storage.
//!
//! `object_store` hashes and encrypts a payload on the thread that polls the request, so requests
//! run on a runtime of their own, which starts with the first of them.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, io};

use futures::{TryStreamExt, future};
use itertools::Itertools;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3Key};
use object_store::azure::{AzureConfigKey as AzureKey, MicrosoftAzureBuilder};
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::runtime::{self, Runtime};
use tokio::sync::OnceCell;

use super::fault::explain;
use super::{Entry, Source};
use crate::format::{self, Seal};
use crate::location::{Location, Service};
use crate::{Cause, Presence, blocking, joined};

/// For a whole request, with its payload. The option `timeout` overrides it.
const TIMEOUT: &str = "20s";

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("capture")
        .enable_all()
        .build()
});

/// Runs `requests` to their end, even if the caller stops waiting.
pub(super) async fn spawn<T: Send + 'static>(
    requests: impl Future<Output = Result<T, Cause>> + Send + 'static,
) -> Result<T, Cause> {
    joined(runtime()?.spawn(requests)).await
}

pub(super) fn runtime() -> io::Result<&'static Runtime> {
    RUNTIME.as_ref().map_err(|error| io::Error::other(format!("cannot start a thread: {error}")))
}

pub(crate) struct Bucket {
    builder: Builder,
    /// Made at first use, because that reads the system's certificates.
    client: OnceCell<Arc<dyn ObjectStore>>,
}

impl Bucket {
    pub(crate) fn new(
        service: Service,
        name: &str,
        options: &BTreeMap<String, String>,
    ) -> Result<Self, String> {
        let builder = match service {
            Service::S3 => Builder::s3(name, &parse_keys(options)?),
            Service::Azure => Builder::azure(name, &parse_keys(options)?),
        };
        Ok(Self { builder, client: OnceCell::new() })
    }

    #[cfg(test)]
    pub(crate) fn with_client(client: Arc<dyn ObjectStore>) -> Self {
        Self { builder: Builder::S3(Box::default()), client: client.into() }
    }

    pub(super) async fn object(&self, location: &Location) -> Result<Object, Cause> {
        let client = self.client.get_or_try_init(|| {
            let builder = self.builder.clone();
            blocking(|| builder.build())
        });
        Ok(Object { client: client.await?.clone(), key: Path::parse(location.key())? })
    }

    /// The capture files at or under `location`.
    pub(crate) async fn list(&self, location: &Location) -> Result<Vec<Entry>, Cause> {
        let prefix = self.object(location).await?;
        let client = prefix.client.clone();
        let bucket = Location { base: location.base.clone(), segments: Vec::new() };
        let found = spawn(async move { prefix.list().await.map_err(explain) }).await?;
        let entries = found.into_iter().filter_map(|ObjectMeta { location: key, size, .. }| {
            let (name, format) = (format!("{bucket}/{key}"), format::of_file(key.as_ref())?);
            let object = Object { client: client.clone(), key };
            Some(Entry::new(name, format, move || Ok(object.clone().into_source(size))))
        });
        Ok(entries.collect())
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bucket").finish_non_exhaustive()
    }
}

fn parse_keys<K: FromStr>(options: &BTreeMap<String, String>) -> Result<Vec<(K, &str)>, String> {
    let parsed = options.iter().map(|(key, value)| match key.parse() {
        Ok(key) => Ok((key, value.as_str())),
        Err(_) => Err(format!("has the unknown option {key:?}")),
    });
    parsed.try_collect()
}

/// A root with a secret of its own ignores the environment, lest half of the credentials come from
/// there.
#[derive(Clone)]
enum Builder {
    S3(Box<AmazonS3Builder>),
    Azure(Box<MicrosoftAzureBuilder>),
}

impl Builder {
    fn s3(name: &str, options: &[(S3Key, &str)]) -> Self {
        let has_secret = options.iter().any(|(key, _)| *key == S3Key::SecretAccessKey);
        let mut s3 = if has_secret { AmazonS3Builder::new() } else { AmazonS3Builder::from_env() };
        s3 = s3.with_config(S3Key::Client(ClientConfigKey::Timeout), TIMEOUT);
        for &(key, value) in options {
            // `AWS_ENDPOINT_URL_S3` would win over the plain key.
            s3 =
                s3.with_config(if key == S3Key::Endpoint { S3Key::S3Endpoint } else { key }, value);
        }
        Self::S3(s3.with_bucket_name(name).with_retry(brief_retries()).into())
    }

    fn azure(name: &str, options: &[(AzureKey, &str)]) -> Self {
        use AzureKey::{AccessKey, ClientSecret, SasKey, Token};

        let has_secret =
            options.iter().any(|(key, _)| matches!(key, AccessKey | ClientSecret | SasKey | Token));
        let mut azure = if has_secret {
            MicrosoftAzureBuilder::new()
        } else {
            MicrosoftAzureBuilder::from_env()
        };
        azure = azure.with_config(AzureKey::Client(ClientConfigKey::Timeout), TIMEOUT);
        for &(key, value) in options {
            azure = azure.with_config(key, value);
        }
        Self::Azure(azure.with_container_name(name).with_retry(brief_retries()).into())
    }

    fn build(self) -> Result<Arc<dyn ObjectStore>, Cause> {
        tercet_tls::install_provider();
        let client = match self {
            Self::S3(s3) => s3.build().map(|client| Arc::new(client) as _),
            Self::Azure(azure) => azure.build().map(|client| Arc::new(client) as _),
        };
        client.map_err(|error| {
            format!("cannot make a client with the store's options: {}", explain(error)).into()
        })
    }
}

/// Enough for a connection that went stale. The caller outlasts anything worse, and reports it.
fn brief_retries() -> RetryConfig {
    RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(5), ..RetryConfig::default() }
}

/// A name in a bucket.
#[derive(Clone)]
pub(super) struct Object {
    pub(super) client: Arc<dyn ObjectStore>,
    pub(super) key: Path,
}

impl Object {
    pub(super) async fn probe(&self, seal: Seal) -> Result<Presence, Cause> {
        // Azure cannot count a range from the end.
        let range = match self.head().await.map_err(explain)? {
            None => return Ok(Presence::Absent),
            Some(ObjectMeta { size: 0, .. }) => return Ok(Presence::Foreign),
            Some(ObjectMeta { size, .. }) => Seal::range(size),
        };
        let tail = self.client.get_range(&self.key, range).await.map_err(explain)?;
        Ok(if seal.ends(&tail) { Presence::Ours } else { Presence::Foreign })
    }

    async fn head(&self) -> object_store::Result<Option<ObjectMeta>> {
        match self.client.head(&self.key).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    async fn list(&self) -> object_store::Result<Vec<ObjectMeta>> {
        let is_capture = |key: &Path| format::of_file(key.as_ref()).is_some();
        if is_capture(&self.key)
            && let Some(file) = self.head().await?
        {
            return Ok(vec![file]);
        }
        let objects = self.client.list(Some(&self.key));
        objects.try_filter(|it| future::ready(is_capture(&it.location))).try_collect().await
    }

    fn into_source(self, len: u64) -> Source {
        Source::new(len, move |range| {
            let fetched = runtime()?.block_on(self.client.get_range(&self.key, range));
            fetched.map_err(|error| io::Error::other(explain(error)))
        })
    }
}
