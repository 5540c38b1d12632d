//! The Parquet write operator. It cuts sorted rows into files and row groups, encodes their pages,
//! and outputs `WriteStep`s that tell the JVM how to write the files.

use arrow_array::cast::AsArray;
use arrow_buffer::Buffer;
use bellows_hash::{KeyLayout, KeyTable};
use bellows_memory::Reservation;
use bellows_parquet::write::{AncientDatetime, Pages, RowGroupWriter};
use bellows_plan::proto::{ParquetWrite, WriteStep, write_step::Kind};
use bellows_plan::{DataType, Metric, PhysicalType};
use bellows_vector::{Batch, StringArena, build, set_bit_positions, unsafe_rows, view};
use prost::Message;

use crate::Result;
use crate::context::Context;
use crate::pipeline::Transform;

pub struct Write {
    context: Context,
    reservation: Reservation,
    /// The columns that are stored in the files.
    data_columns: Vec<usize>,
    /// A new file starts wherever the value of one of these columns changes.
    key_columns: Vec<usize>,
    /// True for the rows that are sent to the JVM instead of being written.
    returned_column: Option<usize>,
    /// The layouts of the leading columns. Each new file's first row, and each returned row, is
    /// sent to the JVM with these columns, as an `UnsafeRow`.
    row_layouts: Vec<PhysicalType>,
    max_file_rows: usize,
    max_file_bytes: usize,
    /// The size of the open file's finished row groups.
    file_bytes: usize,
    /// Gives an id to each distinct value of the key columns.
    keys: KeyTable,
    row_group: RowGroupWriter,
    /// The open file's key id, and how many more rows the file can take.
    file: Option<(u32, usize)>,
    /// The current batch, each row's key id, and the number of rows already written.
    input: Option<(Batch, Vec<u32>, usize)>,
    /// The steps that have not been pulled yet, each with its bytes.
    steps: Vec<(Kind, Vec<u8>)>,
    /// Whether the input had a date or timestamp too old for Spark's settings to allow writing it.
    /// No step follows the one that reports it.
    has_ancient_value: bool,
}

impl Write {
    pub fn new(context: Context, spec: &ParquetWrite, types: &[DataType]) -> Result<Self> {
        let to_indices =
            |columns: &[u32]| columns.iter().map(|&column| column as usize).collect::<Vec<_>>();
        let (data_columns, key_columns) =
            (to_indices(&spec.data_columns), to_indices(&spec.key_columns));
        let data: Vec<_> = data_columns.iter().map(|&column| types[column].clone()).collect();
        let keys: Vec<_> = key_columns.iter().map(|&column| types[column].physical()).collect();
        let row = types.iter().take(spec.row_columns as usize);
        Ok(Self {
            reservation: context.reservation("a write"),
            context,
            data_columns,
            key_columns,
            returned_column: spec.returned_column.map(|column| column as usize),
            row_layouts: row.map(DataType::physical).collect(),
            max_file_rows: if spec.file_rows == 0 { usize::MAX } else { spec.file_rows as usize },
            max_file_bytes: if spec.file_bytes == 0 {
                usize::MAX
            } else {
                spec.file_bytes as usize
            },
            file_bytes: 0,
            keys: KeyTable::new(KeyLayout::new(&keys, true), Vec::new()),
            row_group: RowGroupWriter::new(spec, &data)?,
            file: None,
            input: None,
            steps: Vec::new(),
            has_ancient_value: false,
        })
    }

    fn add_pages(&mut self, pages: Pages) {
        self.steps.extend(pages.into_iter().map(|(page, bytes)| (Kind::Page(page), bytes)));
    }

    fn end_row_group(&mut self) {
        let (rows, mut pages) = (self.row_group.rows(), Pages::new());
        if rows > 0 {
            self.file_bytes += self.row_group.finish(&mut pages);
            self.add_pages(pages);
            self.steps.push((Kind::GroupRows(rows as u64), Vec::new()));
            self.context.add(Metric::WrittenRows, rows);
        }
    }

