//! Makes the views that byte strings are held as.

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::{ArrayRef, BinaryViewArray};
use arrow_buffer::{Buffer, NullBuffer};
use bellows_memory::meter;

/// The most bytes that a view holds itself.
pub const MAX_INLINE: usize = 12;

/// The view of the `length` bytes at `offset` in `data`, which is the buffer numbered `buffer`.
#[inline]
pub fn view(data: &[u8], buffer: usize, offset: usize, length: usize) -> u128 {
    let rest = &data[offset..];
    let start = rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    let start = u128::from_le_bytes(start);
    let content = if length <= MAX_INLINE {
        start & ((1 << (8 * length)) - 1)
    } else {
        u128::from(start as u32) | (buffer as u128) << 32 | (offset as u128) << 64
    };
    content << 32 | length as u128
}

/// Copies of long strings, in chunks that never move.
#[derive(Default)]
pub struct Strings {
    chunks: Vec<Vec<u8>>,
    bytes: usize,
}

impl Strings {
    const CHUNK_BYTES: std::ops::RangeInclusive<usize> = 4 << 10..=8 << 20;

    /// Keeps a string that is too long to be inline, and gives its view.
    pub fn add(&mut self, string: &[u8]) -> u128 {
        if self.chunks.last().is_none_or(|last| last.capacity() - last.len() < string.len()) {
            let size = self.bytes.clamp(*Self::CHUNK_BYTES.start(), *Self::CHUNK_BYTES.end());
            self.chunks.push(Vec::with_capacity(size.max(string.len())));
            self.bytes += size.max(string.len());
        }
        let index = self.chunks.len() - 1;
        let offset = self.chunks[index].len();
        self.chunks[index].extend_from_slice(string);
        view(string, index, 0, string.len()) | (offset as u128) << 96
    }

    /// The string of a view that [`Self::add`] gave.
    #[inline]
    pub fn get(&self, view: u128) -> &[u8] {
        &self.chunks[(view >> 64) as u32 as usize][(view >> 96) as usize..][..view as u32 as usize]
    }

    pub fn allocated_bytes(&self) -> usize {
        self.bytes
    }

    pub fn into_buffers(self) -> Arc<[Buffer]> {
        self.chunks.into_iter().map(Buffer::from_vec).collect()
    }

    /// An array of views. Panics if one lies outside the buffers.
    pub fn array(views: Vec<u128>, buffers: Arc<[Buffer]>, nulls: Option<NullBuffer>) -> ArrayRef {
        // Arrow's own check also reads each string's first bytes, which is a cache miss a row.
        let is_inside = |&view: &u128| {
            let (length, buffer) = (view as u32 as usize, (view >> 64) as u32 as usize);
            length <= MAX_INLINE || (view >> 96) as usize + length <= buffers[buffer].len()
        };
        assert!(views.iter().all(is_inside), "a string lies outside its buffer");
        // SAFETY: every view has just been found to lie inside its buffer.
        #[allow(unsafe_code)]
        Arc::new(unsafe { BinaryViewArray::new_unchecked(views.into(), buffers, nulls) })
    }
}

/// Makes a string array by having `write` append each row that is not null.
pub fn build(
    rows: usize,
    nulls: Option<NullBuffer>,
    mut write: impl FnMut(usize, &mut Vec<u8>),
) -> ArrayRef {
    // A view's offset has 32 bits.
    const MAX_BUFFER: usize = 1 << 30;
    let (mut full, mut data) = (Vec::new(), Vec::new());
    let views = (0..rows).map(|row| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return 0;
        }
        if data.len() > MAX_BUFFER {
            full.push(Buffer::from_vec(std::mem::take(&mut data)));
        }
        let (start, capacity) = (data.len(), data.capacity());
        write(row, &mut data);
        if data.capacity() != capacity {
            meter::check(0);
        }
        let view = make_view(&data[start..], full.len() as u32, start as u32);
        if data.len() - start <= MAX_INLINE {
            data.truncate(start);
        }
        view
    });
    let views: Vec<u128> = views.collect();
    if !data.is_empty() {
        full.push(Buffer::from_vec(data));
    }
    Strings::array(views, full.into(), nulls)
}
