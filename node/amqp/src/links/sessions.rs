//! Service Bus's sessions: accepting one for a link, and finding it again for `$management`.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tercet_amqp_codec::Writer;
use tercet_broker::retry::{Numbers, persist};
use tercet_model::{Error, ErrorKind, SessionLock, Source};
use tokio::time::{Instant, sleep};

use crate::fault::{Fault, Result};
use crate::link::{Link, Shared};
use crate::wire::{Attach, Terms};

const FILTER: &str = "com.microsoft:session-filter";
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(1);
/// Short, so that a client that has given up is given no session much later.
const WAIT_AT_A_TIME: Duration = Duration::from_secs(1);
/// Python's SDK does not wait for a session to be closed before it asks for it again.
const TIME_TO_CLOSE: Duration = Duration::from_millis(250);

/// Those that a connection's links hold, by their entity's address and their id.
#[derive(Default)]
pub(crate) struct HeldSessions(Mutex<HashMap<(String, String), Held>>);

struct Held {
    lock: SessionLock,
    link_name: String,
}

impl HeldSessions {
    pub(crate) fn find(&self, source: &Source, id: &str) -> Result<SessionLock> {
        let lost = || {
            Error::new(
                ErrorKind::SessionLockLost,
                format!("no link of this connection holds session {id:?}"),
            )
            .into()
        };
        self.0.lock().get(&key(source, id)).map(|held| held.lock.clone()).ok_or_else(lost)
    }

    /// The id of the session that a link holds.
    pub(crate) fn of_link(&self, source: &Source, name: &str) -> Option<String> {
        let (all, address) = (self.0.lock(), source.path.address());
        let found =
            all.iter().find(|((entity, _), held)| held.link_name == name && *entity == address);
        found.map(|((_, id), _)| id.clone())
    }

    /// Notes a lock that has been renewed, if it is still held.
    pub(crate) fn renew(&self, source: &Source, lock: &SessionLock) {
        self.0
            .lock()
            .entry(key(source, &lock.session))
            .and_modify(|held| held.lock.until = held.lock.until.max(lock.until));
    }
}

fn key(source: &Source, id: &str) -> (String, String) {
    (source.path.address(), id.to_owned())
}

/// The session that the link asks for, if it asks for any. Fails if the client gives up first.
pub(super) async fn accept(
    link: &mut Link,
    attach: &Attach,
    source: &Source,
) -> Result<Option<SessionLock>> {
    attach.require_no_filter_but(FILTER)?;
    let Some(filter) = attach.filters().find(FILTER) else { return Ok(None) };
    let (id, started) = (filter.text().map(str::to_owned), Instant::now());
    let timeout = attach
        .property("com.microsoft:timeout")
        .number()
        .map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    let (shared, mut numbers) = (link.end.shared.clone(), Numbers::default());
    let holder: String = attach.name().chars().filter(|c| !c.is_control()).take(100).collect();
    loop {
        let (request, wait) =
            (numbers.issue(), timeout.saturating_sub(started.elapsed()).min(WAIT_AT_A_TIME));
        match persist(|| {
            shared.requester.accept_session(
                source.clone(),
                request,
                (id.clone(), wait),
                holder.clone(),
            )
        })
        .await
        {
            Ok(Some(lock)) => {
                let held = Held { lock: lock.clone(), link_name: attach.name().to_owned() };
                shared.held_sessions.0.lock().insert(key(source, &lock.session), held);
                return Ok(Some(lock));
            }
            Err(held)
                if held.kind() == ErrorKind::SessionLocked && started.elapsed() < TIME_TO_CLOSE =>
            {
                sleep(TIME_TO_CLOSE / 10).await
            }
            Err(error) => return Err(error.into()),
            Ok(None) => {}
        }
        if started.elapsed() >= timeout.max(TIME_TO_CLOSE) || link.is_detached() {
            return Err(Fault::new(
                "com.microsoft:timeout",
                408,
                "no session became available in time",
            ));
        }
    }
}

pub(super) fn terms(attach: &Attach, lock: &SessionLock) -> Terms {
    // Go's SDK describes its filter and can read no other. The rest send and read a plain string.
    let descriptor = attach.filters().get(FILTER).descriptor().number();
    Terms {
        filters: Writer::encode(|out| {
            out.map(|map| {
                map.symbol(FILTER);
                descriptor.map(|it| map.described(it));
                map.string(&lock.session);
            });
        }),
        properties: Writer::encode(|out| {
            _ = out.map(|map| _ = map.symbol("com.microsoft:locked-until-utc").ticks(lock.until))
        }),
        capability: None,
    }
}

/// If that fails, the lock expires.
pub(super) async fn close(shared: &Shared, source: &Source, lock: SessionLock) {
    let key = key(source, &lock.session);
    {
        let mut held = shared.held_sessions.0.lock();
        if held.get(&key).is_some_and(|it| it.lock.lock == lock.lock) {
            held.remove(&key);
        }
    }
    _ = persist(|| shared.requester.close_session(source.clone(), lock.clone())).await;
}
