//! What it takes to reach any node.

use std::sync::Arc;

use tercet_model::ConnectionString;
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
    pub(crate) fn new(connection: &ConnectionString, connector: Connector) -> Self {
        Self { signer: Signer::new(connection.clone()), connector }
    }
}

pub(crate) fn over_tcp() -> Connector {
    Arc::new(|endpoint| endpoint.connect_lazy())
}
