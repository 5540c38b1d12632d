//! Compiles a loop on first use, and calls it on the arrays of a batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{Buffer, MutableBuffer, NullBuffer, ScalarBuffer};
use bellows_expr::{Lookup, NodeId, Program};
use bellows_hash::KeyTable;
use bellows_plan::PhysicalType;
use bellows_vector::{match_native, pack_bits, primitive, unpack_bits, values};

use crate::cache::{self, Code};
use crate::emitter::Parameter;
use crate::row_loop::{EmittedLoop, emit};
use crate::{Coverage, Grouping, Sink};

/// An ungrouped aggregate's loop is unrolled if it has at most this many IR instructions. Such a
/// short loop is limited by instruction fetch, and Cranelift does not align loops.
const MAX_UNROLLED_INSTRUCTIONS: usize = 80;
/// The number of rows that an unrolled loop processes per iteration.
const UNROLL_FACTOR: usize = 4;

/// The number and total time of the compilations that missed the code cache.
#[derive(Debug, Default, Clone, Copy)]
pub struct Compilations {
    pub count: u64,
    pub time: Duration,
}

/// The result of a loop that outputs rows.
pub struct Selected {
    /// The selection vector of the rows that passed the filters, or `None` if every row passed.
    pub rows: Option<Vec<u32>>,
    /// The output columns, which hold only the rows that passed.
    pub outputs: Vec<ArrayRef>,
}

/// An uninitialised buffer into which a loop writes one column.
struct OutputBuffer {
    buffer: MutableBuffer,
    /// The offset in `buffer` at which the column starts.
    start: usize,
}

impl OutputBuffer {
    /// Allocations of equal size lie a multiple of the page size apart, so the values of one row
    /// would all map to the same CPU cache set. To avoid that, successive buffers start at
    /// different ones of the 64 cache lines in a page.
    fn new(bytes: usize) -> Self {
        static NEXT_CACHE_LINE: AtomicUsize = AtomicUsize::new(0);
        let start = NEXT_CACHE_LINE.fetch_add(1, Relaxed) % 64 * 64;
        let mut buffer = MutableBuffer::with_capacity(start + bytes);
        buffer.extend_zeros(start);
        Self { buffer, start }
    }

    fn address(&mut self) -> u64 {
        (self.buffer.as_mut_ptr() as usize + self.start) as u64
    }

    /// Converts the first `bytes` bytes of the column to an Arrow buffer.
    ///
    /// # Safety
    /// At least `bytes` bytes must have been written at [`Self::address`].
    unsafe fn assume_written(mut self, bytes: usize) -> Buffer {
        // SAFETY: `new` zeroed the bytes before `start`, and the caller guarantees the rest.
        unsafe { self.buffer.set_len(self.start + bytes) };
        Buffer::from(self.buffer).slice(self.start)
    }
}

/// A loop's machine code for inputs either with or without nulls.
struct CompiledVariant {
    code: Arc<Code>,
    parameters: Vec<Parameter>,
}

/// A loop that applies filters and then a sink to the nodes of one program. It has two variants,
/// for inputs with and without nulls, and compiles each one when it is first needed.
pub struct Loop {
    filters: Vec<NodeId>,
    sink: Sink,
    inputs: Vec<NodeId>,
    input_layouts: Vec<PhysicalType>,
    /// Indexed by whether the inputs have nulls. The outer `None` means not compiled yet, and the
    /// inner `None` means that the loop could not be compiled.
    variants: [Option<Option<CompiledVariant>>; 2],
    /// Keeps alive the join tables whose addresses are passed as parameters.
    tables: Vec<Lookup>,
    /// For each input, scratch space to unpack two bitmaps to one byte per row. Index 0 is for the
    /// validity, and index 1 for the values of a boolean input.
    unpacked_bitmaps: Vec<[Vec<u8>; 2]>,
    /// The validity bytes of an input that has no nulls.
    all_valid: Vec<u8>,
    /// What the last call stored for [`Parameter::Counts`].
    counts: Vec<usize>,
    pub compilations: Compilations,
}

