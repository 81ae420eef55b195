//! An object store's errors, cut down to their cause.
//!
//! As they come they hold URLs, which may be signed, and timings and request ids, which differ at
//! every attempt. The type that has the status and the body is private, so those are found in its
//! text; tests against a server on loopback keep this in step with `object_store`.

use std::error::Error;
use std::iter;

use object_store::client::{HttpError, HttpErrorKind};

use crate::Cause;

const MAX_CAUSE_CHARS: usize = 200;

pub(super) fn explain(error: object_store::Error) -> Cause {
    let chain = || iter::successors(Some::<&dyn Error>(&error), |&error| error.source());
    let root = chain().last().unwrap_or(&error).to_string();
    let transport = chain().find_map(|error| error.downcast_ref().map(HttpError::kind));
    let cause = match (transport, answer(&root)) {
        (None, Some(answer)) => format!("the store answered {answer}{}", advice(&answer)),
        (None, None) => root,
        (Some(HttpErrorKind::Timeout), _) => "the store did not answer in time".to_owned(),
        (Some(_), _) if root == "URL scheme is not allowed" => {
            "the store's endpoint is not HTTPS; to allow that, set AWS_ALLOW_HTTP=true or \
             AZURE_ALLOW_HTTP=true, or a capture root's option allow_http"
                .to_owned()
        }
        (Some(HttpErrorKind::InvalidRequest), _) => {
            format!("the store's endpoint or keys are malformed: {root}")
        }
        (Some(_), _) => format!("cannot reach the store: {root}; check its endpoint"),
    };
    cause.chars().take_while(|c| !c.is_control()).take(MAX_CAUSE_CHARS).collect::<String>().into()
}

fn advice(answer: &str) -> &'static str {
    match answer.split(' ').next() {
        Some("401" | "403") => "; check the keys, and what they may do",
        _ if answer.contains("NoSuchBucket") || answer.contains("ContainerNotFound") => {
            "; check its name, or create it"
        }
        _ => "",
    }
}

/// The status of a refusal and the code in its body, such as `404 Not Found (NoSuchBucket)`.
fn answer(message: &str) -> Option<String> {
    let between = |start, end| Some(message.split_once(start)?.1.split_once(end)?.0);
    let status = between("non-2xx status code: ", ":")
        .or_else(|| message.starts_with("Server returned error response").then_some("an error"))?;
    Some(match between("<Code>", "</Code>") {
        Some(code) => format!("{status} ({code})"),
        None => status.to_owned(),
    })
}
