//! Calls a compiled loop on a batch's arrays.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{Buffer, MutableBuffer, NullBuffer, ScalarBuffer};
use bellows_expr::{Lookup, NodeId, Program};
use bellows_hash::KeyTable;
use bellows_plan::Physical;
use bellows_vector::{match_native, pack_bits, primitive, unpack_bits, values};

use crate::cache::{self, Code};
use crate::emitter::Parameter;
use crate::row_loop::{Emitted, emit};
use crate::{Coverage, Grouping, Sink};

/// An ungrouped loop of no more instructions is unrolled. Fetching them is what limits it, and
/// Cranelift does not align loops.
const SHORT_LOOP: usize = 80;

/// The compiling that the code cache did not spare.
#[derive(Debug, Default, Clone, Copy)]
pub struct Compilations {
    pub count: u64,
    pub time: Duration,
}

/// The rows that passed a loop's filters, if it has any, and its outputs for them.
pub struct Selected {
    pub rows: Option<Vec<u32>>,
    pub outputs: Vec<ArrayRef>,
}

/// Room for a loop to write a column in.
struct Output {
    buffer: MutableBuffer,
    start: usize,
}

impl Output {
    /// Equal allocations lie a multiple of a page apart, so a row's values would all fall in one
    /// set of the cache. Each column therefore starts at another line.
    fn new(bytes: usize) -> Self {
        static TURN: AtomicUsize = AtomicUsize::new(0);
        let start = TURN.fetch_add(1, Relaxed) % 64 * 64;
        let mut buffer = MutableBuffer::with_capacity(start + bytes);
        buffer.extend_zeros(start);
        Self { buffer, start }
    }

    fn address(&mut self) -> u64 {
        (self.buffer.as_mut_ptr() as usize + self.start) as u64
    }

    /// # Safety
    /// That many bytes must have been written at its address.
    unsafe fn written(mut self, bytes: usize) -> Buffer {
        // SAFETY: as the caller promises.
        unsafe { self.buffer.set_len(self.start + bytes) };
        Buffer::from(self.buffer).slice(self.start)
    }
}

struct Variant {
    code: Arc<Code>,
    parameters: Vec<Parameter>,
}