impl Loop {
    pub fn new(
        program: &Program,
        coverage: &mut Coverage,
        filters: Vec<NodeId>,
        sink: Sink,
    ) -> Self {
        let mut roots = filters.clone();
        match &sink {
            Sink::Rows(outputs) => roots.extend(outputs),
            Sink::Update { grouping, updates, stride } => {
                if let Grouping::Keys(keys, _) = grouping {
                    roots.extend(keys);
                }
                assert!(
                    updates
                        .iter()
                        .all(|(accumulator, _)| accumulator.word + accumulator.words() <= *stride)
                );
                roots.extend(updates.iter().map(|(_, node)| node));
            }
        }
        let inputs = coverage.inputs(program, &roots);
        Self {
            input_layouts: inputs
                .iter()
                .map(|&input| program.data_type(input).physical())
                .collect(),
            unpacked_bitmaps: vec![Default::default(); inputs.len()],
            counts: vec![0; filters.len().max(1)],
            filters,
            sink,
            inputs,
            variants: [None, None],
            tables: Vec::new(),
            all_valid: Vec::new(),
            compilations: Compilations::default(),
        }
    }

    /// The nodes that the caller must evaluate and pass in as arrays, in this order.
    pub fn inputs(&self) -> &[NodeId] {
        &self.inputs
    }

    pub fn outputs(&self) -> &[NodeId] {
        if let Sink::Rows(outputs) = &self.sink { outputs } else { &[] }
    }

    /// How many rows each filter dropped in the last call. `rows` is the number of rows that the
    /// call processed.
    pub fn dropped(&self, rows: usize) -> impl Iterator<Item = usize> {
        let dropped_by_last = rows - self.counts.iter().sum::<usize>();
        self.counts[1..].iter().copied().chain([dropped_by_last]).take(self.filters.len())
    }

    /// The loop's Cranelift IR for inputs without nulls, before any unrolling.
    pub fn ir(&self, program: &Program) -> String {
        self.emit(program, false, 1).function.display().to_string()
    }

    fn emit(&self, program: &Program, has_nulls: bool, unroll_factor: usize) -> EmittedLoop {
        emit(program, &self.inputs, &self.filters, &self.sink, has_nulls, unroll_factor)
    }

    /// Runs a loop with a [`Sink::Rows`]. Returns `None` if the loop stopped early or could not be
    /// compiled, in which case the evaluator must process the whole batch.
    pub fn select(
        &mut self,
        program: &Program,
        inputs: &[ArrayRef],
        rows: usize,
    ) -> Option<Selected> {
        assert!(matches!(self.sink, Sink::Rows(_)));
        let layouts: Vec<PhysicalType> =
            self.outputs().iter().map(|&node| program.data_type(node).physical()).collect();
        assert!(!layouts.contains(&PhysicalType::Bytes), "a loop cannot output string views");
        // For each output: its values, and its validity bytes if the loop asks for them.
        let mut outputs: Vec<_> = layouts
            .iter()
            .map(|physical| (OutputBuffer::new(rows * physical.width()), None))
            .collect();
        let mut selection = Vec::<u32>::with_capacity(rows);
        let stop_row = self.call(program, inputs, rows, |parameter| match parameter {
            Parameter::Output(index) => outputs[index].0.address(),
            Parameter::OutputValidity(index) => {
                outputs[index].1.insert(OutputBuffer::new(rows)).address()
            }
            // `Parameter::Selection`, the only other parameter of this sink.
            _ => selection.as_mut_ptr() as u64,
        });
        if stop_row < rows {
            return None;
        }
        let passed = self.counts[0];
        let outputs = outputs.into_iter().zip(layouts).map(|((values, validity), physical)| {
            // SAFETY: the loop wrote a value for each row that passed.
            let values = unsafe { values.assume_written(passed * physical.width()) };
            let nulls = validity.map(|bytes: OutputBuffer| {
                // SAFETY: the loop requested this validity buffer, so it wrote a byte for each row
                // that passed.
                NullBuffer::new(pack_bits(&unsafe { bytes.assume_written(passed) }))
            });
            let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
            match_native!(physical, T => primitive(ScalarBuffer::<T>::from(values), nulls),
                _ => Arc::new(BooleanArray::new(pack_bits(&values), nulls)))
        });
        let outputs = outputs.collect();
        let rows = (passed < rows).then(|| {
            // SAFETY: rows were dropped, so the loop has filters, and a loop with filters writes
            // the index of each row that passed.
            unsafe { selection.set_len(passed) };
            selection
        });
        Some(Selected { rows, outputs })
    }

