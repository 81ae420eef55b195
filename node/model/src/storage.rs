//! Azure Storage's accounts and keys, and what it keeps about a queue.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use minicbor::{Decode, Encode};
use subtle::ConstantTimeEq;

use crate::sas::hmac;
use crate::{Secret, Timestamp};

/// The storage account whose key is the root key. Every other is named after a policy.
pub const ROOT_ACCOUNT: &str = "tercet";

impl Secret {
    /// Like [`Self::has_signed`] for Azure Storage, whose key is what the text stands for in Base64.
    pub fn has_signed_for_storage(&self, text: &str, signature: &str) -> bool {
        let key = BASE64_STANDARD.decode(self.expose());
        key.is_ok_and(|key| hmac(&key, text).as_bytes().ct_eq(signature.as_bytes()).into())
    }
}

/// What Azure's SDKs take to reach the services, each at its `HOST:PORT`, with the root key.
pub fn storage_connection_string(
    [blob, queue]: [Option<&str>; 2],
    root_key: &str,
    plain_text: bool,
) -> String {
    let scheme = if plain_text { "http" } else { "https" };
    let endpoint = |(service, address): (&str, Option<&str>)| {
        Some(format!(";{service}Endpoint={scheme}://{}/{ROOT_ACCOUNT}", address?))
    };
    let endpoints: String =
        [("Blob", blob), ("Queue", queue)].into_iter().filter_map(endpoint).collect();
    format!(
        "DefaultEndpointsProtocol={scheme};AccountName={ROOT_ACCOUNT};AccountKey={root_key}{endpoints}"
    )
}

/// What only the Storage Queue API sets and shows of a queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct StorageSettings {
    #[n(0)]
    pub metadata: BTreeMap<String, String>,
    #[n(1)]
    pub policies: Vec<StoredPolicy>,
}

/// Terms that a shared access signature can name instead of stating them. It has no key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct StoredPolicy {
    #[n(0)]
    pub id: String,
    #[n(1)]
    pub start: Option<Timestamp>,
    #[n(2)]
    pub expiry: Option<Timestamp>,
    /// Letters, as in a signature.
    #[n(3)]
    pub permissions: Option<String>,
}
