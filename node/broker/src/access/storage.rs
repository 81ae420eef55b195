//! Azure Storage's signatures. An account is a policy of the cluster, and has that policy's keys.

use std::ops::Range;

use tercet_model::{AccessKey, ROOT_ACCOUNT, ROOT_KEY_NAME, Result, Secret, Timestamp};

use super::grant::{Basis, Grant, unauthenticated};
use crate::Requester;

/// Published by Microsoft, and built into every SDK as `UseDevelopmentStorage=true`.
const EMULATOR_ACCOUNT: &str = "devstoreaccount1";
const EMULATOR_KEY: &str =
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

/// What a request claims. It holds for that request alone, so it needs a requester of its own.
pub struct StorageSignature {
    pub account: String,
    /// What it may be the signature of, since SDKs differ.
    pub texts: Vec<String>,
    pub signature: String,
    pub validity: Range<Timestamp>,
}

impl Requester {
    /// Adds what the account's key allows.
    pub async fn present_for_storage(&self, claim: &StorageSignature) -> Result<()> {
        let StorageSignature { account, texts, signature, validity } = claim;
        let fits =
            |key: &Secret| texts.iter().any(|text| key.has_signed_for_storage(text, signature));
        let is_emulator = self.broker.options.public_key.is_some() && account == EMULATOR_ACCOUNT;
        let basis = if self.broker.cluster.now() < validity.start {
            Err(unauthenticated("the signature is not valid yet; check the client's clock"))
        } else if is_emulator && fits(AccessKey::new(EMULATOR_ACCOUNT, EMULATOR_KEY).secret()) {
            Ok(Basis::RootKey)
        } else {
            let name = if account == ROOT_ACCOUNT { ROOT_KEY_NAME } else { account };
            self.broker.basis(name, "", fits).await
        };
        self.adopt(
            basis.map(|basis| {
                vec![Grant { path: String::new(), expiry: Some(validity.end), basis }]
            }),
        )
    }
}