    /// Adds steps for the rows that `column` marks, and returns the other rows.
    fn return_rows(&mut self, batch: Batch, column: usize) -> Batch {
        let is_returned = batch.columns[column].as_boolean().values();
        if is_returned.count_set_bits() == 0 {
            return batch;
        }
        let leading = batch.columns[..self.row_layouts.len()].to_vec();
        let returned =
            Batch { columns: leading, rows: batch.rows }.gather(&set_bit_positions(is_returned));
        let mut first = 0;
        while first < returned.rows {
            let chunk = unsafe_rows(&returned, &self.row_layouts, first);
            let mut payload = Vec::new();
            for row in chunk.columns[0].as_binary_view().iter().flatten() {
                payload.extend((row.len() as u64).to_le_bytes());
                payload.extend(row);
            }
            self.steps.push((Kind::ReturnedRows(chunk.rows as u32), payload));
            first += chunk.rows;
        }
        batch.gather(&set_bit_positions(&!is_returned))
    }

    /// Writes some of the leading rows of `batch`, all to one file, and returns how many.
    fn write(&mut self, batch: &Batch, keys: &[u32]) -> usize {
        let capacity = match self.file {
            Some((key, capacity @ 1..)) if key == keys[0] => capacity,
            _ => {
                self.end_row_group();
                self.file_bytes = 0;
                let mut first = batch.slice(0, 1);
                first.columns.truncate(self.row_layouts.len());
                let row = unsafe_rows(&first, &self.row_layouts, 0).columns.remove(0);
                self.steps.push((Kind::NewFile(true), row.as_binary_view().value(0).into()));
                self.max_file_rows
            }
        };
        let same_file_rows = keys.iter().take(capacity).take_while(|&&key| key == keys[0]).count();
        let (columns, mut pages) =
            (batch.slice(0, same_file_rows).select_columns(&self.data_columns), Pages::new());
        let rows = match self.row_group.write(&columns, same_file_rows, &mut pages) {
            Ok(rows) => rows,
            Err(AncientDatetime(leaf)) => {
                self.steps.push((Kind::AncientLeaf(leaf as u32), Vec::new()));
                self.has_ancient_value = true;
                // Report the whole batch as written, so that its remaining rows are dropped.
                return batch.rows;
            }
        };
        self.add_pages(pages);
        let is_file_full = self.file_bytes + self.row_group.bytes() >= self.max_file_bytes;
        self.file = Some((keys[0], if is_file_full { 0 } else { capacity - rows }));
        // A write cannot spill. When memory is short, it ends the row group early instead.
        if self.row_group.is_full()
            || !self.context.reserve(&mut self.reservation, self.row_group.memory())
        {
            self.end_row_group();
        }
        rows
    }
}

impl Transform for Write {
    fn push(&mut self, batch: Batch) -> Result<()> {
        if self.has_ancient_value {
            return Ok(());
        }
        let batch = match self.returned_column {
            Some(column) => self.return_rows(batch, column),
            None => batch,
        };
        let keys = self.keys.insert(&batch.select_columns(&self.key_columns), batch.rows);
        self.input = (batch.rows > 0).then_some((batch, keys, 0));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if !self.has_ancient_value {
            self.end_row_group();
        }
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        while self.steps.is_empty() {
            let Some((batch, keys, written)) = self.input.take() else { return Ok(None) };
            let written =
                written + self.write(&batch.slice(written, batch.rows - written), &keys[written..]);
            self.input = (written < batch.rows).then_some((batch, keys, written));
        }
        let (kinds, contents): (Vec<_>, Vec<_>) = self.steps.drain(..).unzip();
        let (rows, mut kinds) = (kinds.len(), kinds.into_iter());
        let steps = build(rows, None, |_, out| {
            WriteStep { kind: kinds.next() }.encode(out).expect("a vector grows")
        });
        // Each step's bytes become a buffer of their own in the second column, to avoid a copy.
        let views =
            contents.iter().enumerate().map(|(index, bytes)| view(bytes, index, 0, bytes.len()));
        let (views, buffers) = (views.collect(), contents.into_iter().map(Buffer::from_vec));
        Ok(Some(Batch {
            columns: vec![steps, StringArena::array(views, buffers.collect(), None)],
            rows,
        }))
    }
}
