//! Reads whole rows of a nested column's leaf whose pages are plain or dictionary-encoded.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use bellows_batch::gather;
use bytes::Bytes;
use parquet::column::page::{Page as RawPage, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::file::Region;
use crate::hybrid::Hybrid;
use crate::levels::{FEWER_ROWS, Levels};
use crate::plain::Conversion;
use crate::sections::{Sections, check_codes, values_and_codes};
use crate::{Result, ScanError};

/// Levels are unpacked this many at a time, as a few bytes can stand for billions.
const CHUNK: usize = 2048;

/// One kind of a page's levels. `None` if they are all zero.
struct PackedLevels(Option<Hybrid>);

impl PackedLevels {
    fn new(data: Bytes, greatest: i16, count: usize) -> Result<Self> {
        let width = (i16::BITS - greatest.leading_zeros()) as usize;
        (greatest > 0).then(|| Hybrid::new(data, width, count)).transpose().map(Self)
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
    values: ArrayRef,
    codes: Option<Hybrid>,
    next_value: usize,
}

impl Page {
    fn values(&self, range: Range<usize>) -> Result<ArrayRef> {
        let Some(hybrid) = &self.codes else {
            return Ok(self.values.slice(range.start, range.len()));
        };
        let mut codes = vec![0; range.len()];
        hybrid.read(range.start, &mut codes);
        check_codes(&codes, &self.values)?;
        Ok(gather(&self.values, &codes))
    }
}

pub struct LevelPages {
    source: SerializedPageReader<Region>,
    conversion: Conversion,
    max_repetition: i16,
    max_definition: i16,
    /// In the pages that have not been read.
    entries_left: usize,
    dictionary: Option<ArrayRef>,
    page: Option<Page>,
}

fn count_of(wanted: i16, levels: &[u32]) -> usize {
    levels.iter().map(|&level| u32::from(level == wanted as u32)).sum::<u32>() as usize
}

impl LevelPages {
    pub fn new(
        source: SerializedPageReader<Region>,
        chunk: &ColumnChunkMetaData,
        conversion: Conversion,
    ) -> Self {
        let (column, entries_left) = (chunk.column_descr(), chunk.num_values().max(0) as usize);
        let (max_repetition, max_definition) = (column.max_rep_level(), column.max_def_level());
        Self {
            source,
            conversion,
            max_repetition,
            max_definition,
            entries_left,
            dictionary: None,
            page: None,
        }
    }

    /// Stops early, at the end of a row, once it has about `entries`. Also gives the number of rows.
    pub fn read(
        &mut self,
        skipped: usize,
        rows: usize,
        entries: usize,
    ) -> Result<(Levels, ArrayRef, usize)> {
        if skipped > 0 {
            self.advance(skipped, usize::MAX, None)?;
        }
        let mut kept = (Levels::default(), Vec::new());
        let rows = rows - self.advance(rows, entries, Some(&mut kept))?;
        let (levels, pieces) = kept;
        let pieces: Vec<&dyn Array> = pieces.iter().map(AsRef::as_ref).collect();
        let values = match pieces[..] {
            [] => self.conversion.decode(Bytes::new(), 0)?,
            _ => arrow_select::concat::concat(&pieces).expect("the pieces have one type"),
        };
        Ok((levels, values, rows))
    }

    /// A row can go on in the next page, so it ends only where another starts, or with the chunk.
    /// Returns how many of the rows it left out for having `most_entries`.
    fn advance(
        &mut self,
        mut rows: usize,
        most_entries: usize,
        mut kept: Option<&mut (Levels, Vec<ArrayRef>)>,
    ) -> Result<usize> {
        let (wanted, mut left_out) = (rows, 0);
        loop {
            let mut page = match self.page.take() {
                Some(page) => page,
                None if let Some(page) = self.next_page()? => page,
                None => return if rows == 0 { Ok(left_out) } else { Err(FEWER_ROWS) },
            };
            let (first_value, mut is_done) = (page.next_value, false);
            while !page.entries.is_empty() && !is_done {
                let start = page.entries.start;
                let mut repetitions =
                    page.repetitions.read(start..page.entries.end.min(start + CHUNK));
                let started = count_of(0, &repetitions);
                is_done = started > rows;
                if is_done {
                    let mut starts =
                        (0..repetitions.len()).filter(|&entry| repetitions[entry] == 0);
                    let end = starts.nth(rows).expect("they were counted");
                    repetitions.truncate(end);
                }
                rows = rows.saturating_sub(started);
                page.entries.start += repetitions.len();
                let definitions = page.definitions.read(start..page.entries.start);
                page.next_value += count_of(self.max_definition, &definitions);
                if let Some((levels, _)) = &mut kept {
                    levels.repetitions.extend(repetitions.iter().map(|&level| level as i16));
                    levels.definitions.extend(definitions.iter().map(|&level| level as i16));
                    if levels.definitions.len() > most_entries && rows < wanted {
                        left_out += std::mem::take(&mut rows);
                    }
                }
            }
            if let Some((_, pieces)) = kept.as_mut().filter(|_| page.next_value > first_value) {
                pieces.push(page.values(first_value..page.next_value)?);
            }
            if is_done {
                self.page = Some(page);
                return Ok(left_out);
            }
        }
    }

    fn next_page(&mut self) -> Result<Option<Page>> {
        // Spark's reader also stops at the chunk's count, whatever bytes follow.
        if self.entries_left == 0 {
            return Ok(None);
        }
        let raw = loop {
            match self.source.get_next_page()? {
                Some(RawPage::DictionaryPage { buf, num_values, .. }) => {
                    self.dictionary = Some(self.conversion.decode(buf, num_values as usize)?);
                }
                Some(raw) => break raw,
                None => return Ok(None),
            }
        };
        let entries = raw.num_values() as usize;
        let excess = ScanError::Corrupt("a column's pages have more values than its chunk");
        self.entries_left = self.entries_left.checked_sub(entries).ok_or(excess)?;
        let sections = Sections::of(&raw, self.max_repetition > 0, self.max_definition > 0)?;
        let repetitions = PackedLevels::new(sections.repetitions, self.max_repetition, entries)?;
        let definitions = PackedLevels::new(sections.definitions, self.max_definition, entries)?;
        let present = |start: usize| {
            count_of(self.max_definition, &definitions.read(start..entries.min(start + CHUNK)))
        };
        let count = (0..entries).step_by(CHUNK).map(present).sum();
        let dictionary = self.dictionary.as_ref();
        let (values, codes) =
            values_and_codes(sections.data, raw.encoding(), count, self.conversion, dictionary)?;
        Ok(Some(Page {
            repetitions,
            definitions,
            entries: 0..entries,
            values,
            codes,
            next_value: 0,
        }))
    }
}
