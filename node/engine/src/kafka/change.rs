//! Carries out the coordinator's commands, but for joining.

use std::collections::BTreeMap;

use tercet_model::{Error, ErrorKind, HubName, Result, Timestamp};

use super::{
    Action, Allotment, Command, Group, MAX_GROUPS, MAX_HUBS, Member, MemberId, Objection, Papers,
    Phase, Standing, rows,
};
use crate::context::Context;
use crate::table::TableMut;
use crate::{Effect, Reply, keys};

/// A command being carried out.
pub(super) struct Change<'a> {
    pub table: &'a mut dyn TableMut,
    pub now: Timestamp,
    pub group: Group,
    /// Members that wait should look again.
    pub has_news: bool,
}

pub(super) enum Refusal {
    Error(Error),
    Objection(Objection),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<Objection> for Refusal {
    fn from(objection: Objection) -> Self {
        Self::Objection(objection)
    }
}

pub(crate) fn apply(
    cx: &mut Context<'_>,
    Command { group: name, id, action }: Command,
) -> Result<Reply> {
    let (stored, now) = (keys::kafka_group(&name).get(cx.table)?, cx.now());
    if stored.is_none() && matches!(action, Action::Join(_) | Action::Commit(..)) {
        let count = keys::kafka_group_count().get(cx.table)?.unwrap_or(0);
        require_at_most(count + 1, MAX_GROUPS, "Kafka groups on one shard")?;
    }
    let group = stored.clone().unwrap_or_else(|| Group {
        name,
        id,
        phase: Phase::Empty(now),
        generation: 0,
        protocol_type: String::new(),
        protocol: String::new(),
        leader: None,
        timer: None,
    });
    let mut change = Change { table: cx.table, now, group, has_news: false };
    let outcome = match action {
        Action::Join(applicant) => change.join(*applicant),
        Action::Sync(standing, allotments) => change.sync(&standing, allotments),
        Action::Heartbeat(standing) => change.heartbeat(&standing),
        Action::Leave(member, instance) => change.leave(member, instance.as_deref()),
        Action::Commit(standing, hubs) => change.commit(standing.as_ref(), &hubs),
        Action::Delete if stored.is_none() => return Ok(Reply::Coordinated(Ok(now))),
        Action::Delete if matches!(change.group.phase, Phase::Empty(_)) => {
            return change.delete().map(|()| Reply::Coordinated(Ok(now)));
        }
        Action::Delete => Err(Objection::NotEmpty.into()),
    };
    match outcome {
        Ok(()) => change.save(stored.as_ref(), cx.effects).map(|()| Reply::Coordinated(Ok(now))),
        Err(Refusal::Objection(objection)) => Ok(Reply::Coordinated(Err(objection))),
        Err(Refusal::Error(error)) => Err(error),
    }
}

impl Change<'_> {
    fn heartbeat(&mut self, standing: &Standing) -> Result<(), Refusal> {
        self.hear(standing)?;
        match self.group.phase {
            Phase::Joining(_) => Err(Objection::Rebalancing.into()),
            _ => Ok(()),
        }
    }

    fn sync(
        &mut self,
        standing: &Standing,
        allotments: Vec<(MemberId, Allotment)>,
    ) -> Result<(), Refusal> {
        let (member, name) = (self.hear(standing)?, &self.group.name.clone());
        match self.group.phase {
            Phase::Joining(_) => return Err(Objection::Rebalancing.into()),
            Phase::Syncing(_) if self.group.leader == Some(member.id) => {
                let (mut members, mut allotments) =
                    (rows::members(self.table, name)?, BTreeMap::from_iter(allotments));
                for &Member { id, .. } in &members {
                    let allotment = allotments.remove(&id).unwrap_or_default();
                    let papers = Papers { allotment, ..rows::papers(self.table, name, id)? };
                    keys::kafka_papers(name, id).put(self.table, &papers);
                }
                self.enter(Phase::Stable, &mut members);
            }
            Phase::Syncing(_) => self.put(&Member { is_waiting: true, ..member }),
            Phase::Stable | Phase::Empty(_) => {}
        }
        Ok(())
    }

