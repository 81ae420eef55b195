//! What every file of a backup has around its body. It stays the same in all formats.
//!
//! ```text
//! tercet backup FORMAT NAME\n
//! BODY\n
//! CHECKSUM ID
//! ```
//!
//! The checksum is a CRC-64/NVME of the first line and the body. It and the id have 16 hex digits.

use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};

const FORMAT: u32 = 1;
const MAGIC: &str = "tercet backup ";
const TRAILER_BYTES: usize = 2 + 2 * size_of::<BackupId>();

/// Random. Tells a backup's files from those of any other.
pub(crate) type BackupId = [u8; 16];

pub(crate) fn new_id() -> BackupId {
    format!("{:016x}", rand::random::<u64>()).into_bytes().try_into().expect("it has 16 digits")
}

/// The pieces of the file `name`.
pub(crate) fn seal(id: BackupId, name: &str, body: Vec<Bytes>) -> Vec<Bytes> {
    let mut pieces = vec![Bytes::from(format!("{MAGIC}{FORMAT} {name}\n"))];
    pieces.extend(body);
    pieces.push([checksum_of(&pieces).as_bytes(), &id].concat().into());
    pieces
}

/// The id and the body of the file `name`. A flaw reads on from the file's name.
pub(crate) fn open(name: &str, mut file: Bytes) -> Result<(BackupId, Bytes), String> {
    let damaged = || "is damaged or cut short".to_owned();
    let trailer = file.split_off(file.len().checked_sub(TRAILER_BYTES).ok_or_else(damaged)?);
    let (checksum, id) = trailer.split_last_chunk().ok_or_else(damaged)?;
    if checksum != checksum_of(std::slice::from_ref(&file)).as_bytes() {
        return Err(damaged());
    }
    let first_line =
        file.split_to(file.iter().position(|&it| it == b'\n').ok_or_else(damaged)? + 1);
    let words = str::from_utf8(&first_line).ok().and_then(|line| line.strip_prefix(MAGIC));
    let (format, own_name) =
        words.and_then(|it| it.trim_end().split_once(' ')).ok_or_else(damaged)?;
    match format.parse().map_err(|_| damaged())? {
        FORMAT if own_name == name => Ok((*id, file)),
        FORMAT => Err(format!("was written as {own_name:?}")),
        other => {
            Err(format!("has format {other}, but this Tercet reads {FORMAT}; use a later one"))
        }
    }
}

/// With what parts it from the body and the id.
fn checksum_of(pieces: &[Bytes]) -> String {
    let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
    pieces.iter().for_each(|piece| digest.update(piece));
    format!("\n{:016x} ", digest.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_format_is_named() {
        let mut pieces = vec![Bytes::from("tercet backup 2 manifest\n")];
        pieces.push([checksum_of(&pieces).as_bytes(), &new_id()].concat().into());
        assert!(open("manifest", pieces.concat().into()).unwrap_err().starts_with("has format 2"));
    }
}
