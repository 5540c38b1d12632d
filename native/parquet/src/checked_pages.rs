//! Checks the counts in a page before the `parquet` crate's decoders allocate by them.

use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::file::Region;
use crate::limits::varint;
use crate::sections::Sections;

/// Writers use 128 values a block, in four miniblocks.
const MAX_MINIBLOCKS: u64 = 1 << 16;

pub struct CheckedPages {
    pages: SerializedPageReader<Region>,
    values: u64,
    is_repeated: bool,
    is_optional: bool,
}

impl CheckedPages {
    pub fn new(pages: SerializedPageReader<Region>, chunk: &ColumnChunkMetaData) -> Self {
        let column = chunk.column_descr();
        let (is_repeated, is_optional) = (column.max_rep_level() > 0, column.max_def_level() > 0);
        Self { pages, values: chunk.num_values().max(0) as u64, is_repeated, is_optional }
    }

    fn is_plausible(&self, page: &Page) -> bool {
        let count = u64::from(page.num_values());
        let streams = match page.encoding() {
            _ if page.is_dictionary_page() => return count <= 8 * page.buffer().len() as u64,
            _ if count > self.values => return false,
            Encoding::DELTA_BINARY_PACKED | Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
            // The lengths of the prefixes, and then those of the suffixes.
            Encoding::DELTA_BYTE_ARRAY => 2,
            _ => return true,
        };

        // Levels that cannot be cut off here are damaged or bit-packed, and are left to the crate.
        Sections::of(page, self.is_repeated, self.is_optional).ok().is_none_or(|sections| {
            let mut rest = &sections.data[..];
            rest.is_empty() || (0..streams).all(|_| skip_deltas(&mut rest, count).is_some())
        })
    }
}

/// Skips a `DELTA_BINARY_PACKED` stream, which must have at most `most` values.
fn skip_deltas(rest: &mut &[u8], most: u64) -> Option<()> {
    let (block, miniblocks) = (varint(rest)?, varint(rest).filter(|&own| own <= MAX_MINIBLOCKS)?);
    let each = block.checked_div(miniblocks).filter(|&each| each > 0)?;
    // The first value is in the header.
    let mut left = varint(rest).filter(|&count| count <= most)?.saturating_sub(1);
    varint(rest)?;
    while left > 0 {
        varint(rest)?;
        for &width in rest.split_off(..miniblocks as usize)? {
            if left > 0 {
                // Some writers do not pad the last miniblock.
                let bytes = each.checked_mul(width.into())? / 8;
                rest.split_off(..rest.len().min(bytes as usize))?;
                left = left.saturating_sub(each);
            }
        }
    }
    Some(())
}

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        match self.pages.get_next_page()? {
            Some(page) if !self.is_plausible(&page) => {
                Err(ParquetError::General("a page's counts of values disagree".into()))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}
