//! Cuts sorted rows into files and row groups, and yields the steps by which the host writes them.

use arrow_array::cast::AsArray;
use arrow_buffer::Buffer;
use bellows_hash::{KeyLayout, KeyTable};
use bellows_memory::Reservation;
use bellows_parquet::write::{Ancient, Pages, RowGroup};
use bellows_plan::proto::{ParquetWrite, WriteStep, write_step::Kind};
use bellows_plan::{DataType, Metric, Physical};
use bellows_vector::{Batch, Strings, build, unsafe_rows, view};
use prost::Message;

use crate::Result;
use crate::context::Context;
use crate::pipeline::Transform;

pub struct Write {
    context: Context,
    reservation: Reservation,
    data_columns: Vec<usize>,
    key_columns: Vec<usize>,
    /// Of the columns that a file's first row is given with.
    row_layouts: Vec<Physical>,
    max_file_rows: usize,
    keys: KeyTable,
    group: RowGroup,
    /// The open file's key, and how many more rows it takes.
    file: Option<(u32, usize)>,
    /// A batch, its rows' keys, and how many have been written.
    input: Option<(Batch, Vec<u32>, usize)>,
    steps: Vec<(Kind, Vec<u8>)>,
    is_refused: bool,
}

impl Write {
    pub fn new(context: Context, spec: &ParquetWrite, types: &[DataType]) -> Result<Self> {
        let numbers = |all: &[u32]| all.iter().map(|&column| column as usize).collect::<Vec<_>>();
        let (data_columns, key_columns) = (numbers(&spec.data_columns), numbers(&spec.key_columns));
        let data: Vec<_> = data_columns.iter().map(|&column| types[column].clone()).collect();
        let keys: Vec<_> = key_columns.iter().map(|&column| types[column].physical()).collect();
        let row = types.iter().take(spec.row_columns as usize);
        Ok(Self {
            reservation: context.reservation("a write"),
            context,
            data_columns,
            key_columns,
            row_layouts: row.map(DataType::physical).collect(),
            max_file_rows: if spec.file_rows == 0 { usize::MAX } else { spec.file_rows as usize },
            keys: KeyTable::new(KeyLayout::new(&keys, true), Vec::new()),
            group: RowGroup::new(spec, &data)?,
            file: None,
            input: None,
            steps: Vec::new(),
            is_refused: false,
        })
    }

    fn add(&mut self, pages: Pages) {
        self.steps.extend(pages.into_iter().map(|(page, bytes)| (Kind::Page(page), bytes)));
    }

    fn end_group(&mut self) {
        let (rows, mut pages) = (self.group.rows(), Pages::new());
        if rows > 0 {
            self.group.finish(&mut pages);
            self.add(pages);
            self.steps.push((Kind::GroupRows(rows as u64), Vec::new()));
            self.context.add(Metric::WrittenRows, rows);
        }
    }

    /// Writes some of the first rows, and says how many.
    fn write(&mut self, batch: &Batch, keys: &[u32]) -> usize {
        let room = match self.file {
            Some((key, room @ 1..)) if key == keys[0] => room,
            _ => {
                self.end_group();
                let mut first = batch.slice(0, 1);
                first.columns.truncate(self.row_layouts.len());
                let row = unsafe_rows(&first, &self.row_layouts, 0).columns.remove(0);
                self.steps.push((Kind::NewFile(true), row.as_binary_view().value(0).into()));
                self.max_file_rows
            }
        };
        let run = keys.iter().take(room).take_while(|&&key| key == keys[0]).count();
        let (columns, mut pages) = (batch.slice(0, run).pick(&self.data_columns), Pages::new());
        let rows = match self.group.write(&columns, run, &mut pages) {
            Ok(rows) => rows,
            Err(Ancient(leaf)) => {
                self.steps.push((Kind::AncientLeaf(leaf as u32), Vec::new()));
                self.is_refused = true;
                return batch.rows;
            }
        };
        self.add(pages);
        self.file = Some((keys[0], room - rows));
        // A smaller row group is how a write spills.
        if self.group.is_full() || !self.context.reserve(&mut self.reservation, self.group.memory())
        {
            self.end_group();
        }
        rows
    }
}

impl Transform for Write {
    fn push(&mut self, batch: Batch) -> Result<()> {
        let keys = self.keys.insert(&batch.pick(&self.key_columns), batch.rows);
        self.input = Some((batch, keys, 0)).filter(|_| !self.is_refused);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if !self.is_refused {
            self.end_group();
        }
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        while self.steps.is_empty() {
            let Some((batch, keys, done)) = self.input.take() else { return Ok(None) };
            let done = done + self.write(&batch.slice(done, batch.rows - done), &keys[done..]);
            self.input = (done < batch.rows).then_some((batch, keys, done));
        }
        let (kinds, contents): (Vec<_>, Vec<_>) = self.steps.drain(..).unzip();
        let (rows, mut kinds) = (kinds.len(), kinds.into_iter());
        let steps = build(rows, None, |_, out| {
            WriteStep { kind: kinds.next() }.encode(out).expect("a vector grows")
        });
        let views = contents.iter().enumerate().map(|(index, own)| view(own, index, 0, own.len()));
        let (views, buffers) = (views.collect(), contents.into_iter().map(Buffer::from_vec));
        Ok(Some(Batch {
            columns: vec![steps, Strings::array(views, buffers.collect(), None)],
            rows,
        }))
    }
}
