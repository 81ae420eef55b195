//! Azure Storage's accounts and keys.

use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

use crate::Secret;
use crate::sas::hmac;

/// The storage account whose key is the root key. Every other is named after a policy.
pub const ROOT_ACCOUNT: &str = "tercet";

impl Secret {
    /// Like [`Self::has_signed`] for Azure Storage, whose key is what the text stands for in Base64.
    pub fn has_signed_for_storage(&self, text: &str, signature: &str) -> bool {
        let key = BASE64_STANDARD.decode(self.expose());
        key.is_ok_and(|key| hmac(&key, text).as_bytes().ct_eq(signature.as_bytes()).into())
    }
}

/// What Azure's SDKs take to reach the Blob API at `HOST:PORT` with the root key.
pub fn storage_connection_string(blob_address: &str, root_key: &str, plain_text: bool) -> String {
    let scheme = if plain_text { "http" } else { "https" };
    format!(
        "DefaultEndpointsProtocol={scheme};AccountName={ROOT_ACCOUNT};AccountKey={root_key};\
         BlobEndpoint={scheme}://{blob_address}/{ROOT_ACCOUNT}"
    )
}
