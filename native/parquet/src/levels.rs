//! Reads whole rows of one column chunk in order, as repetition levels, definition levels and
//! non-null values.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use bellows_vector::gather;
use bytes::Bytes;

use crate::chunk::ChunkPages;
use crate::data_page::{PageValues, check_indices};
use crate::delta::DeltaDecoder;
use crate::hybrid::HybridDecoder;
use crate::{Result, ScanError};

/// An estimate of the memory that one entry takes: its levels, and the offsets of the nested values
/// that contain it.
pub const ENTRY_BYTES: usize = 16;

/// Levels are unpacked this many at a time, as a few encoded bytes can expand to billions of
/// levels.
const STEP_ENTRIES: usize = 2048;
/// The largest step in a page of delta-encoded byte arrays. These are copied and can have any length,
/// so their total size is checked more often.
const BYTE_ARRAY_STEP_ENTRIES: usize = 64;

/// The largest row that Spark can hold. A read stops only between rows, so without this limit a few
/// damaged bytes could expand into one row of any size.
const MAX_ROW_BYTES: usize = i32::MAX as usize;

const TOO_FEW_ROWS: ScanError = ScanError::Corrupt("a column has fewer rows than its row group");

/// The levels of consecutive entries. There is one entry for each value, null and empty list.
#[derive(Default)]
pub struct Levels {
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
}

/// A page's encoded repetition or definition levels. Holds `None` if the maximum level is zero, in
/// which case Parquet stores no levels.
struct PackedLevels(Option<HybridDecoder>);

impl PackedLevels {
    fn new(data: Bytes, max_level: i16, count: usize) -> Result<Self> {
        let width = (i16::BITS - max_level.leading_zeros()) as usize;
        (max_level > 0).then(|| HybridDecoder::new(data, width, count)).transpose().map(Self)
    }

    fn read(&self, entries: Range<usize>) -> Vec<u32> {
        let mut levels = vec![0; entries.len()];
        if let Some(hybrid) = &self.0 {
            hybrid.read(entries.start, &mut levels);
        }
        levels
    }
}

/// The page that is being read, and the position in it.
struct OpenPage {
    repetitions: PackedLevels,
    definitions: PackedLevels,
    /// The entries that are still to be read.
    entries: Range<usize>,
    values: PageValues,
    /// The position of the next unread value among the page's non-null values.
    next_value: usize,
}

/// What one call of [`LevelReader::read`] has read so far.
#[derive(Default)]
struct Output {
    levels: Levels,
    /// One array of non-null values for each page.
    values: Vec<ArrayRef>,
    /// The size of the values that were copied out of delta-encoded pages.
    copied_bytes: usize,
}

/// Reads one leaf of one row group, from start to end.
pub struct LevelReader {
    pages: ChunkPages,
    /// The number of entries in the pages that have not been opened yet.
    entries_left: usize,
    page: Option<OpenPage>,
    /// Whether the first entry is still to come.
    is_at_start: bool,
    /// See [`DeltaDecoder::read`].
    previous_value: Vec<u8>,
}

fn count_level(target: i16, levels: &[u32]) -> usize {
    levels.iter().map(|&level| u32::from(level == target as u32)).sum::<u32>() as usize
}

impl LevelReader {
    /// `entries` is the `num_values` of the chunk's metadata, which counts nulls and empty lists
    /// too.
    pub fn new(pages: ChunkPages, entries: usize) -> Self {
        Self {
            pages,
            entries_left: entries,
            page: None,
            is_at_start: true,
            previous_value: Vec::new(),
        }
    }

    /// Skips `skipped` rows, and then reads up to `rows` rows. Stops early, at the end of a row,
    /// once the result takes about `max_bytes`.
    ///
    /// Returns the levels, the non-null values, and the number of rows that were read.
    pub fn read(
        &mut self,
        skipped: usize,
        rows: usize,
        max_bytes: usize,
    ) -> Result<(Levels, ArrayRef, usize)> {
        if skipped > 0 {
            self.advance(skipped, usize::MAX, None)?;
        }
        let mut output = Output::default();
        let rows = rows - self.advance(rows, max_bytes, Some(&mut output))?;
        let arrays: Vec<&dyn Array> = output.values.iter().map(AsRef::as_ref).collect();
        let values = match arrays[..] {
            [] => self.pages.conversion.decode(Bytes::new(), 0)?,
            _ => arrow_select::concat::concat(&arrays).expect("a leaf's pages have the same type"),
        };
        Ok((output.levels, values, rows))
    }

