//! Managing the cluster, its hubs and their groups, and its queues, topics and subscriptions.

mod access;
mod backup;
mod cluster;
mod entities;
mod groups;
mod hubs;
mod nodes;
mod rules;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tercet_model::Result;

pub use self::backup::FrozenShard;
pub use self::cluster::{ClusterSettings, ClusterUpdate};
pub use self::entities::Listing;
pub use self::groups::{Group, GroupMember, GroupProgress, PartitionProgress};
pub use self::hubs::HubSettings;
use crate::Client;

impl Client {
    /// The items of every page. `fetch` takes a page's token, and also returns the next one.
    pub(crate) fn list<T, Items, Page>(
        &self,
        fetch: impl Fn(Self, String) -> Page + Send + 'static,
    ) -> BoxStream<'static, Result<T>>
    where
        Items: Iterator<Item = Result<T>> + Send + 'static,
        Page: Future<Output = Result<(Items, String)>> + Send + 'static,
    {
        let client = self.clone();
        paged(String::new(), move |token| {
            let page = fetch(client.clone(), token);
            async {
                page.await.map(|(items, next)| (items, Some(next).filter(|it| !it.is_empty())))
            }
        })
    }
}

/// The items of the page at `first`, and of each page that the one before names.
pub(crate) fn paged<At: Send + 'static, T, Items, Page>(
    first: At,
    fetch: impl Fn(At) -> Page + Send + 'static,
) -> BoxStream<'static, Result<T>>
where
    Items: Iterator<Item = Result<T>> + Send + 'static,
    Page: Future<Output = Result<(Items, Option<At>)>> + Send + 'static,
{
    let pages = stream::try_unfold(Some(first), move |at| {
        let page = at.map(&fetch);
        async {
            let Some(page) = page else { return Ok(None) };
            page.await.map(|(items, next)| Some((stream::iter(items), next)))
        }
    });
    pages.try_flatten().boxed()
}
