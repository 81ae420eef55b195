//! Everything that a caller can ask for, and the right that it takes.

use tercet_model::Rights;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Operation {
    /// Reading the settings that a client needs in order to use an entity.
    Describe,
    /// Reading the counts, rules, sessions or groups of one entity.
    Inspect,
    /// Reading lists, the status and metrics.
    Monitor,

    Produce,
    Consume,
    Checkpoint,
    /// Joining a group, staying in it and leaving it.
    Membership,

    Send,
    CancelScheduled,
    Receive,
    ReceiveDeferred,
    Peek,
    Settle,
    AcceptSession,
    HoldSession,
    /// Each step takes its own right.
    Transact,

    ReadBlob,
    ListBlobs,
    /// Any change to a blob or a container, but for deleting a container.
    WriteBlob,
    DeleteContainer,

    CreateHub,
    UpdateHub,
    DeleteHub,
    CreateGroup,
    DeleteGroup,
    ResetGroup,
    CreateEntity,
    UpdateEntity,
    DeleteEntity,
    CreateRule,
    DeleteRule,
    Purge,
    Redrive,
    CreatePolicy,
    UpdatePolicy,
    DeletePolicy,
    ReadKeys,
    RevokePublisher,
    RestorePublisher,
    UpdateCluster,
    AddNode,
    DrainNode,
    RemoveNode,
    BackUp,
}

impl Operation {
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }

    /// Any one of these is enough.
    pub(crate) fn needs(self) -> Rights {
        use Operation::*;
        match self {
            Describe => Rights::SEND.with(Rights::LISTEN).with(Rights::MONITOR),
            Inspect => Rights::LISTEN.with(Rights::MONITOR),
            Monitor => Rights::MONITOR,
            Transact => Rights::SEND.with(Rights::LISTEN),
            // Whoever may keep checkpoints.
            ReadBlob | ListBlobs | WriteBlob => Rights::LISTEN,
            DeleteContainer => Rights::MANAGE,
            Produce | Send | CancelScheduled => Rights::SEND,
            Consume | Checkpoint | Membership | Receive | ReceiveDeferred | Peek | Settle
            | AcceptSession | HoldSession | CreateRule | DeleteRule => Rights::LISTEN,
            CreateHub | UpdateHub | DeleteHub | CreateGroup | DeleteGroup | ResetGroup
            | CreateEntity | UpdateEntity | DeleteEntity | Purge | Redrive | CreatePolicy
            | UpdatePolicy | DeletePolicy | ReadKeys | RevokePublisher | RestorePublisher
            | UpdateCluster | AddNode | DrainNode | RemoveNode | BackUp => Rights::MANAGE,
        }
    }

    pub(crate) fn is_audited(self) -> bool {
        self.needs() == Rights::MANAGE || self.changes_rules()
    }

    pub(super) fn changes_rules(self) -> bool {
        matches!(self, Self::CreateRule | Self::DeleteRule)
    }
}
