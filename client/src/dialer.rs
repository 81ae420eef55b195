//! What it takes to reach any node.

use std::sync::Arc;

use tercet_model::{ConnectionString, Error, Result};
use tonic::transport::{Channel, Endpoint};

use crate::token::Signer;

/// Makes the channel to a node, which must connect when it is used, and again after a break.
pub type Connector = Arc<dyn Fn(Endpoint) -> Channel + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Dialer {
    pub signer: Signer,
    pub connector: Connector,
}

impl Dialer {
    pub(crate) fn new(connection: &ConnectionString, connector: Connector) -> Result<Self> {
        Ok(Self { signer: Signer::new(connection.clone())?, connector })
    }
}

pub(crate) fn over_tcp() -> Connector {
    Arc::new(|endpoint| endpoint.connect_lazy())
}

/// The one that a connection string asks for.
pub(crate) fn connector(connection: &ConnectionString) -> Result<Connector> {
    if connection.plain_text {
        return Ok(over_tcp());
    }
    let roots = tercet_tls::authorities(connection.ca_file.as_deref());
    let config = tercet_tls::trusting(roots.map_err(|error| Error::invalid(error.to_string()))?);
    let config = config.with_no_client_auth();
    Ok(Arc::new(move |endpoint| {
        let config = config.clone();
        tercet_tls::channel(&endpoint, move || config.clone())
    }))
}
