//! Managing shared access policies and publishers.

use tercet_engine::catalog::access;
use tercet_engine::{Command, Reply};
use tercet_model::{
    EntityName, Error, ErrorKind, HubName, Policy, PolicyPath, PolicyUpdate, ROOT_KEY_NAME, Result,
    Rights, Secret, check_publisher,
};

use super::{Call, Operation, Resource};
use crate::{Requester, deadline, unexpected};

const PER_PAGE: usize = 1000;

pub struct NewPolicy {
    pub path: PolicyPath,
    pub rights: Rights,
    /// Those that are `None` are made up.
    pub keys: [Option<Secret>; 2],
}

impl Requester {
    /// A `request` number lets a retry succeed.
    pub async fn create_policy(&self, new: NewPolicy, request: Option<u64>) -> Result<Policy> {
        let NewPolicy { path, rights, keys } = new;
        let call = self.begin_on_policy(Operation::CreatePolicy, &path, &format!(": {rights}"))?;
        let [primary_key, secondary_key] =
            keys.map(|key| key.unwrap_or_else(|| Secret::from_entropy(rand::random())));
        let policy = Policy { path, rights, primary_key, secondary_key };
        self.change_access(call, access::Command::CreatePolicy(policy, request))
            .await
            .and_then(to_policy)
    }

    pub async fn update_policy(&self, path: PolicyPath, update: PolicyUpdate) -> Result<Policy> {
        let changes = [
            update.rights.map(|rights| format!(", rights {rights}")),
            update.primary_key.as_ref().map(|_| ", new primary key".to_owned()),
            update.secondary_key.as_ref().map(|_| ", new secondary key".to_owned()),
        ];
        let changes: String = changes.into_iter().flatten().collect();
        let call = self.begin_on_policy(Operation::UpdatePolicy, &path, &changes)?;
        self.change_access(call, access::Command::UpdatePolicy(path, update))
            .await
            .and_then(to_policy)
    }

    pub async fn delete_policy(&self, path: PolicyPath) -> Result<()> {
        let call = self.begin_on_policy(Operation::DeletePolicy, &path, "")?;
        self.change_access(call, access::Command::DeletePolicy(path)).await.map(drop)
    }

    /// Those of an entity, or else of the cluster.
    pub async fn policies(&self, entity: Option<&EntityName>) -> Result<Vec<Policy>> {
        let call = self.begin(Operation::ReadKeys, Resource::named(entity))?;
        call.run(self.broker.read_catalog(|table| access::policies(table, entity))).await
    }

    /// An entity's, as this node knows them, if the caller may read them. Asking is no offence.
    pub fn visible_policies(&self, entity: &EntityName) -> Result<Option<Vec<Policy>>> {
        let resource = Resource::named(Some(entity));
        if self.standing(Operation::ReadKeys, &resource, |_| ()).is_err() {
            return Ok(None);
        }
        match self.broker.cluster.catalog().read(|table| access::policies(table, Some(entity))) {
            Err(deleted) if deleted.kind() == ErrorKind::EntityNotFound => Ok(None),
            Ok(none) if none.is_empty() => Ok(Some(none)),
            read => self.begin(Operation::ReadKeys, resource)?.end(read).map(Some),
        }
    }

    /// A page of everyone's from `first` on, and where the next page starts.
    pub async fn all_policies(
        &self,
        first: Option<&PolicyPath>,
    ) -> Result<(Vec<Policy>, Option<PolicyPath>)> {
        let call = self.begin(Operation::ReadKeys, Resource::cluster())?;
        let read =
            self.broker.read_catalog(|table| access::all_policies(table, first, PER_PAGE + 1));
        let mut policies = call.run(read).await?;
        let next = policies.drain(PER_PAGE.min(policies.len())..).next();
        Ok((policies, next.map(|policy| policy.path)))
    }

    /// Stops a device from sending to a hub whatever its token, or lets it send again.
    pub async fn set_revoked(
        &self,
        hub: HubName,
        publisher: String,
        is_revoked: bool,
    ) -> Result<()> {
        check_publisher(&publisher)?;
        let operation =
            if is_revoked { Operation::RevokePublisher } else { Operation::RestorePublisher };
        // Not the publisher's own address, which its token covers.
        let call =
            self.begin(operation, Resource::hub(&hub).below("revokedpublishers", &publisher))?;
        self.change_access(call, access::Command::SetRevoked(hub, publisher, is_revoked))
            .await
            .map(drop)
    }

    /// A page of names from `first` on, and where the next page starts.
    pub async fn revoked_publishers(
        &self,
        hub: HubName,
        first: &str,
    ) -> Result<(Vec<String>, Option<String>)> {
        self.require(Operation::Monitor, &Resource::hub(&hub))?;
        let mut names = self
            .broker
            .read_catalog(|table| {
                let hub = tercet_engine::catalog::hub(table, &hub, None)?;
                access::revoked_publishers(table, hub.id, first, PER_PAGE + 1)
            })
            .await?;
        let next = names.drain(PER_PAGE.min(names.len())..).next();
        Ok((names, next))
    }

    fn begin_on_policy(
        &self,
        operation: Operation,
        path: &PolicyPath,
        detail: &str,
    ) -> Result<Call> {
        let resource = Resource::named(path.entity.as_ref());
        if path.name.as_str().eq_ignore_ascii_case(ROOT_KEY_NAME) {
            self.require(operation, &resource)?;
            return Err(Error::invalid(format!(
                "{ROOT_KEY_NAME} is set in the nodes' configuration, as `cluster.key`"
            )));
        }
        Ok(self.begin(operation, resource)?.about(format_args!("{}{detail}", path.name)))
    }

    /// When this returns, the change holds on this node. The others follow within a heartbeat.
    async fn change_access(&self, call: Call, command: access::Command) -> Result<Reply> {
        let (catalog, command) =
            (self.broker.cluster.catalog(), Command::Access(Box::new(command)));
        let reply = call.run(catalog.propose(&command, None, deadline())).await?;
        self.broker.refresh_catalog().await;
        Ok(reply)
    }
}

fn to_policy(reply: Reply) -> Result<Policy> {
    match reply {
        Reply::Policy(policy) => Ok(*policy),
        other => Err(unexpected(other)),
    }
}
