//! Reads the pages of one column chunk in order. Both flat and nested columns get their pages here.

use std::sync::Arc;

use arrow_array::ArrayRef;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::data_page::{DataPage, PageValues};
use crate::file::FileRegion;
use crate::plain::Conversion;
use crate::{Result, ScanError, format_error, snappy};

const TOO_FEW_PAGES: ScanError = ScanError::Corrupt("a column's pages end before its rows do");

/// A cursor over the data pages of a column chunk.
pub struct ChunkPages {
    reader: SerializedPageReader<FileRegion>,
    /// The region that `reader` reads, if the pages come out of it still compressed, for [`snappy`].
    compressed_region: Option<(FileRegion, snappy::Content)>,
    pub conversion: Conversion,
    pub max_repetition: i16,
    pub max_definition: i16,
    /// Whether each entry is a row, and each page can be decoded without the pages before it.
    pub are_independent: bool,
    /// The decoded dictionary, once [`Self::peek_entry_count`] has passed the dictionary page.
    pub dictionary: Option<ArrayRef>,
}

impl ChunkPages {
    pub fn new(
        file: &FileRegion,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        conversion: Conversion,
    ) -> Result<Self> {
        let column = chunk.column_descr();
        // parquet-mr before 1.8 let a `DELTA_BYTE_ARRAY` page share a prefix with the page before.
        // It wrote no offset index.
        let may_share_prefixes = chunk.offset_index_offset().is_none()
            && chunk.encodings().any(|encoding| encoding == Encoding::DELTA_BYTE_ARRAY);
        let snappy_content = snappy::Content::of(chunk);
        let region = file.for_pages(chunk);
        let open =
            |chunk: &_| SerializedPageReader::new(Arc::new(region.clone()), chunk, rows, None);
        let reader = if snappy_content.is_some() {
            let as_stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED);
            open(&as_stored.build().map_err(format_error)?)
        } else {
            open(chunk)
        };
        Ok(Self {
            reader: reader.map_err(format_error)?,
            compressed_region: snappy_content.map(|content| (region, content)),
            conversion,
            max_repetition: column.max_rep_level(),
            max_definition: column.max_def_level(),
            are_independent: column.max_rep_level() == 0 && !may_share_prefixes,
            dictionary: None,
        })
    }

    /// Returns the number of entries (values, nulls and empty lists) in the next data page, without
    /// decompressing that page. Returns `None` at the end of the chunk.
    ///
    /// If a dictionary page comes first, this decodes it.
    pub fn peek_entry_count(&mut self) -> Result<Option<usize>> {
        while let Some(header) = self.reader.peek_next_page().map_err(format_error)? {
            if !header.is_dict {
                return Ok(Some(header.num_levels.unwrap_or(0)));
            }
            let page = self.next_page()?;
            self.dictionary =
                Some(self.conversion.decode(page.buffer().clone(), page.num_values() as usize)?);
        }
        Ok(None)
    }

    /// Skips the page that [`Self::peek_entry_count`] found.
    pub fn skip_page(&mut self) -> Result<()> {
        self.reader.skip_next_page().map_err(format_error)
    }

    /// Reads and decompresses the page that [`Self::peek_entry_count`] found.
    pub fn read_page(&mut self) -> Result<DataPage> {
        let page = self.next_page()?;
        DataPage::new(&page, self.max_repetition > 0, self.max_definition > 0)
    }

    fn next_page(&mut self) -> Result<Page> {
        let mut page = self.reader.get_next_page().map_err(format_error)?.ok_or(TOO_FEW_PAGES)?;
        let Some((region, content)) = &self.compressed_region else { return Ok(page) };
        // A page of version 2 stores its levels uncompressed, before its values.
        let (bytes, level_bytes) = match &mut page {
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(page),
            Page::DataPageV2 { buf, rep_levels_byte_len, def_levels_byte_len, .. } => {
                (buf, *rep_levels_byte_len as usize + *def_levels_byte_len as usize)
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        let decompress = || {
            let (levels, values) = bytes.split_at_checked(level_bytes)?;
            let mut out = levels.to_vec();
            match region.page_bytes().checked_sub(level_bytes)? {
                0 => Some(out),
                size => snappy::decompress(*content, values, size, &mut out).map(|()| out),
            }
        };
        *bytes =
            decompress().ok_or(ScanError::Corrupt("a page's Snappy data is malformed"))?.into();
        Ok(page)
    }

    /// Returns the non-null values of `page`. `count` is their number, according to the page's
    /// definition levels.
    pub fn values(&self, page: &DataPage, count: usize) -> Result<PageValues> {
        page.values(count, self.conversion, self.dictionary.as_ref())
    }
}
