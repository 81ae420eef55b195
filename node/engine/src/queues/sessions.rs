//! Sessions: each has lanes of its own, at most one holder, and a state.

use minicbor::{Decode, Encode};
use tercet_model::{
    Error, ErrorKind, LockId, MessageState, Result, SequenceNumber, SessionLock, SubQueue,
    Timestamp,
};

use super::lanes::{Lane, Lanes, rows_from};
use super::{Lease, Queue, QueueKey, QueueRow, SessionRef};
use crate::bodies::Body;
use crate::context::Context;
use crate::table::Table;
use crate::timers::Timer;
use crate::{Effect, keys};

/// Present while it has messages, a holder or a state.
#[derive(Default, Encode, Decode)]
pub(crate) struct SessionRow {
    #[n(0)]
    pub(super) id: String,
    #[n(1)]
    pub(super) lanes: Lanes,
    /// Its row among the free sessions.
    #[n(2)]
    listed_as: Option<(Lane, SequenceNumber)>,
    #[n(3)]
    pub(super) holder: Option<Holder>,
    /// It delivers nothing while it waits for a retry.
    #[n(4)]
    pub(super) delayed_until: Option<Timestamp>,
    #[n(5)]
    pub(super) state: Option<SessionState>,
}

#[derive(Encode, Decode)]
pub(super) struct Holder {
    #[n(0)]
    lock: LockId,
    #[n(1)]
    pub lease: Lease,
    #[n(2)]
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct SessionState {
    /// `None` if it is empty.
    #[n(0)]
    pub body: Option<Body>,
    #[n(1)]
    pub len: u32,
    #[n(2)]
    pub updated: Timestamp,
}

/// A session that a change has touched, and what must be compared afterwards.
pub(super) struct OpenSession {
    pub row: SessionRow,
    was_stored: bool,
    was_due: Option<Timestamp>,
    was_held_by: Option<LockId>,
    has_lost_messages: bool,
}

impl OpenSession {
    pub(super) fn add(&mut self, lane: Lane, row: SequenceNumber, count: u64) {
        self.row.lanes.add(lane, row, count);
    }

    pub(super) fn subtract(&mut self, lane: Lane, count: u64) {
        self.row.lanes.subtract(lane, count);
        self.has_lost_messages = true;
    }
}

/// How many sessions could be accepted now.
pub fn free_sessions(table: &dyn Table, key: QueueKey) -> Result<u64> {
    let row = QueueRow::load(table, key)?;
    row.require_receivable(SubQueue::Main, true)?;
    Ok(row.free_sessions.total())
}

pub fn session_state(
    table: &dyn Table,
    key: QueueKey,
    session: &SessionRef,
    now: Timestamp,
) -> Result<Option<SessionState>> {
    QueueRow::load(table, key)?;
    Ok(SessionRow::held(table, key, session, now)?.state)
}

impl SessionRow {
    pub(super) fn held(
        table: &dyn Table,
        key: QueueKey,
        session: &SessionRef,
        now: Timestamp,
    ) -> Result<Self> {
        let row = keys::session(key, &session.id).get(table)?.unwrap_or_default();
        row.require_held(session, now).map(|()| row)
    }

    pub(super) fn locked_until(&self) -> Option<Timestamp> {
        self.holder.as_ref().map(|holder| holder.lease.until)
    }

    fn lock(&self) -> Option<LockId> {
        self.holder.as_ref().map(|holder| holder.lock)
    }

    fn require_held(&self, session: &SessionRef, now: Timestamp) -> Result<()> {
        if self.lock() == Some(session.lock) && self.locked_until() > Some(now) {
            return Ok(());
        }
        let message = format!("the lock on session {:?} has expired or been closed", session.id);
        Err(Error::new(ErrorKind::SessionLockLost, message))
    }

