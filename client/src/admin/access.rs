//! Shared access policies and publishers.

use futures::Stream;
use tercet_model::{Error, ErrorKind, Policy, PolicyPath, PolicyUpdate, Result};
use tercet_proto::v1;

use crate::Client;

impl Client {
    /// Creates a policy, or fails with [`ErrorKind::AlreadyExists`]. It needs rights; keys that are
    /// not given are made up.
    pub async fn create_policy(&self, path: PolicyPath, settings: PolicyUpdate) -> Result<Policy> {
        let policy = Some(v1::Policy::partial(path, settings));
        let request = v1::CreatePolicyRequest { policy, request_id: Some(rand::random()) };
        self.write(request, async |node, request| node.access().create_policy(request).await)
            .await?
            .try_into()
    }

    /// The policies of a hub, queue or topic, or else those of the cluster.
    pub async fn policies(&self, entity: Option<&str>) -> Result<Vec<Policy>> {
        let entity = entity.unwrap_or_default().to_owned();
        let request = v1::ListPoliciesRequest { entity, ..Default::default() };
        let list =
            self.read(request, async |node, request| node.access().list_policies(request).await);
        list.await?.policies.into_iter().map(Policy::try_from).collect()
    }

    /// One policy, with its keys.
    pub async fn policy(&self, path: &PolicyPath) -> Result<Policy> {
        let all = self.policies(path.entity.as_ref().map(|name| name.as_str())).await?;
        let found = all.into_iter().find(|it| it.path.name.folded() == path.name.folded());
        found.ok_or_else(|| Error::new(ErrorKind::EntityNotFound, format!("there is no {path}")))
    }

    /// Those of the cluster and of every entity. Fetches a page at a time.
    pub fn all_policies(&self) -> impl Stream<Item = Result<Policy>> + Send + Unpin + use<> {
        self.list(|client, page_token| async move {
            let request = v1::ListPoliciesRequest { entity: String::new(), all: true, page_token };
            let page = client
                .read(request, async |node, request| node.access().list_policies(request).await);
            let page = page.await?;
            Ok((page.policies.into_iter().map(Policy::try_from), page.next_page_token))
        })
    }

    /// Changes a policy. A key that is replaced stops working at once, also on open streams.
    pub async fn update_policy(&self, path: PolicyPath, update: PolicyUpdate) -> Result<Policy> {
        let request = v1::UpdatePolicyRequest { policy: Some(v1::Policy::partial(path, update)) };
        self.write(request, async |node, request| node.access().update_policy(request).await)
            .await?
            .try_into()
    }

    /// Deletes a policy. Its tokens stop working at once.
    pub async fn delete_policy(&self, path: PolicyPath) -> Result<()> {
        let (gone, request) = (ErrorKind::EntityNotFound, v1::PolicyPath::from(path));
        self.delete(gone, request, async |node, request| node.access().delete_policy(request).await)
            .await
    }

    /// Stops the device `name` from sending to `hub` whatever its token, or lets it send again.
    pub async fn set_publisher_revoked(&self, hub: &str, name: &str, revoked: bool) -> Result<()> {
        let request =
            v1::SetPublisherRequest { hub: hub.to_owned(), name: name.to_owned(), revoked };
        self.write(request, async |node, request| node.access().set_publisher(request).await)
            .await
            .map(drop)
    }

    /// The names of a hub's revoked publishers. Fetches a page at a time.
    pub fn revoked_publishers(
        &self,
        hub: &str,
    ) -> impl Stream<Item = Result<String>> + Send + Unpin + use<> {
        let hub = hub.to_owned();
        self.list(move |client, page_token| {
            let request = v1::ListRevokedPublishersRequest { hub: hub.clone(), page_token };
            async move {
                let page = client.read(request, async |node, request| {
                    node.access().list_revoked_publishers(request).await
                });
                let page = page.await?;
                Ok((page.names.into_iter().map(Ok), page.next_page_token))
            }
        })
    }
}
