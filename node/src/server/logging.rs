//! Where a node's logs, audit records and traces go.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use opentelemetry::{KeyValue, global};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use serde::{Deserialize, Serialize};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

/// openraft reports each failed call to a dead node; what matters of that is logged by Tercet.
const DEFAULT_FILTER: &str = "info,openraft=off,opentelemetry=warn";
const TIME_FOR_LAST_SPANS: Duration = Duration::from_secs(2);

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LoggingConfig {
    format: Option<Format>,
    /// `TERCET_LOG` takes its place.
    filter: Option<String>,
    /// Default: among the other logs.
    pub audit_file: Option<PathBuf>,
    /// The URL of a collector that takes OTLP over HTTP, such as `http://localhost:4318`.
    traces: Option<String>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    Text,
    Json,
}

/// Sends the last spans when it is dropped.
pub(super) struct Traces(SdkTracerProvider);

impl LoggingConfig {
    pub(super) fn check(&self) -> Result<()> {
        let is_http = |url: &String| url.starts_with("http://") || url.starts_with("https://");
        ensure!(
            self.traces.iter().all(is_http),
            "logging.traces must be a URL such as http://localhost:4318"
        );
        self.filter().map(drop)
    }

    fn filter(&self) -> Result<EnvFilter> {
        let filter = std::env::var("TERCET_LOG").ok().or_else(|| self.filter.clone());
        let filter = filter.as_deref().unwrap_or(DEFAULT_FILTER);
        // No filter switches the audit log off.
        let audit_level = if self.audit_file.is_some() { "off" } else { "info" };
        let filter = EnvFilter::try_new(format!("{filter},{}={audit_level}", tercet_audit::TARGET));
        filter.context("the filter in TERCET_LOG or logging.filter")
    }

    pub(super) fn start_logs(&self) -> Result<()> {
        let logs = fmt::layer().with_writer(io::stderr).log_internal_errors(false);
        let logs = match self.format {
            Some(Format::Json) => logs.json().flatten_event(true).boxed(),
            Some(Format::Text) | None => {
                logs.with_ansi(io::stderr().is_terminal()).with_target(false).boxed()
            }
        };
        let audit = self.audit_file.as_ref().map(|path| {
            let file = File::options().create(true).append(true).mode(0o600).open(path);
            let file = file
                .with_context(|| format!("logging.audit_file: cannot write {}", path.display()))?;
            let records =
                fmt::layer().json().flatten_event(true).with_level(false).with_target(false);
            anyhow::Ok(
                records
                    .with_writer(file)
                    .with_filter(Targets::new().with_target(tercet_audit::TARGET, Level::INFO)),
            )
        });
        tracing_subscriber::registry()
            .with(logs.with_filter(self.filter()?))
            .with(audit.transpose()?)
            .init();
        Ok(())
    }

    /// Must be called outside the runtime.
    pub(super) fn start_traces(&self, cluster: &str, node: u32) -> Result<Option<Traces>> {
        let Some(url) = &self.traces else { return Ok(None) };
        tercet_tls::install_provider();
        let url = format!("{}/v1/traces", url.trim_end_matches('/').trim_end_matches("/v1/traces"));
        let exporter = SpanExporter::builder().with_http().with_endpoint(url).build();
        let resource = Resource::builder().with_service_name("tercet").with_attributes([
            KeyValue::new("service.namespace", cluster.to_owned()),
            KeyValue::new("service.instance.id", node.to_string()),
        ]);
        let provider = SdkTracerProvider::builder().with_resource(resource.build());
        let provider = provider.with_batch_exporter(exporter.context("logging.traces")?).build();
        global::set_text_map_propagator(TraceContextPropagator::new());
        global::set_tracer_provider(provider.clone());
        Ok(Some(Traces(provider)))
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        _ = self.0.shutdown_with_timeout(TIME_FOR_LAST_SPANS);
    }
}