    fn leave(&mut self, id: Option<MemberId>, instance: Option<&str>) -> Result<(), Refusal> {
        let mut members = rows::members(self.table, &self.group.name)?;
        let is_named = |it: &Member| {
            instance.map_or(Some(it.id) == id, |_| it.instance.as_deref() == instance)
        };
        let leaver =
            members.remove(members.iter().position(is_named).ok_or(Objection::UnknownMember)?);
        if id.is_some_and(|id| id != leaver.id) {
            return Err(Objection::Fenced.into());
        }
        self.remove(leaver.id);
        Ok(self.rebalance(members)?)
    }

    fn commit(&mut self, standing: Option<&Standing>, hubs: &[HubName]) -> Result<(), Refusal> {
        let (name, mut added) = (&self.group.name.clone(), Vec::new());
        for hub in hubs {
            added.extend(keys::kafka_hub(name, hub).get(self.table)?.is_none().then_some(hub));
        }
        if !added.is_empty() {
            let count = rows::hubs(self.table, name)?.len() + added.len();
            require_at_most(count, MAX_HUBS, "hubs in one Kafka group")?;
        }
        match (standing, self.group.phase) {
            (None, Phase::Empty(_)) => self.enter(Phase::Empty(self.now), &mut []),
            (None, _) => return Err(Objection::UnknownMember.into()),
            // Members commit just before they join again, but not between that and their assignment.
            (Some(standing), phase) => {
                self.hear(standing)?;
                if let Phase::Syncing(_) = phase {
                    return Err(Objection::Rebalancing.into());
                }
            }
        }
        added.into_iter().for_each(|hub| keys::kafka_hub(name, hub).put(self.table, hub));
        Ok(())
    }

    /// Keeps a member of the present generation alive.
    fn hear(
        &mut self,
        Standing { member, instance, generation }: &Standing,
    ) -> Result<Member, Refusal> {
        let name = &self.group.name;
        let Some(member) = keys::kafka_member(name, *member).get(self.table)? else {
            let is_replaced = instance.is_some()
                && rows::members(self.table, name)?.iter().any(|it| it.instance == *instance);
            return Err(
                if is_replaced { Objection::Fenced } else { Objection::UnknownMember }.into()
            );
        };
        if *generation != self.group.generation {
            return Err(Objection::WrongGeneration.into());
        }
        let member = Member { heard: self.now, ..member };
        self.put(&member);
        Ok(member)
    }

    pub(super) fn put(&mut self, member: &Member) {
        keys::kafka_member(&self.group.name, member.id).put(self.table, member);
    }

    pub(super) fn remove(&mut self, member: MemberId) {
        keys::kafka_member(&self.group.name, member).delete(self.table);
        keys::kafka_papers(&self.group.name, member).delete(self.table);
        self.has_news = true;
    }

    pub(super) fn save(self, stored: Option<&Group>, effects: &mut Vec<Effect>) -> Result<()> {
        if stored.is_none() {
            let count = keys::kafka_group_count().get(self.table)?.unwrap_or(0);
            keys::kafka_group_count().put(self.table, &(count + 1));
        }
        if stored != Some(&self.group) {
            keys::kafka_group(&self.group.name).put(self.table, &self.group);
        }
        effects.extend(self.has_news.then(|| Effect::kafka_group_changed(&self.group.name)));
        Ok(())
    }
}

pub(super) fn require_at_most<N: Ord + std::fmt::Display>(
    count: N,
    limit: N,
    what: &str,
) -> Result<()> {
    if count > limit {
        return Err(Error::new(
            ErrorKind::LimitReached,
            format!("there may be only {limit} {what}"),
        ));
    }
    Ok(())
}
