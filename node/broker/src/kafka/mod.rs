//! What Kafka's protocol needs beyond the others: who leads which partition, reads that answer once,
//! and groups whose members deal out the partitions themselves.

mod administration;
mod coordinator;
mod expiry;
mod fetch;
mod layout;
mod offsets;
mod positions;
mod progress;

pub use tercet_engine::groups::Commit;
pub use tercet_engine::hubs::KAFKA_SEQUENCES;
pub use tercet_engine::kafka::{
    Allotment, Applicant, Description, Generation, Group, MemberId, Objection, Phase, Standing,
};

pub use self::coordinator::{GroupId, Refusal};
pub use self::fetch::{Fetch, Fetched, Wanted};
pub use self::layout::{Layout, Replicas};
