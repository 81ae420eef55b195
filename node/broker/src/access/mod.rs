//! The one authorisation model, for every protocol.
//!
//! A [`Requester`] holds the grants that its caller has proven. Each [`Operation`] on a [`Resource`]
//! asks afresh what they give, so an expiry or a revocation needs no word to anyone.

mod call;
mod grant;
mod grid;
mod issuer;
mod operation;
mod policies;
mod resource;
mod storage;

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use tercet_audit::{Attempt, Origin};
use tercet_model::limits::MAX_TOKEN_BYTES;
use tercet_model::{AccessKey, Error, ErrorKind, HubName, Result, Signature};
use tokio::sync::watch;

pub(crate) use self::call::Call;
use self::grant::{Basis, Grant, unauthenticated};
pub use self::grid::GridCredential;
pub use self::issuer::{Issuer, IssuerConfig};
pub(crate) use self::operation::Operation;
pub use self::policies::NewPolicy;
pub(crate) use self::resource::Resource;
pub use self::storage::StorageSignature;
use crate::{Broker, Requester};

/// An SDK may put a token for each of its links.
const MAX_GRANTS: usize = 4096;

pub(crate) struct Caller {
    origin: Arc<Origin>,
    grants: watch::Sender<Vec<Grant>>,
}

impl Broker {
    /// A requester that may do nothing until it is shown a token or a key.
    pub fn requester(self: &Arc<Self>, origin: Arc<Origin>) -> Requester {
        let caller = Caller { origin, grants: watch::Sender::default() };
        Requester { broker: Arc::clone(self), caller: Arc::new(caller) }
    }
}

impl Requester {
    /// Adds what a shared access signature or an OAuth2 bearer token allows.
    pub async fn present(&self, token: &str) -> Result<()> {
        self.adopt(self.broker.verify(token.trim()).await)
    }

    /// Adds all that a key allows. One of an entity's policy needs that `entity` named.
    pub async fn present_key(&self, key: &AccessKey, entity: Option<&str>) -> Result<()> {
        let path = entity.unwrap_or_default();
        let basis = self.broker.basis(key.name(), path, |it| it == key.secret()).await;
        self.adopt(basis.map(|basis| vec![Grant { path: path.to_owned(), expiry: None, basis }]))
    }

    /// Lets a caller on this machine read metrics.
    pub fn present_loopback(&self) -> Result<()> {
        let grant = Grant { path: String::new(), expiry: None, basis: Basis::Loopback };
        let remote = || unauthenticated("only a caller on the node's machine needs no credentials");
        self.adopt(self.caller.origin.is_loopback().then(|| vec![grant]).ok_or_else(remote))
    }

    fn adopt(&self, proven: Result<Vec<Grant>>) -> Result<()> {
        let Caller { origin, grants } = &*self.caller;
        let is_lapsed = |grant: &Grant| {
            self.broker.standing(grant).is_err_and(|error| !error.kind().is_transient())
        };
        let adopted = proven.and_then(|proven| {
            proven.iter().try_for_each(|grant| self.broker.standing(grant).map(drop))?;
            let mut has_room = true;
            grants.send_modify(|grants| {
                grants.retain(|earlier| !proven.iter().any(|it| it.renews(earlier)));
                if grants.len() >= MAX_GRANTS {
                    grants.retain(|grant| !is_lapsed(grant));
                    has_room = grants.len() < MAX_GRANTS;
                }
                grants.extend(proven.into_iter().filter(|_| has_room));
            });
            let message = format!("the connection has {MAX_GRANTS} tokens, which is the limit");
            has_room.then_some(()).ok_or_else(|| Error::new(ErrorKind::LimitReached, message))
        });
        match &adopted {
            Ok(()) => origin.note_authenticated(),
            Err(error) if error.kind().is_transient() => {}
            Err(error) => {
                self.broker.meters.count_failure("authenticate", error);
                Attempt::by_stranger(origin, "authenticate").refused(error.message());
            }
        }
        adopted
    }

    /// The error for a caller that has shown nothing, which is recorded like any refusal.
    pub fn refuse_anonymous(&self, advice: &str) -> Error {
        self.adopt(Err(unauthenticated(advice))).expect_err("it was given an error")
    }

