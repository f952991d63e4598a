//! Arrow's reader allocates whatever a stream states, and a failed allocation ends the process.

use arrow::ipc::{RecordBatch, root_as_message};
use bytes::Buf;

const CONTINUATION: i32 = -1;
/// The least block of zstd has 4 bytes, and stands for at most 128 KiB.
const GREATEST_RATIO: u64 = 32 << 10;

/// Whether an Arrow stream is long enough for every size that it states.
pub(super) fn are_possible(mut stream: &[u8]) -> bool {
    loop {
        match next_message(&mut stream) {
            Some(Part::Message) => {}
            Some(Part::End) => return true,
            None => return false,
        }
    }
}

enum Part {
    Message,
    End,
}

fn next_message(stream: &mut &[u8]) -> Option<Part> {
    let length = match stream.try_get_i32_le().ok()? {
        CONTINUATION => stream.try_get_i32_le().ok()?,
        length => length,
    };
    if length == 0 {
        return Some(Part::End);
    }
    let message = root_as_message(stream.split_off(..usize::try_from(length).ok()?)?).ok()?;
    let body = stream.split_off(..usize::try_from(message.bodyLength()).ok()?)?;
    if let Some(batch) = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data()) {
        let fits = unpacked_bytes(batch, body)? <= (body.len() as u64).saturating_mul(GREATEST_RATIO);
        // An array of NULLs has no buffer to bear out its length.
        let has_sane_lengths = batch.nodes()?.iter().all(|node| u32::try_from(node.length()).is_ok());
        return (fits && has_sane_lengths).then_some(Part::Message);
    }
    Some(Part::Message)
}

fn unpacked_bytes(batch: RecordBatch<'_>, body: &[u8]) -> Option<u64> {
    batch.buffers()?.iter().try_fold(0u64, |total, buffer| {
        let offset = usize::try_from(buffer.offset()).ok()?;
        let length = usize::try_from(buffer.length()).ok()?;
        let mut bytes = body.get(offset..)?.get(..length)?;
        // A compressed buffer starts with its unpacked length, or with -1 if it is stored as it is.
        let stated = batch.compression().and_then(|_| u64::try_from(bytes.try_get_i64_le().ok()?).ok());
        total.checked_add(stated.unwrap_or(length as u64))
    })
}
