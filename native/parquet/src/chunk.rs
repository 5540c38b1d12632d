//! The data pages of one column chunk, in order. Every column is read through this.

use arrow_array::ArrayRef;
use parquet::column::page::PageReader;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::data_page::{DataPage, PageValues};
use crate::file::Region;
use crate::plain::Conversion;
use crate::{Result, ScanError, format_error};

const TOO_FEW_PAGES: ScanError = ScanError::Corrupt("a column's pages end before its rows do");

pub struct ChunkPages {
    source: SerializedPageReader<Region>,
    pub conversion: Conversion,
    pub max_repetition: i16,
    pub max_definition: i16,
    pub dictionary: Option<ArrayRef>,
}

impl ChunkPages {
    pub fn new(
        file: &Region,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        conversion: Conversion,
    ) -> Result<Self> {
        let column = chunk.column_descr();
        Ok(Self {
            source: file.pages(chunk, rows).map_err(format_error)?,
            conversion,
            max_repetition: column.max_rep_level(),
            max_definition: column.max_def_level(),
            dictionary: None,
        })
    }

    /// The number of entries in the next data page, which is not yet decompressed. An entry is a value,
    /// a null or an empty list. Loads the dictionary if that comes first.
    pub fn peek_entries(&mut self) -> Result<Option<usize>> {
        while let Some(header) = self.source.peek_next_page().map_err(format_error)? {
            if !header.is_dict {
                return Ok(Some(header.num_levels.unwrap_or(0)));
            }
            let page = self.source.get_next_page().map_err(format_error)?.ok_or(TOO_FEW_PAGES)?;
            self.dictionary =
                Some(self.conversion.decode(page.buffer().clone(), page.num_values() as usize)?);
        }
        Ok(None)
    }

    /// Skips the page that was peeked at.
    pub fn skip_page(&mut self) -> Result<()> {
        self.source.skip_next_page().map_err(format_error)
    }

    /// Decompresses the page that was peeked at.
    pub fn read_page(&mut self) -> Result<DataPage> {
        let page = self.source.get_next_page().map_err(format_error)?.ok_or(TOO_FEW_PAGES)?;
        DataPage::new(&page, self.max_repetition > 0, self.max_definition > 0)
    }

    /// The values of a page, whose definition levels say that it has `count` of them.
    pub fn values(&self, page: &DataPage, count: usize) -> Result<PageValues> {
        page.values(count, self.conversion, self.dictionary.as_ref())
    }
}
