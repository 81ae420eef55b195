//! What a node does with a request before the broker has a part in it.

use bytes::Bytes;

use crate::wire::Request;
use crate::{requests, unsupported};

/// Panics if a frame is answered under another's number.
pub fn take_request(frame: &[u8]) {
    let Ok(mut request) = Request::read(Bytes::copy_from_slice(frame)) else { return };
    if requests::is_supported(&request) {
        _ = requests::decode(&mut request);
    } else if let Ok(answer) = unsupported::refuse(request) {
        assert_eq!(answer.concat()[..4], frame[4..8]);
    }
}
