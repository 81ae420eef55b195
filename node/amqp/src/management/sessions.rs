//! The operations on sessions.

use bytes::Bytes;
use tercet_amqp_codec::{Item, Writer};
use tercet_broker::TransactionRequest;
use tercet_broker::retry::persist;
use tercet_model::{SessionInfo, SessionLock, Timestamp};

use super::{Reply, Request};
use crate::annotate::millis;
use crate::fault::Result;

const MAX_LISTED: usize = 1000;
/// A time in the year 9999 or later asks for every session.
const END_OF_TIME: Timestamp = Timestamp(253_370_764_800_000);

impl Request<'_> {
    /// Go's SDK names only its link when it peeks or receives by number.
    pub(super) fn session_id(&self) -> Option<String> {
        let named = self.body.get("session-id").text().map(str::to_owned);
        named.or_else(|| self.shared.held_sessions.of_link(&self.source, self.link?))
    }

    /// Fails if the request is for a session that is not held.
    pub(super) fn session_if_any(&self) -> Result<Option<SessionLock>> {
        self.session_id().map(|id| self.shared.held_sessions.find(&self.source, &id)).transpose()
    }

    fn held_session(&self) -> Result<SessionLock> {
        self.shared.held_sessions.find(&self.source, self.required("session-id", Item::text)?)
    }

    pub(super) async fn renew_session(&self) -> Result<Reply> {
        let held = self.held_session()?;
        let renewed =
            persist(|| self.shared.requester.renew_session(self.source.clone(), held.clone()))
                .await?;
        self.shared.held_sessions.renew(&self.source, &renewed);
        Ok(Reply::with(|map| _ = map.string("expiration").timestamp(millis(renewed.until))))
    }

    pub(super) async fn session_state(&self) -> Result<Reply> {
        let held = self.held_session()?;
        let state =
            persist(|| self.shared.requester.session_state(self.source.clone(), held.clone()))
                .await?;
        Ok(Reply::with(|map| {
            _ = map.string("session-state").maybe(state.as_deref(), Writer::binary)
        }))
    }

    pub(super) async fn set_session_state(&self) -> Result<Reply> {
        let bytes = self.required("session-state", |it| {
            if it.is_null() { Some(None) } else { it.bytes().map(Some) }
        })?;
        let state = (self.held_session()?, bytes.map(Bytes::copy_from_slice));
        if let Some(id) = self.transaction {
            self.shared.transactions.settle(id, &self.source, Vec::new(), Some(state))?;
        } else {
            let set = |request| {
                let (source, state) = (self.source.clone(), state.clone());
                self.shared
                    .requester
                    .transact(TransactionRequest::of_session_state(request, source, state))
            };
            self.shared.broker.exactly_once(set).await?;
        }
        Ok(Reply::empty(200))
    }

    pub(super) async fn list_sessions(&self) -> Result<Reply> {
        let since = self
            .body
            .get("last-updated-time")
            .number::<i64>()
            .map(|it| Timestamp(it.max(0).cast_unsigned()));
        let is_wanted = |session: &SessionInfo| match since.filter(|&since| since < END_OF_TIME) {
            Some(since) => session.state_updated.is_some_and(|updated| updated >= since),
            None => session.messages > 0 || session.state_bytes.is_some(),
        };
        let ((skip, top), mut seen, mut ids, mut next) =
            (self.page(MAX_LISTED), 0, Vec::new(), Some(String::new()));
        while let Some(first) = next.take_if(|_| ids.len() < top) {
            let page;
            (page, next) =
                persist(|| self.shared.requester.sessions(self.source.path.clone(), first.clone()))
                    .await?;
            let wanted = page.into_iter().filter(is_wanted).filter(|_| {
                seen += 1;
                seen > skip
            });
            ids.extend(wanted.map(|session| session.id));
        }
        ids.truncate(top);
        let reply = Reply::with(|map| {
            map.string("skip").int((skip + ids.len()).try_into().unwrap_or(i32::MAX));
            map.string("sessions-ids").strings(ids.iter().map(String::as_str));
        });
        Ok(reply.holding(ids.len()))
    }
}
