//! Builds the Arrow binary views in which byte strings are stored.
//!
//! A view is 128 bits. The low 32 bits are the string's length. A string of up to [`MAX_INLINE`]
//! bytes follows inline. For a longer string, the view holds the first four bytes, a buffer index
//! and an offset into that buffer, in 32 bits each.

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::{ArrayRef, BinaryViewArray};
use arrow_buffer::{Buffer, NullBuffer};
use bellows_memory::meter;

/// The length of the longest string that is stored inside its view.
pub const MAX_INLINE: usize = 12;

/// An array starts a new buffer past this size, because a view's offset has only 32 bits.
const MAX_BUFFER: usize = 1 << 30;

/// Builds the view of the `length` bytes at `offset` in `data`. `buffer` is the index that `data`
/// has among the array's data buffers.
#[inline]
pub fn view(data: &[u8], buffer: usize, offset: usize, length: usize) -> u128 {
    let rest = &data[offset..];
    let head = rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    let head = u128::from_le_bytes(head);
    let content = if length <= MAX_INLINE {
        head & ((1 << (8 * length)) - 1)
    } else {
        u128::from(head as u32) | (buffer as u128) << 32 | (offset as u128) << 64
    };
    content << 32 | length as u128
}

/// An arena for strings that are too long to be inline. Its chunks are never reallocated.
#[derive(Default)]
pub struct StringArena {
    chunks: Vec<Vec<u8>>,
    /// The total capacity of the chunks.
    bytes: usize,
}

impl StringArena {
    /// A new chunk doubles the arena's size, within these limits.
    const CHUNK_BYTES: std::ops::RangeInclusive<usize> = 4 << 10..=8 << 20;

    /// Copies a string that is too long to be inline into the arena, and returns its view.
    pub fn add(&mut self, string: &[u8]) -> u128 {
        if self.chunks.last().is_none_or(|last| last.capacity() - last.len() < string.len()) {
            let size = self.bytes.clamp(*Self::CHUNK_BYTES.start(), *Self::CHUNK_BYTES.end());
            self.chunks.push(Vec::with_capacity(size.max(string.len())));
            self.bytes += size.max(string.len());
        }
        let index = self.chunks.len() - 1;
        let offset = self.chunks[index].len();
        self.chunks[index].extend_from_slice(string);
        // Take the prefix from `string` itself, and then set the view's offset into the chunk.
        view(string, index, 0, string.len()) | (offset as u128) << 96
    }

    /// Returns the string for a view that [`Self::add`] returned.
    #[inline]
    pub fn get(&self, view: u128) -> &[u8] {
        let (chunk, offset) = ((view >> 64) as u32 as usize, (view >> 96) as usize);
        let length = view as u32 as usize;
        &self.chunks[chunk][offset..][..length]
    }

    pub fn allocated_bytes(&self) -> usize {
        self.bytes
    }

    pub fn into_buffers(self) -> Arc<[Buffer]> {
        self.chunks.into_iter().map(Buffer::from_vec).collect()
    }

    /// Builds an array from views. Panics if a view points outside `buffers`.
    pub fn array(views: Vec<u128>, buffers: Arc<[Buffer]>, nulls: Option<NullBuffer>) -> ArrayRef {
        // Arrow's own validation also reads the first bytes of each string, which costs a cache
        // miss per row.
        let is_inside = |&view: &u128| {
            let (length, buffer) = (view as u32 as usize, (view >> 64) as u32 as usize);
            length <= MAX_INLINE || (view >> 96) as usize + length <= buffers[buffer].len()
        };
        assert!(views.iter().all(is_inside), "a string lies outside its buffer");
        // SAFETY: the assertion above checked that every view lies inside its buffer.
        #[allow(unsafe_code)]
        Arc::new(unsafe { BinaryViewArray::new_unchecked(views.into(), buffers, nulls) })
    }
}

/// Builds a string array. For each row that is not null, `write(row, out)` appends the row's bytes
/// to `out`. Unwinds if the array outgrows the current [`meter`] allowance.
pub fn build(
    rows: usize,
    nulls: Option<NullBuffer>,
    mut write: impl FnMut(usize, &mut Vec<u8>),
) -> ArrayRef {
    let (mut full_buffers, mut data) = (Vec::new(), Vec::new());
    let views = (0..rows).map(|row| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return 0;
        }
        if data.len() > MAX_BUFFER {
            full_buffers.push(Buffer::from_vec(std::mem::take(&mut data)));
        }
        let (start, capacity) = (data.len(), data.capacity());
        write(row, &mut data);
        if data.capacity() != capacity {
            meter::check(0);
        }
        let view = make_view(&data[start..], full_buffers.len() as u32, start as u32);
        if data.len() - start <= MAX_INLINE {
            data.truncate(start);
        }
        view
    });
    let views: Vec<u128> = views.collect();
    if !data.is_empty() {
        full_buffers.push(Buffer::from_vec(data));
    }
    StringArena::array(views, full_buffers.into(), nulls)
}

/// Like [`build`], for values whose sizes are known in advance. `write(row, out)` gets zeroed bytes
/// that start with the row's. It may write up to 16 zeros past them.
pub fn build_sized(
    rows: usize,
    nulls: Option<NullBuffer>,
    size: impl Fn(usize) -> usize,
    mut write: impl FnMut(usize, &mut [u8]),
) -> ArrayRef {
    let mut sizes: Vec<usize> = (0..rows).map(size).collect();
    if let Some(nulls) = &nulls {
        (!nulls.inner()).set_indices().for_each(|row| sizes[row] = 0);
    }
    meter::check(sizes.iter().sum());
    let (mut views, mut buffers) = (Vec::with_capacity(rows), Vec::new());
    while views.len() < rows {
        let (first, mut end, mut total) = (views.len(), views.len(), 0);
        while end < rows && total <= MAX_BUFFER {
            (total, end) = (total + sizes[end], end + 1);
        }
        assert!(u32::try_from(total).is_ok(), "a value has 3 GiB or more");
        let (mut data, mut offset) = (vec![0; total + 16], 0);
        for (row, &size) in sizes.iter().enumerate().take(end).skip(first) {
            if size > 0 {
                write(row, &mut data[offset..]);
            }
            offset += size;
        }
        offset = 0;
        for &size in &sizes[first..end] {
            views.push(view(&data, buffers.len(), offset, size));
            offset += size;
        }
        buffers.push(Buffer::from_vec(data));
    }
    StringArena::array(views, buffers.into(), nulls)
}