    fn due(&self) -> Option<Timestamp> {
        self.locked_until().into_iter().chain(self.delayed_until).min()
    }
}

impl Queue<'_> {
    pub(super) fn session(&mut self, id: &str) -> Result<&mut OpenSession> {
        if !self.sessions.contains_key(id) {
            let stored = keys::session(self.row.key, id).get(self.cx.table)?;
            let was_stored = stored.is_some();
            let row =
                stored.unwrap_or_else(|| SessionRow { id: id.to_owned(), ..Default::default() });
            let (was_due, was_held_by) = (row.due(), row.lock());
            let open =
                OpenSession { row, was_stored, was_due, was_held_by, has_lost_messages: false };
            self.sessions.insert(id.to_owned(), open);
        }
        Ok(self.sessions.get_mut(id).expect("it has just been opened"))
    }

    pub(super) fn held_session(&mut self, session: &SessionRef) -> Result<&mut SessionRow> {
        let now = self.cx.now();
        let row = &mut self.session(&session.id)?.row;
        row.require_held(session, now).map(|()| row)
    }

    pub(super) fn accept(&mut self, id: Option<String>, name: String) -> Result<SessionLock> {
        self.row.require_receivable(SubQueue::Main, true)?;
        let (id, now) = (id.map_or_else(|| self.next_free_session(), Ok)?, self.cx.now());
        if let Some(holder) =
            self.session(&id)?.row.holder.as_ref().filter(|it| it.lease.until > now)
        {
            let message = format!("session {id:?} is held by {:?}", holder.name);
            return Err(Error::new(ErrorKind::SessionLocked, message));
        }
        self.expire_session(&id)?;
        let (lock, lease) = (LockId(self.cx.stamp.index), self.new_lease());
        self.session(&id)?.row.holder = Some(Holder { lock, lease, name });
        Ok(SessionLock { session: id, lock, until: lease.until })
    }

    fn next_free_session(&mut self) -> Result<String> {
        let none = || Error::new(ErrorKind::MessageNotFound, "no session is free");
        let (key, (lane, start)) =
            (self.row.key, self.row.free_sessions.starts().next().ok_or_else(none)?);
        let first =
            rows_from(self.cx.table, move || keys::free_sessions(key).and([lane.0]), start).next();
        let (start, id) = first.expect("a lane that is not empty has a row")?;
        self.row.free_sessions.start_at(lane, start);
        Ok(id)
    }

    pub(super) fn renew_session(&mut self, session: &SessionRef) -> Result<SessionLock> {
        let lease = self.new_lease();
        self.held_session(session)?.holder.iter_mut().for_each(|holder| holder.lease = lease);
        Ok(SessionLock { session: session.id.clone(), lock: session.lock, until: lease.until })
    }