/// Filters and a sink over one program. It is compiled when first run, once for inputs that have
/// nulls and once for those that have none.
pub struct Loop {
    filters: Vec<NodeId>,
    sink: Sink,
    inputs: Vec<NodeId>,
    input_layouts: Vec<Physical>,
    variants: [Option<Option<Variant>>; 2],
    /// Keeps alive the tables whose addresses are among the parameters.
    tables: Vec<Lookup>,
    /// For each input: its validity, and if it is boolean its values, as bytes.
    bytes: Vec<[Vec<u8>; 2]>,
    ones: Vec<u8>,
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
                assert!(updates.iter().all(|(each, _)| each.word + each.words() <= *stride));
                roots.extend(updates.iter().map(|(_, node)| node));
            }
        }
        let inputs = coverage.inputs(program, &roots);
        Self {
            input_layouts: inputs
                .iter()
                .map(|&input| program.data_type(input).physical())
                .collect(),
            bytes: vec![Default::default(); inputs.len()],
            counts: vec![0; filters.len().max(1)],
            filters,
            sink,
            inputs,
            variants: [None, None],
            tables: Vec::new(),
            ones: Vec::new(),
            compilations: Compilations::default(),
        }
    }

    /// The nodes whose arrays it must be given.
    pub fn inputs(&self) -> &[NodeId] {
        &self.inputs
    }

    pub fn outputs(&self) -> &[NodeId] {
        if let Sink::Rows(outputs) = &self.sink { outputs } else { &[] }
    }

    /// How many rows each filter dropped in the last call, which dealt with `rows` rows.
    pub fn dropped(&self, rows: usize) -> impl Iterator<Item = usize> {
        let by_last = rows - self.counts.iter().sum::<usize>();
        self.counts[1..].iter().copied().chain([by_last]).take(self.filters.len())
    }

    /// Its Cranelift IR for inputs without nulls, before any unrolling.
    pub fn ir(&self, program: &Program) -> String {
        self.emit(program, false, 1).function.display().to_string()
    }

    fn emit(&self, program: &Program, has_nulls: bool, copies: usize) -> Emitted {
        emit(program, &self.inputs, &self.filters, &self.sink, has_nulls, copies)
    }

    /// Runs a loop that yields rows. `None` leaves the whole batch to the evaluator.
    pub fn select(
        &mut self,
        program: &Program,
        inputs: &[ArrayRef],
        rows: usize,
    ) -> Option<Selected> {
        assert!(matches!(self.sink, Sink::Rows(_)));
        let layouts: Vec<Physical> =
            self.outputs().iter().map(|&node| program.data_type(node).physical()).collect();
        assert!(!layouts.contains(&Physical::Bytes), "a view is nothing without its buffers");
        let mut outputs: Vec<_> =
            layouts.iter().map(|physical| (Output::new(rows * physical.width()), None)).collect();
        let mut selection = Vec::<u32>::with_capacity(rows);
        let stopped = self.call(program, inputs, rows, |parameter| match parameter {
            Parameter::Output(index) => outputs[index].0.address(),
            Parameter::OutputValidity(index) => {
                outputs[index].1.insert(Output::new(rows)).address()
            }
            _ => selection.as_mut_ptr() as u64,
        });
        if stopped < rows {
            return None;
        }
        let passed = self.counts[0];
        let outputs = outputs.into_iter().zip(layouts).map(|((values, validity), physical)| {
            // SAFETY: the loop wrote a value for each row that passed.
            let values = unsafe { values.written(passed * physical.width()) };
            // SAFETY: the loop asked for this buffer, so it wrote a byte for each row that passed.
            let nulls = validity
                .map(|bytes: Output| NullBuffer::new(pack_bits(&unsafe { bytes.written(passed) })));
            let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
            match_native!(physical, T => primitive(ScalarBuffer::<T>::from(values), nulls),
                _ => Arc::new(BooleanArray::new(pack_bits(&values), nulls)))
        });
        let outputs = outputs.collect();
        let rows = (passed < rows).then(|| {
            // SAFETY: rows were dropped, so there are filters, and the loop wrote those that passed.
            unsafe { selection.set_len(passed) };
            selection
        });
        Some(Selected { rows, outputs })
    }

    /// Runs a loop that updates groups, and returns how many of the rows it has dealt with.
    pub fn update(
        &mut self,
        program: &Program,
        inputs: &[ArrayRef],
        rows: usize,
        table: &mut KeyTable,
        ids: &[u32],
    ) -> usize {
        let Sink::Update { grouping, stride, .. } = &self.sink else {
            panic!("the loop updates nothing")
        };
        assert_eq!(*stride, table.stride());
        assert!(match grouping {
            Grouping::Single => !table.is_empty(),
            Grouping::Keys(_, layout) => layout.words == table.layout().words,
            Grouping::Given =>
                ids.len() == rows
                    && (ids.iter().fold(0, |max, &id| id.max(max)) as usize) < table.len(),
        });
        let (slots, group_rows) = table.slots_and_rows();
        let before = matches!(grouping, Grouping::Single).then(|| group_rows.to_vec());
        let done = self.call(program, inputs, rows, |parameter| match parameter {
            Parameter::GroupIds => ids.as_ptr() as u64,
            Parameter::Slots => slots.as_ptr() as u64,
            Parameter::SlotMask => slots.len() as u64 - 1,
            _ => group_rows.as_mut_ptr() as u64,
        });
        let Some(before) = before.filter(|_| done < rows) else { return done };
        group_rows.copy_from_slice(&before);
        0
    }

    fn call(
        &mut self,
        program: &Program,
        inputs: &[ArrayRef],
        rows: usize,
        mut of_sink: impl FnMut(Parameter) -> u64,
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
        self.ones.resize(self.ones.len().max(rows), 1);
        let unpacked = |bits, bytes: &mut Vec<u8>| {
            bytes.resize(bytes.len().max(rows.next_multiple_of(64)), 0);
            unpack_bits(bits, bytes);
            bytes.as_ptr() as u64
        };
        let mut stopped = rows;
        let words = variant.parameters.iter().map(|&parameter| match parameter {
            Parameter::Word(word) => word,
            Parameter::Stopped => &raw mut stopped as u64,
            Parameter::Counts => self.counts.as_mut_ptr() as u64,
            Parameter::Input(index) => match self.input_layouts[index] {
                Physical::Bool => {
                    unpacked(inputs[index].as_boolean().values(), &mut self.bytes[index][1])
                }
                physical => values_address(&inputs[index], physical),
            },
            Parameter::InputValidity(index) => match inputs[index].nulls() {
                Some(nulls) if nulls.null_count() > 0 => {
                    unpacked(nulls.inner(), &mut self.bytes[index][0])
                }
                _ => self.ones.as_ptr() as u64,
            },
            other => of_sink(other),
        });
        let words: Vec<u64> = words.collect();
        // SAFETY: each input has `rows` values of the layout that the code loads, each output has
        // room for as many, the table's rows and ids have been checked, and `tables` is alive.
        unsafe { (variant.code.entry)(words.as_ptr(), rows) };
        stopped
    }

    fn compile(&mut self, program: &Program, has_nulls: bool) -> Option<Variant> {
        let start = Instant::now();
        let mut emitted = self.emit(program, has_nulls, 1);
        if matches!(self.sink, Sink::Update { grouping: Grouping::Single, .. })
            && emitted.function.dfg.num_insts() <= SHORT_LOOP
        {
            emitted = self.emit(program, has_nulls, 4);
        }
        let Emitted { function, parameters } = emitted;
        self.tables.extend(program.lookups().cloned());
        let (code, is_new) = cache::code_for(function);
        if is_new {
            self.compilations.count += 1;
            self.compilations.time += start.elapsed();
        }
        code.map(|code| Variant { code, parameters })
    }
}

/// Where an array's values or views start. Panics unless it is in the given layout.
pub(crate) fn values_address(array: &ArrayRef, physical: Physical) -> u64 {
    match_native!(physical, T => values::<T>(array).as_ptr() as u64,
        _ => array.as_binary_view().views().as_ptr() as u64)
}
