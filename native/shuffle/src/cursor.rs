//! Takes bytes from the unread part of a column block, which may be damaged.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a shuffle or broadcast block is corrupt")]
pub struct CorruptBlock;

/// Removes the first `bytes` bytes from `rest`, and returns them.
pub fn take_bytes<'a>(rest: &mut &'a [u8], bytes: usize) -> Result<&'a [u8], CorruptBlock> {
    rest.split_off(..bytes).ok_or(CorruptBlock)
}