    /// Runs a loop with a [`Sink::Update`], and returns how many leading rows it processed. The
    /// evaluator must process the rest. `ids` holds each row's group id for [`Grouping::GroupIds`].
    pub fn update(
        &mut self,
        program: &Program,
        inputs: &[ArrayRef],
        rows: usize,
        table: &mut KeyTable,
        ids: &[u32],
    ) -> usize {
        let Sink::Update { grouping, stride, .. } = &self.sink else {
            panic!("`update` needs a loop with a `Sink::Update`")
        };
        assert_eq!(*stride, table.stride());
        assert!(match grouping {
            Grouping::Single => !table.is_empty(),
            Grouping::Keys(_, layout) => layout.words == table.layout().words,
            Grouping::GroupIds =>
                ids.len() == rows
                    && (ids.iter().fold(0, |max, &id| id.max(max)) as usize) < table.len(),
        });
        let (slots, group_rows) = table.slots_and_rows();
        // A single group takes a batch entirely or not at all, so save its state to undo an early
        // stop.
        let saved_state = matches!(grouping, Grouping::Single).then(|| group_rows.to_vec());
        let processed = self.call(program, inputs, rows, |parameter| match parameter {
            Parameter::GroupIds => ids.as_ptr() as u64,
            Parameter::Slots => slots.as_ptr() as u64,
            Parameter::SlotMask => slots.len() as u64 - 1,
            // `Parameter::GroupRows`, the only other parameter of this sink.
            _ => group_rows.as_mut_ptr() as u64,
        });
        let Some(saved_state) = saved_state.filter(|_| processed < rows) else { return processed };
        group_rows.copy_from_slice(&saved_state);
        0
    }

    /// Calls the compiled code, and returns the number of rows that it processed, which is zero if
    /// the loop could not be compiled. `sink_parameter` supplies the parameters that only the sink
    /// uses.
    fn call(
        &mut self,
        program: &Program,
        inputs: &[ArrayRef],
        rows: usize,
        mut sink_parameter: impl FnMut(Parameter) -> u64,
    ) -> usize {
        assert!(
            rows > 0
                && inputs.len() == self.inputs.len()
                && inputs.iter().all(|input| input.len() == rows)
        );
        let has_nulls = inputs.iter().any(|input| input.null_count() > 0);
        if self.variants[usize::from(has_nulls)].is_none() {
            self.variants[usize::from(has_nulls)] = Some(self.compile(program, has_nulls));
        }
        let Some(Some(variant)) = &self.variants[usize::from(has_nulls)] else { return 0 };
        self.all_valid.resize(self.all_valid.len().max(rows), 1);
        let unpacked = |bits, bytes: &mut Vec<u8>| {
            bytes.resize(bytes.len().max(rows.next_multiple_of(64)), 0);
            unpack_bits(bits, bytes);
            bytes.as_ptr() as u64
        };
        let mut stop_row = rows;
        let words = variant.parameters.iter().map(|&parameter| match parameter {
            Parameter::Word(word) => word,
            Parameter::StopRow => &raw mut stop_row as u64,
            Parameter::Counts => self.counts.as_mut_ptr() as u64,
            Parameter::Input(index) => match self.input_layouts[index] {
                PhysicalType::Bool => unpacked(
                    inputs[index].as_boolean().values(),
                    &mut self.unpacked_bitmaps[index][1],
                ),
                physical => values_address(&inputs[index], physical),
            },
            Parameter::InputValidity(index) => match inputs[index].nulls() {
                Some(nulls) if nulls.null_count() > 0 => {
                    unpacked(nulls.inner(), &mut self.unpacked_bitmaps[index][0])
                }
                _ => self.all_valid.as_ptr() as u64,
            },
            other => sink_parameter(other),
        });
        let words: Vec<u64> = words.collect();
        // SAFETY: each input has `rows` values in the layout that the code loads, and each output
        // has room for `rows` values. `update` has checked the table's rows and the group ids, and
        // `tables` keeps the join tables alive.
        unsafe { (variant.code.entry)(words.as_ptr(), rows) };
        stop_row
    }

    fn compile(&mut self, program: &Program, has_nulls: bool) -> Option<CompiledVariant> {
        let start = Instant::now();
        let mut emitted = self.emit(program, has_nulls, 1);
        if matches!(self.sink, Sink::Update { grouping: Grouping::Single, .. })
            && emitted.function.dfg.num_insts() <= MAX_UNROLLED_INSTRUCTIONS
        {
            emitted = self.emit(program, has_nulls, UNROLL_FACTOR);
        }
        let EmittedLoop { function, parameters } = emitted;
        self.tables.extend(program.lookups().cloned());
        let (code, is_new) = cache::get_or_compile(function);
        if is_new {
            self.compilations.count += 1;
            self.compilations.time += start.elapsed();
        }
        code.map(|code| CompiledVariant { code, parameters })
    }
}

/// The address of an array's values or views. Panics unless the array has the given layout.
pub(crate) fn values_address(array: &ArrayRef, physical: PhysicalType) -> u64 {
    match_native!(physical, T => values::<T>(array).as_ptr() as u64,
        _ => array.as_binary_view().views().as_ptr() as u64)
}