    /// Succeeds if the caller may do this now. Says by which grant, and for how long at most.
    fn standing<T>(
        &self,
        operation: Operation,
        resource: &Resource,
        tell: impl FnOnce(&Grant) -> T,
    ) -> Result<(T, Duration)> {
        let (grants, mut refusal) = (self.caller.grants.borrow(), None);
        for grant in grants.iter().rev().filter(|grant| grant.covers(operation, resource)) {
            match self.broker.standing(grant) {
                Ok((rights, left)) if rights.allow(operation.needs()) => {
                    return Ok((tell(grant), left));
                }
                Ok(_) => {
                    let (holder, needed) = (grant.holder(), operation.needs().names().join(" or "));
                    let message = format!("{holder} lacks the right to {needed} on {resource}");
                    refusal.get_or_insert(Error::new(ErrorKind::PermissionDenied, message));
                }
                Err(lapsed) => refusal = Some(lapsed),
            }
        }
        Err(refusal.unwrap_or_else(|| match grants.last() {
            None => unauthenticated("the caller has shown no token"),
            Some(Grant { path, .. }) => {
                let message =
                    format!("the token covers only {path:?}, and this concerns {resource}");
                Error::new(ErrorKind::PermissionDenied, message)
            }
        }))
    }

    /// For an operation that is neither timed nor, if it is allowed, recorded.
    pub(crate) fn require(&self, operation: Operation, resource: &Resource) -> Result<()> {
        let allowed = self.standing(operation, resource, |_| ());
        allowed.map(drop).inspect_err(|error| self.note_refusal(operation, resource, error))
    }

    /// For leaving out what the caller may not see. Nothing is recorded.
    pub(crate) fn may(&self, operation: Operation, resource: &Resource) -> bool {
        self.standing(operation, resource, |_| ()).is_ok()
    }

    /// For how long the latest proof holds at most, for a protocol that makes one for each connection.
    pub fn time_left(&self) -> Result<Duration> {
        let grants = self.caller.grants.borrow();
        let grant =
            grants.last().ok_or_else(|| unauthenticated("the caller has shown no token"))?;
        self.broker.standing(grant).map(|(_, left)| left)
    }

    fn note_refusal(&self, operation: Operation, resource: &Resource, error: &Error) {
        self.broker.meters.count_failure(operation.name(), error);
        if !error.kind().is_transient() {
            let who = self.caller.grants.borrow().last().map(Grant::holder).unwrap_or_default();
            self.attempt(&who, operation, resource).refused(error.message());
        }
    }

    fn attempt<'a>(
        &'a self,
        who: &'a str,
        operation: Operation,
        resource: &'a Resource,
    ) -> Attempt<'a> {
        Attempt {
            origin: &self.caller.origin,
            who,
            operation: operation.name(),
            resource: resource.address(),
        }
    }

    /// The device as which the caller sends to `hub`, if it may do so in no other way.
    pub(crate) fn sole_publisher(&self, hub: &HubName) -> Option<String> {
        let name = self
            .caller
            .grants
            .borrow()
            .iter()
            .find_map(|it| it.publisher(hub.as_str()))?
            .to_owned();
        self.standing(Operation::Produce, &Resource::hub(hub), |_| ()).is_err().then_some(name)
    }
}

impl Broker {
    async fn verify(&self, token: &str) -> Result<Vec<Grant>> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(unauthenticated(format!(
                "the token is longer than {MAX_TOKEN_BYTES} bytes"
            )));
        }
        if let Some(issuer) =
            self.options.issuer.as_ref().filter(|_| !token.starts_with(Signature::SCHEME))
        {
            let scheme = token.split_once(' ').filter(|it| it.0.eq_ignore_ascii_case("bearer"));
            return Box::pin(issuer.verify(scheme.map_or(token, |it| it.1.trim()))).await;
        }
        let signature = Signature::parse(token)?;
        let basis =
            self.basis(&signature.key_name, &signature.path, |key| signature.is_from(key)).await?;
        Ok(vec![Grant { path: signature.path, expiry: Some(signature.expiry), basis }])
    }
}
