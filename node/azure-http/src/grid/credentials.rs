//! Keys and tokens, wherever Event Grid's clients put them.

use axum::http::header::AUTHORIZATION;
use percent_encoding::percent_decode_str;
use tercet_broker::GridCredential;
use tercet_model::{AccessKey, EntityName, Result, Signature};

use super::address::scope_of;
use crate::request::Request;
use crate::time::{parse_iso, timestamp};

const KEY: &str = "aeg-sas-key";
const TOKEN: &str = "aeg-sas-token";
/// As .NET and JavaScript write times. Those without an offset are in UTC.
const US_TIMES: [&str; 2] = ["%m/%d/%Y %I:%M:%S %p %:z", "%m/%d/%Y %H:%M:%S %:z"];

pub(super) fn are_only_grids(request: &Request) -> bool {
    let has = |name: &str| request.headers.contains_key(name);
    !has(AUTHORIZATION.as_str()) && (has(KEY) || has(TOKEN) || request.parameter(KEY).is_some())
}

pub(super) async fn sign_in(request: &Request, topic: &EntityName) -> Result<()> {
    let (requester, authorization) = (&request.requester, request.header(AUTHORIZATION.as_str())?);
    let after = |scheme| authorization?.strip_prefix(scheme);
    let key = request.header(KEY)?.or(after("SharedAccessKey ")).or(request.parameter(KEY));
    let token =
        request.header(TOKEN)?.or(after(Signature::SCHEME).filter(|it| it.starts_with("r=")));
    let shown = match (key, token, authorization) {
        (Some(key), ..) => GridCredential::Key(AccessKey::new("", key).secret().clone()),
        (_, Some(token), _) => {
            read_token(token).map_err(|flaw| requester.refuse_anonymous(&flaw))?
        }
        (.., Some(token)) => return requester.present(token).await,
        _ => {
            return Err(
                requester.refuse_anonymous("send aeg-sas-key, aeg-sas-token or Authorization")
            );
        }
    };
    requester.present_for_grid(topic, &shown).await
}

/// SDKs escape differently, so the signature covers the rest as it was sent.
fn read_token(token: &str) -> Result<GridCredential, String> {
    let malformed = "the token does not read r=RESOURCE&e=EXPIRY&s=SIGNATURE";
    let (signed, signature) = token.rsplit_once("&s=").ok_or(malformed)?;
    let (resource, expiry) =
        signed.strip_prefix("r=").and_then(|it| it.split_once("&e=")).ok_or(malformed)?;
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let expiry =
        read_time(&decode(&expiry.replace('+', " "))).ok_or("the token has no valid expiry")?;
    Ok(GridCredential::Token {
        path: scope_of(&decode(resource)).map_err(|error| format!("in the token, {error}"))?,
        expiry: timestamp(expiry),
        signed: signed.to_owned(),
        signature: decode(signature),
    })
}

fn read_time(text: &str) -> Option<jiff::Timestamp> {
    // Later releases of .NET put a narrow space before AM.
    let text = text.replace('\u{202f}', " ");
    let in_us_style =
        |text: &str| US_TIMES.iter().find_map(|it| jiff::Timestamp::strptime(it, text).ok());
    parse_iso(&text)
        .or_else(|| in_us_style(&text))
        .or_else(|| in_us_style(&format!("{text} +00:00")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_is_read_as_each_sdk_writes_it() {
        for text in [
            "2027-01-02 15:04:05+00:00",
            "2027-01-02 15:04:05",
            "2027-01-02T16:04:05+01:00",
            "1/2/2027 3:04:05 PM",
            "1/2/2027 3:04:05\u{202f}PM +00:00",
            "01/02/2027 16:04:05 +01:00",
        ] {
            assert_eq!(read_time(text), "2027-01-02T15:04:05Z".parse().ok(), "{text}");
        }
    }
}
