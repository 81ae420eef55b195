//! The rules by which subscriptions take messages.

use futures::Stream;
use tercet_model::{ErrorKind, Result, Rule};
use tercet_proto::v1;

use crate::{Address, Client};

impl Client {
    /// Adds a rule to a subscription. It applies to every send that begins afterwards.
    ///
    /// Fails with [`ErrorKind::AlreadyExists`], or with [`ErrorKind::InvalidFilter`] and the place.
    pub async fn create_rule(&self, subscription: impl Address, rule: Rule) -> Result<()> {
        self.write_rule(subscription, rule, false).await
    }

    /// Like [`create_rule`](Self::create_rule), but takes the place of any rule of the same name,
    /// so that no message falls between the two.
    pub async fn replace_rule(&self, subscription: impl Address, rule: Rule) -> Result<()> {
        self.write_rule(subscription, rule, true).await
    }

    async fn write_rule(&self, address: impl Address, rule: Rule, replace: bool) -> Result<()> {
        let request = v1::CreateRuleRequest {
            subscription: Some(address.to_path()?.into()),
            rule: Some(rule.into()),
            request_id: Some(rand::random()),
            replace,
        };
        self.write(request, async |node, request| node.entities().create_rule(request).await)
            .await
            .map(drop)
    }

    /// A subscription's rules, by name. Fetches a page at a time.
    pub fn rules<A: Address>(
        &self,
        subscription: A,
    ) -> impl Stream<Item = Result<Rule>> + Send + Unpin + use<A> {
        let path = subscription.to_path();
        self.list(move |client, page_token| {
            let path = path.clone();
            async move {
                let request = v1::ListRulesRequest { subscription: Some(path?.into()), page_token };
                let page = client
                    .read(request, async |node, request| node.entities().list_rules(request).await);
                let page = page.await?;
                Ok((page.rules.into_iter().map(Rule::try_from), page.next_page_token))
            }
        })
    }

    /// Removes a rule. A subscription without rules takes no messages.
    pub async fn delete_rule(&self, subscription: impl Address, name: &str) -> Result<()> {
        let subscription = Some(subscription.to_path()?.into());
        let request = v1::DeleteRuleRequest { subscription, name: name.to_owned() };
        let deleted = self.delete(ErrorKind::EntityNotFound, request, async |node, request| {
            node.entities().delete_rule(request).await
        });
        deleted.await
    }
}