    /// Moves past `rows` rows, and appends them to `output` if there is one. Returns how many of
    /// the rows were left unread to stay within `max_bytes`.
    ///
    /// A row can continue in the next page. So a row is known to end only where the next row
    /// starts, at repetition level zero, or where the chunk ends.
    fn advance(
        &mut self,
        mut rows: usize,
        max_bytes: usize,
        mut output: Option<&mut Output>,
    ) -> Result<usize> {
        // From here on, `rows` counts the rows that have yet to start.
        let (requested_rows, mut unread_rows) = (rows, 0);
        loop {
            if output.is_none() && self.pages.are_independent {
                rows -= self.skip_whole_pages(rows)?;
            }
            let mut page = match self.page.take() {
                Some(page) => page,
                None if let Some(page) = self.next_page()? => page,
                None => return if rows == 0 { Ok(unread_rows) } else { Err(TOO_FEW_ROWS) },
            };
            let (first_entry, first_value) = (page.entries.start, page.next_value);
            let mut plain = Vec::new();
            let mut is_done = false;
            while !page.entries.is_empty() && !is_done {
                let step = match &page.values {
                    PageValues::Sequential(decoder)
                        if matches!(**decoder, DeltaDecoder::ByteArrays { .. }) =>
                    {
                        // The step starts at one entry and grows, in case the values are large.
                        (page.entries.start - first_entry).clamp(1, BYTE_ARRAY_STEP_ENTRIES)
                    }
                    _ => STEP_ENTRIES,
                };
                let start = page.entries.start;
                let mut repetitions =
                    page.repetitions.read(start..page.entries.end.min(start + step));
                let rows_started = count_level(0, &repetitions);
                is_done = rows_started > rows;
                if is_done {
                    let mut row_starts =
                        (0..repetitions.len()).filter(|&entry| repetitions[entry] == 0);
                    let end = row_starts.nth(rows).expect("`rows_started` exceeds `rows`");
                    repetitions.truncate(end);
                }
                rows = rows.saturating_sub(rows_started);
                page.entries.start += repetitions.len();
                let definitions = page.definitions.read(start..page.entries.start);
                let value_count = count_level(self.pages.max_definition, &definitions);
                page.next_value += value_count;
                if let PageValues::Sequential(decoder) = &mut page.values {
                    decoder.read(
                        value_count,
                        &mut self.previous_value,
                        output.is_some().then_some(&mut plain),
                    )?;
                }
                if let Some(Output { levels, copied_bytes, .. }) = &mut output {
                    levels.repetitions.extend(repetitions.iter().map(|&level| level as i16));
                    levels.definitions.extend(definitions.iter().map(|&level| level as i16));
                    let (entries, copied) = (levels.definitions.len(), *copied_bytes + plain.len());
                    let held_bytes = 2 * size_of::<i16>() * entries + copied;
                    if held_bytes.saturating_sub(max_bytes) > MAX_ROW_BYTES {
                        return Err(ScanError::Corrupt("a row is larger than 2 GiB"));
                    }
                    // Once over `max_bytes`, finish the current row and start no other. The second
                    // test ensures that at least one row is read.
                    if ENTRY_BYTES * entries + copied > max_bytes && rows < requested_rows {
                        unread_rows += std::mem::take(&mut rows);
                    }
                }
            }
            if let Some(output) = output.as_mut().filter(|_| page.next_value > first_value) {
                output.copied_bytes += plain.len();
                output.values.push(self.values(&page, first_value, plain)?);
            }
            if is_done {
                self.page = Some(page);
                return Ok(unread_rows);
            }
        }
    }

    /// Drops the pages that lie wholly within the next `rows` rows, without decoding them. Returns
    /// the number of rows dropped. The pages must be independent, so that each entry is a row.
    fn skip_whole_pages(&mut self, rows: usize) -> Result<usize> {
        let mut skipped = self.page.as_ref().map_or(0, |page| page.entries.len());
        if skipped > rows {
            return Ok(0);
        }
        self.page = None;
        while self.entries_left > 0
            && let Some(entries) = self.pages.peek_entry_count()?
            && entries <= self.entries_left.min(rows - skipped)
        {
            self.pages.skip_page()?;
            self.entries_left -= entries;
            skipped += entries;
        }
        Ok(skipped)
    }

    /// Returns the page's non-null values at positions `first..page.next_value`. For a
    /// delta-encoded page, `plain` must hold those values in the `PLAIN` encoding.
    fn values(&self, page: &OpenPage, first: usize, plain: Vec<u8>) -> Result<ArrayRef> {
        let count = page.next_value - first;
        match &page.values {
            PageValues::Sequential(_) => self.pages.conversion.decode(plain.into(), count),
            PageValues::RandomAccess(values, None) => Ok(values.slice(first, count)),
            PageValues::RandomAccess(values, Some(packed)) => {
                let mut indices = vec![0; count];
                packed.read(first, &mut indices);
                check_indices(&indices, values)?;
                Ok(gather(values, &indices))
            }
        }
    }

    fn next_page(&mut self) -> Result<Option<OpenPage>> {
        // Spark's reader also stops once it has read the chunk's `num_values`, whatever bytes
        // follow.
        if self.entries_left == 0 {
            return Ok(None);
        }
        let missing = ScanError::Corrupt("a column's pages have fewer values than its chunk");
        self.pages.peek_entry_count()?.ok_or(missing)?;
        let page = self.pages.read_page()?;
        let (entries, max_definition) = (page.entries, self.pages.max_definition);
        let excess = ScanError::Corrupt("a column's pages have more values than its chunk");
        self.entries_left = self.entries_left.checked_sub(entries).ok_or(excess)?;
        let repetitions =
            PackedLevels::new(page.repetitions.clone(), self.pages.max_repetition, entries)?;
        let definitions = PackedLevels::new(page.definitions.clone(), max_definition, entries)?;
        if entries > 0 && std::mem::take(&mut self.is_at_start) && repetitions.read(0..1) != [0] {
            return Err(ScanError::Corrupt("a column starts in the middle of a row"));
        }
        let count_values_in_step = |start: usize| {
            count_level(max_definition, &definitions.read(start..entries.min(start + STEP_ENTRIES)))
        };
        let value_count = (0..entries).step_by(STEP_ENTRIES).map(count_values_in_step).sum();
        let values = self.pages.values(&page, value_count)?;
        Ok(Some(OpenPage { repetitions, definitions, entries: 0..entries, values, next_value: 0 }))
    }
}
