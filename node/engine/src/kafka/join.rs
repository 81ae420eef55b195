//! Gathers members into a generation.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use tercet_model::limits::MAX_MEMBERS;
use tercet_model::{Result, Timestamp};

use super::change::{Change, Refusal, require_at_most};
use super::{Applicant, MAX_GROUP_BYTES, MAX_HUBS, Member, Objection, Papers, Phase, rows, scope};
use crate::{encode, keys};

impl Change<'_> {
    pub(super) fn join(&mut self, applicant: Applicant) -> Result<(), Refusal> {
        let name = &self.group.name.clone();
        let mut others = rows::members(self.table, name)?;
        let earlier = self.earlier_self(&applicant, &others)?.map(|at| others.remove(at));
        let (is_new, protocol_type) = (applicant.is_new, applicant.protocol_type.clone());
        let (member, mut papers) = applicant.into_rows(self.now);
        let is_same_type = self.group.protocol_type == protocol_type;
        if !(is_same_type || others.is_empty()) || common_protocols(&member, &others).is_empty() {
            return Err(Objection::NoCommonProtocol.into());
        }
        let size = others.iter().chain([&member]).map(|it| it.size).sum();
        let scope: BTreeSet<_> =
            scope(self.table, name)?.into_iter().chain(papers.scope()).collect();
        require_at_most(others.len() + 1, MAX_MEMBERS, "members in a group")?;
        require_at_most(size, MAX_GROUP_BYTES, "bytes of members' metadata in a group")?;
        require_at_most(scope.len(), MAX_HUBS, "hubs in one Kafka group")?;

        let mut keeps_generation = false;
        if let Some(earlier) = earlier {
            let old = rows::papers(self.table, name, earlier.id)?;
            let leads = self.group.leader == Some(earlier.id);
            keeps_generation = is_same_type
                && match self.group.phase {
                    // A static member has started again.
                    Phase::Stable if is_new => {
                        old.hubs == papers.hubs && earlier.protocols == member.protocols
                    }
                    // It has missed its answer. A leader joins in order to assign anew.
                    Phase::Stable => !leads && old.protocols == papers.protocols,
                    Phase::Syncing(_) => !is_new && old.protocols == papers.protocols,
                    Phase::Joining(_) | Phase::Empty(_) => false,
                };
            papers.allotment = old.allotment;
            self.remove(earlier.id);
            self.group.leader = if leads { Some(member.id) } else { self.group.leader };
        }
        self.group.protocol_type = protocol_type;
        keys::kafka_scope(name).put(self.table, &scope);
        keys::kafka_papers(name, member.id).put(self.table, &papers);
        if keeps_generation {
            self.put(&member);
            self.watch(&[member]);
            return Ok(());
        }
        let (mut members, place) = ([&others[..], &[member]].concat(), others.len());
        self.gather(&mut members);
        members[place].is_waiting = true;
        self.put(&members[place]);
        Ok(self.rebalance(members)?)
    }

    /// Which of the `members` the applicant is, or replaces.
    fn earlier_self(
        &self,
        applicant: &Applicant,
        members: &[Member],
    ) -> Result<Option<usize>, Objection> {
        let Applicant { id, is_new, instance, session_timeout, .. } = applicant;
        let by_id = members.iter().position(|member| member.id == *id);
        let by_name = members.iter().position(|it| instance.is_some() && it.instance == *instance);
        match (by_id, by_name) {
            (None, _) if *is_new => Ok(by_name),
            (_, Some(_)) if by_id != by_name => Err(Objection::Fenced),
            // It may believe that it still has its partitions.
            (None, _) if id.issued + *session_timeout <= self.now => Err(Objection::UnknownMember),
            _ => Ok(by_id),
        }
    }

    /// Makes the `members` join again, unless they are doing so.
    fn gather(&mut self, members: &mut [Member]) {
        if !matches!(self.group.phase, Phase::Joining(_)) {
            self.enter(Phase::Joining(self.deadline(members)), members);
        }
    }

    /// Follows a change that has left these `members`: begins the next generation once all have joined.
    pub(super) fn rebalance(&mut self, mut members: Vec<Member>) -> Result<()> {
        self.gather(&mut members);
        if !members.iter().all(|member| member.is_waiting) {
            self.watch(&members);
            return Ok(());
        }
        let (name, mut scope) = (&self.group.name.clone(), BTreeSet::new());
        self.group.generation = self.group.generation.checked_add(1).unwrap_or(1);
        let stays = self.group.leader.filter(|&leader| members.iter().any(|it| it.id == leader));
        self.group.leader = stays.or(members.first().map(|member| member.id));
        self.group.protocol = elect_protocol(&members).unwrap_or_default().to_owned();
        for member in &members {
            scope.extend(rows::papers(self.table, name, member.id)?.scope());
        }
        if members.is_empty() {
            keys::kafka_scope(name).delete(self.table);
            self.enter(Phase::Empty(self.now), &mut []);
        } else {
            keys::kafka_scope(name).put(self.table, &scope);
            self.enter(Phase::Syncing(self.deadline(&members)), &mut members);
        }
        Ok(())
    }

    fn deadline(&self, members: &[Member]) -> Timestamp {
        self.now + members.iter().map(|member| member.rebalance_timeout).max().unwrap_or_default()
    }
}

impl Applicant {
    fn into_rows(self, now: Timestamp) -> (Member, Papers) {
        let size = encode(&self).len();
        let Self { id, instance, client_id, host, session_timeout, rebalance_timeout, .. } = self;
        let member = Member {
            id,
            instance,
            client_id,
            host,
            session_timeout,
            rebalance_timeout,
            heard: now,
            is_waiting: false,
            protocols: self.protocols.iter().map(|(name, _)| name.clone()).collect(),
            size,
        };
        (member, Papers { protocols: self.protocols, hubs: self.hubs, ..Papers::default() })
    }
}

/// In the order of the `member`'s liking.
fn common_protocols<'a>(member: &'a Member, others: &[Member]) -> Vec<&'a String> {
    let is_common = |name: &&String| others.iter().all(|other| other.protocols.contains(name));
    member.protocols.iter().filter(is_common).collect()
}

/// Of those that all have, the one that most like best.
fn elect_protocol(members: &[Member]) -> Option<&str> {
    let common = common_protocols(members.first()?, members);
    let favourites =
        members.iter().map(|it| it.protocols.iter().find(|name| common.contains(name)));
    let favourites: Vec<_> = favourites.flatten().collect();
    let votes = |name: &&String| Reverse(favourites.iter().filter(|it| *it == name).count());
    common.into_iter().min_by_key(votes).map(String::as_str)
}
