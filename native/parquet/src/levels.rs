//! Reads whole rows of one column chunk in order, as repetition levels, definition levels and values.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use bellows_vector::gather;
use bytes::Bytes;

use crate::chunk::ChunkPages;
use crate::data_page::{PageValues, check_codes};
use crate::hybrid::Hybrid;
use crate::{Result, ScanError};

/// About the memory that one entry takes, in levels and in the offsets of the values around it.
pub const ENTRY_BYTES: usize = 16;

/// Levels are unpacked this many at a time, as a few bytes can stand for billions.
const STEP_ENTRIES: usize = 2048;
/// Delta-encoded values are copied, and can be of any length, so their total is checked more often.
const SEQUENTIAL_STEP_ENTRIES: usize = 64;

const TOO_FEW_ROWS: ScanError = ScanError::Corrupt("a column has fewer rows than its row group");

/// One entry for each value, null and empty list.
#[derive(Default)]
pub struct Levels {
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
}

/// A page's repetition or definition levels. `None` if they can only be zero.
struct PackedLevels(Option<Hybrid>);

impl PackedLevels {
    fn new(data: Bytes, max_level: i16, count: usize) -> Result<Self> {
        let width = (i16::BITS - max_level.leading_zeros()) as usize;
        (max_level > 0).then(|| Hybrid::new(data, width, count)).transpose().map(Self)
    }

    fn read(&self, entries: Range<usize>) -> Vec<u32> {
        let mut levels = vec![0; entries.len()];
        if let Some(hybrid) = &self.0 {
            hybrid.read(entries.start, &mut levels);
        }
        levels
    }
}

struct Page {
    repetitions: PackedLevels,
    definitions: PackedLevels,
    /// The entries that are still to be read.
    entries: Range<usize>,
    values: PageValues,
    next_value: usize,
}

/// What has been read so far, with one array of values for each page.
#[derive(Default)]
struct Output {
    levels: Levels,
    values: Vec<ArrayRef>,
    copied_bytes: usize,
}

pub struct LevelReader {
    pages: ChunkPages,
    /// The entries in the pages that have not been read.
    entries_left: usize,
    page: Option<Page>,
}

fn count_of(wanted: i16, levels: &[u32]) -> usize {
    levels.iter().map(|&level| u32::from(level == wanted as u32)).sum::<u32>() as usize
}

impl LevelReader {
    /// `entries` is the chunk's number of values, as its metadata gives it.
    pub fn new(pages: ChunkPages, entries: usize) -> Self {
        Self { pages, entries_left: entries, page: None }
    }

    /// Skips `skipped` rows, and reads the next `rows`. Returns their levels, their values that are not
    /// null, and their number. It stops early, at the end of a row, once it holds about `max_bytes`.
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
        let pieces: Vec<&dyn Array> = output.values.iter().map(AsRef::as_ref).collect();
        let values = match pieces[..] {
            [] => self.pages.conversion.decode(Bytes::new(), 0)?,
            _ => arrow_select::concat::concat(&pieces).expect("the pieces have one type"),
        };
        Ok((output.levels, values, rows))
    }

    /// Moves past `rows` rows, and returns how many of them it left out to stay within `max_bytes`. A row
    /// can continue in the next page, so it ends only where another starts, or where the chunk ends.
    fn advance(
        &mut self,
        mut rows: usize,
        max_bytes: usize,
        mut output: Option<&mut Output>,
    ) -> Result<usize> {
        let (wanted, mut left_out) = (rows, 0);
        loop {
            let mut page = match self.page.take() {
                Some(page) => page,
                None if let Some(page) = self.next_page()? => page,
                None => return if rows == 0 { Ok(left_out) } else { Err(TOO_FEW_ROWS) },
            };
            let (first_value, mut plain, mut is_done) = (page.next_value, Vec::new(), false);
            while !page.entries.is_empty() && !is_done {
                let step = match page.values {
                    PageValues::RandomAccess(..) => STEP_ENTRIES,
                    PageValues::Sequential(_) => {
                        (page.next_value - first_value).clamp(1, SEQUENTIAL_STEP_ENTRIES)
                    }
                };
                let start = page.entries.start;
                let mut repetitions =
                    page.repetitions.read(start..page.entries.end.min(start + step));
                let rows_started = count_of(0, &repetitions);
                is_done = rows_started > rows;
                if is_done {
                    let mut starts =
                        (0..repetitions.len()).filter(|&entry| repetitions[entry] == 0);
                    let end = starts.nth(rows).expect("they were counted");
                    repetitions.truncate(end);
                }
                rows = rows.saturating_sub(rows_started);
                page.entries.start += repetitions.len();
                let definitions = page.definitions.read(start..page.entries.start);
                let values = count_of(self.pages.max_definition, &definitions);
                page.next_value += values;
                if let PageValues::Sequential(decoder) = &mut page.values {
                    decoder.read(values, output.is_some().then_some(&mut plain))?;
                }
                if let Some(Output { levels, copied_bytes, .. }) = &mut output {
                    levels.repetitions.extend(repetitions.iter().map(|&level| level as i16));
                    levels.definitions.extend(definitions.iter().map(|&level| level as i16));
                    let bytes =
                        ENTRY_BYTES * levels.definitions.len() + *copied_bytes + plain.len();
                    if bytes > max_bytes && rows < wanted {
                        left_out += std::mem::take(&mut rows);
                    }
                }
            }
            if let Some(output) = output.as_mut().filter(|_| page.next_value > first_value) {
                output.copied_bytes += plain.len();
                output.values.push(self.values(&page, first_value, plain)?);
            }
            if is_done {
                self.page = Some(page);
                return Ok(left_out);
            }
        }
    }

    /// A page's values from `first` up to its next one. A sequential page has copied them to `plain`.
    fn values(&self, page: &Page, first: usize, plain: Vec<u8>) -> Result<ArrayRef> {
        let count = page.next_value - first;
        match &page.values {
            PageValues::Sequential(_) => self.pages.conversion.decode(plain.into(), count),
            PageValues::RandomAccess(values, None) => Ok(values.slice(first, count)),
            PageValues::RandomAccess(values, Some(packed)) => {
                let mut indices = vec![0; count];
                packed.read(first, &mut indices);
                check_codes(&indices, values)?;
                Ok(gather(values, &indices))
            }
        }
    }

    fn next_page(&mut self) -> Result<Option<Page>> {
        // Spark's reader also stops at the chunk's count, whatever bytes follow.
        if self.entries_left == 0 || self.pages.peek_entries()?.is_none() {
            return Ok(None);
        }
        let page = self.pages.read_page()?;
        let (entries, max_definition) = (page.entries, self.pages.max_definition);
        let excess = ScanError::Corrupt("a column's pages have more values than its chunk");
        self.entries_left = self.entries_left.checked_sub(entries).ok_or(excess)?;
        let repetitions =
            PackedLevels::new(page.repetitions.clone(), self.pages.max_repetition, entries)?;
        let definitions = PackedLevels::new(page.definitions.clone(), max_definition, entries)?;
        let values_from = |start: usize| {
            count_of(max_definition, &definitions.read(start..entries.min(start + STEP_ENTRIES)))
        };
        let values =
            self.pages.values(&page, (0..entries).step_by(STEP_ENTRIES).map(values_from).sum())?;
        Ok(Some(Page { repetitions, definitions, entries: 0..entries, values, next_value: 0 }))
    }
}
