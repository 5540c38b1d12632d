//! Encodes rows as Parquet pages. The host lays those out in files, with Spark's own footer.

mod codec;
mod hybrid;
mod leaf;
mod plain;
mod shred;

use arrow_array::ArrayRef;
use bellows_plan::proto::{Page, ParquetWrite};
use bellows_plan::{DataType, PlanError, malformed};
use bellows_vector::array_bytes;

use self::codec::Codec;
use self::leaf::Leaf;
use self::shred::Node;

/// Spark's writer also looks at its sizes no more often than this.
const MIN_STEP_ROWS: usize = 100;

/// The row group that is being written.
pub struct RowGroup {
    nodes: Vec<Node>,
    leaves: Vec<Leaf>,
    codec: Codec,
    max_bytes: usize,
    page_bytes: usize,
    page_rows: usize,
    rows: usize,
    /// Of the data pages that have been handed over.
    written_bytes: usize,
}

/// A leaf has a date or time that the settings forbid writing.
#[derive(Debug)]
pub struct Ancient(pub usize);

/// Compressed pages, in the order in which they were finished.
pub type Pages = Vec<(Page, Vec<u8>)>;

impl RowGroup {
    pub fn new(spec: &ParquetWrite, types: &[DataType]) -> Result<Self, PlanError> {
        let (mut optional, mut found) = (spec.optional.iter().copied(), Vec::new());
        let nodes = types.iter().map(|each| Node::new(each, &mut optional, [0; 2], &mut found));
        let nodes = nodes.collect::<Option<Vec<_>>>().filter(|_| optional.next().is_none());
        let Some(nodes) = nodes.filter(|_| found.len() == spec.leaves.len()) else {
            return Err(malformed!("a write's schema is not that of its columns"));
        };
        let leaves =
            found.into_iter().zip(&spec.leaves).enumerate().map(|(index, (found, own))| {
                Leaf::new(index, found, own, spec.dictionary_bytes as usize)
            });
        Ok(Self {
            nodes,
            leaves: leaves.collect::<Result<_, _>>()?,
            codec: Codec::new(spec.codec(), spec.codec_level),
            max_bytes: spec.group_bytes as usize,
            page_bytes: spec.page_bytes as usize,
            page_rows: (spec.page_rows as usize).max(1),
            rows: 0,
            written_bytes: 0,
        })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// As Spark's writer counts it: without dictionaries, and with unfinished pages as they are.
    fn bytes(&self) -> usize {
        self.written_bytes + self.leaves.iter().map(Leaf::page_bytes).sum::<usize>()
    }

    pub fn is_full(&self) -> bool {
        self.bytes() >= self.max_bytes
    }

    pub fn memory(&self) -> usize {
        self.leaves.iter().map(Leaf::memory).sum()
    }

    /// Takes the first of `rows` rows, up to about where a page or the group ends. Says how many.
    pub fn write(
        &mut self,
        columns: &[ArrayRef],
        rows: usize,
        pages: &mut Pages,
    ) -> Result<usize, Ancient> {
        let sizes = || columns.iter().map(array_bytes);
        let within = |room: usize, bytes: usize| room.saturating_mul(rows) / bytes.max(1);
        let fitting = within(self.page_bytes, sizes().max().unwrap_or(0))
            .min(within(self.max_bytes.saturating_sub(self.bytes()), sizes().sum()));
        let rows =
            fitting.max(MIN_STEP_ROWS).min(rows).min(self.page_rows - self.rows % self.page_rows);
        for (node, column) in self.nodes.iter().zip(columns) {
            node.shred(&column.slice(0, rows), &mut |leaf, levels, values| {
                self.leaves[leaf].add(rows, levels, values)
            })?;
        }
        self.rows += rows;
        let ends_pages = self.rows.is_multiple_of(self.page_rows);
        for leaf in &mut self.leaves {
            if ends_pages || leaf.page_bytes() >= self.page_bytes {
                self.written_bytes += leaf.end_page(&mut self.codec, pages);
            }
        }
        Ok(rows)
    }

    /// Hands over the last pages, and starts the next group.
    pub fn finish(&mut self, pages: &mut Pages) {
        self.leaves.iter_mut().for_each(|leaf| leaf.end_chunk(&mut self.codec, pages));
        (self.rows, self.written_bytes) = (0, 0);
    }
}
