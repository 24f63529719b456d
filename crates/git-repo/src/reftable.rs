//! The ref blocks of a reftable file, as git's `reftable` document describes them.

use crate::object::{SHA1_SIZE, SHA256_SIZE};
use crate::{ObjectId, RefTarget};

/// Git stores no longer name, and the limit keeps a hostile table from growing when it is read.
const MAX_NAME_SIZE: usize = 4096;

/// The size of the file's header in each version. Version 2 adds the name of the hash.
const V1_HEADER_SIZE: usize = 24;
const V2_HEADER_SIZE: usize = 28;

/// The types of a record's value.
const DELETION: usize = 0;
const ONE_ID: usize = 1;
/// A tag's id, and then that of the object which it names.
const TWO_IDS: usize = 2;
const SYMBOLIC: usize = 3;

/// Each ref in a table. One with no target has been deleted.
pub fn parse_reftable(file: &[u8]) -> Option<Vec<(String, Option<RefTarget>)>> {
    let (header_size, id_size) = match file.strip_prefix(b"REFT")?.first()? {
        1 => (V1_HEADER_SIZE, SHA1_SIZE),
        2 if file.get(V1_HEADER_SIZE..V2_HEADER_SIZE)? == b"s256" => (V2_HEADER_SIZE, SHA256_SIZE),
        2 => (V2_HEADER_SIZE, SHA1_SIZE),
        _ => return None,
    };
    let mut refs = Vec::new();
    // The first block counts the file's header as part of its own length.
    let mut block_start = 0;
    let mut block_header = header_size;
    // A block's header is its type, which is `r` for refs, and three bytes for its length.
    while file.get(block_header) == Some(&b'r') {
        let block_end = block_start + big_endian(file.get(block_header + 1..block_header + 4)?);
        let block = file.get(block_header + 4..block_end)?;
        // A block ends with three bytes for each restart point, and two for their number.
        let (block, restarts) = block.split_last_chunk::<2>()?;
        let mut records = block.get(..block.len().checked_sub(3 * big_endian(restarts))?)?;
        let mut name = Vec::new();
        while !records.is_empty() {
            let target = take_record(&mut records, &mut name, id_size)?;
            refs.push((String::from_utf8_lossy(&name).into_owned(), target));
        }
        let padding = file.get(block_end..)?.iter().take_while(|&&byte| byte == 0).count();
        block_start = block_end + padding;
        block_header = block_start;
    }
    Some(refs)
}

/// Takes one record. Its name starts with a part of the one before, so `name` is changed in place.
fn take_record(
    records: &mut &[u8],
    name: &mut Vec<u8>,
    id_size: usize,
) -> Option<Option<RefTarget>> {
    let shared_length = take_varint(records)?;
    let length_and_type = take_varint(records)?;
    name.truncate(shared_length);
    name.extend(records.split_off(..length_and_type >> 3)?);
    if name.len() > MAX_NAME_SIZE {
        return None;
    }
    let _update_index = take_varint(records)?;
    let target = match length_and_type & 7 {
        DELETION => None,
        ONE_ID => Some(RefTarget::Object(ObjectId::from_bytes(records.split_off(..id_size)?))),
        TWO_IDS => {
            let both = records.split_off(..2 * id_size)?;
            Some(RefTarget::Object(ObjectId::from_bytes(both.get(..id_size)?)))
        }
        SYMBOLIC => {
            let length = take_varint(records)?;
            let other = records.split_off(..length)?;
            Some(RefTarget::Symbolic(String::from_utf8_lossy(other).into_owned()))
        }
        _ => return None,
    };
    Some(target)
}

/// Takes one of git's variable-length integers, which the index uses too.
pub(crate) fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut byte = *bytes.split_off_first()?;
    let mut value = usize::from(byte & 0x7f);
    while byte & 0x80 != 0 {
        byte = *bytes.split_off_first()?;
        value = value.checked_add(1)?.checked_mul(0x80)? | usize::from(byte & 0x7f);
    }
    Some(value)
}

fn big_endian(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |value, &byte| value << 8 | usize::from(byte))
}