    pub(super) fn close_session(&mut self, session: &SessionRef) -> Result<()> {
        match self.held_session(session) {
            Ok(_) => self.free_session(&session.id, false),
            Err(lost) if lost.kind() == ErrorKind::SessionLockLost => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    /// The caller has given the new state's body its holder. May be refused after it has written.
    pub(crate) fn set_state(
        &mut self,
        session: &SessionRef,
        state: Option<SessionState>,
        bytes_elsewhere: u64,
    ) -> Result<()> {
        self.held_session(session)?;
        let (old_len, len) = (self.clear_state(&session.id)?, state.map_or(0, |state| state.len));
        self.session(&session.id)?.row.state = state;
        let topic = QueueKey { entity: self.row.topic, ..self.row.key };
        match len > old_len {
            true if topic == self.row.key => {
                self.row.require_quota(u64::from(len) + bytes_elsewhere)?
            }
            true => QueueRow::load(self.cx.table, topic)?
                .require_quota(u64::from(len) + bytes_elsewhere)?,
            false => {}
        }
        self.intake(|intake| intake.bytes += u64::from(len)).map(drop)
    }

    /// Returns the size that it had.
    pub(super) fn clear_state(&mut self, id: &str) -> Result<u32> {
        let Some(SessionState { body: Some(body), len, .. }) = self.session(id)?.row.state.take()
        else {
            return Ok(0);
        };
        self.hold(body, 1, -1).map(|()| len)
    }

    /// Ends whatever of the session's lock and delay has had its time.
    fn expire_session(&mut self, id: &str) -> Result<()> {
        let now = self.cx.now();
        let row = &mut self.session(id)?.row;
        row.delayed_until.take_if(|until| *until <= now);
        match row.holder.as_ref().map(|holder| holder.lease) {
            Some(lease) if lease.until <= now => self.free_session(id, self.is_to_blame(lease)),
            _ => Ok(()),
        }
    }

    pub(super) fn free_session(&mut self, id: &str, has_failed: bool) -> Result<()> {
        let row = &mut self.session(id)?.row;
        row.holder = None;
        let (lanes, track) = (row.lanes.clone(), self.row.track(SubQueue::Main, Some(id)));
        let locked = track.runs_with(self.cx.table, &lanes, MessageState::Locked);
        for run in locked.collect::<Result<Vec<_>>>()? {
            self.remove(&run)?;
            self.unlock(run, has_failed)?;
        }
        Ok(())
    }

    pub(super) fn save_sessions(&mut self) -> Result<()> {
        let queue = self.row.key;
        for (id, open) in std::mem::take(&mut self.sessions) {
            let OpenSession { mut row, was_stored, was_due, was_held_by, has_lost_messages } = open;
            row.delayed_until.take_if(|_| row.lanes.count(MessageState::Active) == 0);
            self.relist(&mut row, has_lost_messages)?;
            if row.due() != was_due {
                let timer = Timer::Session(queue, id.clone());
                was_due.into_iter().for_each(|due| timer.cancel(self.cx.table, due));
                if let Some(due) = row.due() {
                    timer.set_new(self.cx.table, due);
                }
            }
            self.cx
                .effects
                .extend(was_held_by.map(|lock| Effect::SessionChanged(queue.entity, lock)));

            let is_kept = row.lanes.total() > 0 || row.holder.is_some() || row.state.is_some();
            self.row.session_count =
                self.row.session_count + u64::from(is_kept) - u64::from(was_stored);
            match (was_stored, is_kept) {
                (false, true) => keys::session(queue, &id).insert(self.cx.table, &row),
                (true, true) => keys::session(queue, &id).put(self.cx.table, &row),
                (true, false) => keys::session(queue, &id).delete(self.cx.table),
                (false, false) => {}
            }
        }
        Ok(())
    }

    /// Keeps a session among the free ones exactly while it is, by its first message.
    fn relist(&mut self, row: &mut SessionRow, may_have_another_head: bool) -> Result<()> {
        let queue = self.row.key;
        let key = |lane: Lane, head: u64| {
            keys::free_sessions(queue).and([lane.0]).and(head.to_be_bytes())
        };
        let is_free = row.due().is_none() && row.lanes.count(MessageState::Active) > 0;
        if let Some((lane, head)) = row.listed_as.take_if(|_| !is_free || may_have_another_head) {
            self.row.free_sessions.subtract(lane, 1);
            key(lane, head).delete(self.cx.table);
        }
        if is_free && row.listed_as.is_none() {
            let track = self.row.track(SubQueue::Main, Some(&row.id));
            let first = track.runs_with(self.cx.table, &row.lanes, MessageState::Active).next();
            let first = first.expect("a lane that is not empty has a row")?;
            row.lanes.start_at(track.lane_of(&first), first.last());
            let (lane, head) =
                *row.listed_as.insert((Lane::active(first.traits.priority), first.last()));
            self.row.free_sessions.add(lane, head, 1);
            key(lane, head).insert(self.cx.table, &(head, row.id.clone()));
            self.has_news = true;
        }
        Ok(())
    }
}

pub(crate) fn on_session_due(cx: &mut Context<'_>, key: QueueKey, id: &str) -> Result<()> {
    Queue::tend(cx, key, |queue| queue.expire_session(id)).map(drop)
}
