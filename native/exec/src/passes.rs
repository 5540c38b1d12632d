//! Divides a segment's filters and expressions between compiled loops and the evaluator.
//!
//! A segment runs as a sequence of passes over each batch. A pass applies some filters and may
//! compute some values. If its compiled loop gives up on a batch, the evaluator does the work.

use arrow_array::ArrayRef;
use bellows_expr::{Evaluator, Lookup, NodeId, Program};
use bellows_hash::KeyTable;
use bellows_jit::{Coverage, Loop, Sink};
use bellows_plan::{Metric, PhysicalType};

use crate::context::Context;

/// Calls beyond this number go into another loop, because compile time grows faster than the size
/// of a loop.
const MAX_LOOP_CALLS: usize = 64;
/// The longest backoff, in batches, of a loop that keeps stopping early.
const MAX_BACKOFF: u32 = 256;

/// A filter's index among the segment's filters, and its predicate.
pub type Filter = (usize, NodeId);

/// Collects the metrics of the passes over one batch.
pub struct PassMetrics<'a> {
    pub context: &'a Context,
    /// The number of rows that each of the segment's filters dropped.
    pub dropped: &'a mut [usize],
}

/// A compiled loop with exponential backoff.
///
/// The loop is speculative, and stops early at a row that it cannot handle, such as one that
/// overflows. While it keeps stopping, it is skipped for more and more batches.
pub struct CompiledLoop {
    code: Loop,
    /// For each of the loop's filters, its index among the segment's filters.
    filter_indices: Vec<usize>,
    /// Counts down the batches until the loop is tried again.
    backoff: u32,
    /// The backoff to apply if the loop stops early again.
    next_backoff: u32,
}

impl CompiledLoop {
    pub fn ir(&self, program: &Program) -> String {
        self.code.ir(program)
    }

    pub fn inputs(&self) -> &[NodeId] {
        self.code.inputs()
    }

    /// Counts one batch off the backoff, and returns whether to try the loop on this batch.
    pub fn should_try(&mut self) -> bool {
        self.backoff = self.backoff.saturating_sub(1);
        self.backoff == 0
    }

    /// Runs a loop that updates aggregates, and returns how many of the leading rows it processed.
    /// `ids` has each row's group, if the caller has looked the groups up.
    pub fn update(
        &mut self,
        program: &Program,
        (inputs, rows): (&[ArrayRef], usize),
        (table, ids): (&mut KeyTable, &[u32]),
        metrics: &mut PassMetrics,
    ) -> usize {
        if rows == 0 {
            return 0;
        }
        let done = self.code.update(program, inputs, rows, table, ids);
        self.record(done, rows, metrics);
        done
    }

    /// Runs a loop that filters and projects, and passes its results to the evaluator. Returns
    /// false if the loop gave up, which leaves the whole batch to the evaluator.
    fn select(
        &mut self,
        program: &Program,
        evaluator: &mut Evaluator,
        metrics: &mut PassMetrics,
    ) -> bool {
        let inputs = evaluator.columns(self.code.inputs());
        let rows = evaluator.rows();
        let selected = self.code.select(program, &inputs, rows);
        self.record(if selected.is_some() { rows } else { 0 }, rows, metrics);
        let Some(selected) = selected else { return false };
        if let Some(rows) = selected.rows {
            evaluator.keep(rows);
        }
        for (&node, array) in self.code.outputs().iter().zip(selected.outputs) {
            evaluator.provide(node, array);
        }
        true
    }

    /// Updates the backoff and the metrics after the loop has processed `done` of `rows` rows.
    fn record(&mut self, done: usize, rows: usize, metrics: &mut PassMetrics) {
        self.backoff = if done == rows { 0 } else { self.next_backoff };
        self.next_backoff = (2 * self.backoff).clamp(1, MAX_BACKOFF);
        if done > 0 {
            self.filter_indices
                .iter()
                .zip(self.code.dropped(done))
                .for_each(|(&index, rows)| metrics.dropped[index] += rows);
        }
        let compilations = std::mem::take(&mut self.code.compilations);
        metrics.context.add(Metric::Compilations, compilations.count as usize);
        metrics.context.add(Metric::CompileNanos, compilations.time.as_nanos() as usize);
        metrics.context.add(Metric::CompiledRows, done);
    }
}

/// Filters that the compiled loop applies if it can, and that the evaluator applies otherwise.
struct Pass {
    filters: Vec<Filter>,
    compiled: Option<CompiledLoop>,
}

#[derive(Default)]
pub struct Passes(Vec<Pass>);

impl Passes {
    /// Drops the rows that fail the filters, and gives the evaluator the values that the loops
    /// compute.
    pub fn run(&mut self, program: &Program, evaluator: &mut Evaluator, metrics: &mut PassMetrics) {
        for Pass { filters, compiled } in &mut self.0 {
            if evaluator.rows() == 0
                || compiled.as_mut().is_some_and(|code| {
                    code.should_try() && code.select(program, evaluator, metrics)
                })
            {
                continue;
            }
            for &(index, filter) in filters.iter() {
                let before = evaluator.unfinished_rows();
                if evaluator.rows() > 0 {
                    evaluator.filter(filter);
                    metrics.dropped[index] += before - evaluator.unfinished_rows();
                }
            }
        }
    }

    /// The Cranelift IR of each compiled loop.
    pub fn loops(&self, program: &Program) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|pass| pass.compiled.as_ref()).map(|code| code.ir(program))
    }
}

/// Decides which filters and values go into which pass.
pub struct PassPlanner<'a> {
    program: &'a Program,
    coverage: Coverage,
    /// Whether loops may be compiled.
    pub jit: bool,
}

impl<'a> PassPlanner<'a> {
    pub fn new(program: &'a Program, jit: bool) -> Self {
        Self { program, coverage: Coverage::default(), jit }
    }

    pub fn compile(&mut self, filters: &[Filter], sink: Sink) -> CompiledLoop {
        let (filter_indices, nodes) = filters.iter().copied().unzip();
        let code = Loop::new(self.program, &mut self.coverage, nodes, sink);
        CompiledLoop { code, filter_indices, backoff: 0, next_backoff: 1 }
    }

    /// Plans passes for the leading filters. Also returns the trailing filters, which the caller
    /// can fuse into the loop that computes `values`.
    pub fn split(&mut self, filters: &[Filter], values: &[NodeId]) -> (Passes, Vec<Filter>) {
        let (mut passes, mut pending) = (Passes::default(), Vec::new());
        for &(index, filter) in filters {
            let compiles = self.compiles(filter);
            let size: usize =
                pending.iter().map(|&(_, node): &Filter| self.program[node].calls).sum();
            if !compiles || size > MAX_LOOP_CALLS || self.needs_evaluator(&[filter]) {
                self.add_pass(&mut passes, std::mem::take(&mut pending), Vec::new());
            }
            match compiles {
                true => pending.push((index, filter)),
                false => passes.0.push(Pass { filters: vec![(index, filter)], compiled: None }),
            }
        }
        if self.needs_evaluator(values) {
            self.add_pass(&mut passes, std::mem::take(&mut pending), Vec::new());
        }
        (passes, pending)
    }

    /// Plans passes that apply all the `filters`, and compute those `values` that can be compiled.
    pub fn passes(&mut self, filters: &[Filter], values: &[NodeId]) -> Passes {
        let program = self.program;
        let mut computed: Vec<NodeId> = values.to_vec();
        computed.retain(|&node| {
            self.compiles(node) && program.data_type(node).physical() != PhysicalType::Bytes
        });
        computed.sort_unstable();
        computed.dedup();
        let (mut passes, mut pending) = self.split(filters, &computed);
        let (mut outputs, mut size) = (Vec::new(), 0);
        for node in computed {
            if size + program[node].calls > MAX_LOOP_CALLS {
                self.add_pass(
                    &mut passes,
                    std::mem::take(&mut pending),
                    std::mem::take(&mut outputs),
                );
                size = 0;
            }
            size += program[node].calls;
            outputs.push(node);
        }
        self.add_pass(&mut passes, pending, outputs);
        passes
    }

    fn compiles(&mut self, node: NodeId) -> bool {
        self.jit && self.coverage.compiles(self.program, node)
    }

    /// Whether a loop over `nodes` has an input that the evaluator must compute. The pending
    /// filters should then run first, so that the input is computed for fewer rows.
    fn needs_evaluator(&mut self, nodes: &[NodeId]) -> bool {
        let inputs = self.coverage.inputs(self.program, nodes);
        inputs.into_iter().any(|input| self.program.as_call(input).is_some())
    }

    /// Appends a pass that applies `filters` and computes `outputs`.
    fn add_pass(&mut self, passes: &mut Passes, filters: Vec<Filter>, mut outputs: Vec<NodeId>) {
        let program = self.program;
        // Output a join probe's result, which is needed again to fetch the build side's columns.
        for &(_, filter) in &filters {
            let args = program[filter].expr.args().iter().copied();
            let probes = args.filter(|&arg| matches!(program[arg].lookup, Some(Lookup::Probe(_))));
            outputs.extend(probes.filter(|&probe| self.compiles(probe)));
        }
        // Cranelift does not vectorise, and the evaluator does. So a filter is left to the
        // evaluator if none of its arguments would be computed in the loop.
        let mut suits_evaluator = |&(_, filter): &Filter| {
            program[filter].expr.args().iter().all(|&arg| !self.compiles(arg))
        };
        let is_compiled = !outputs.is_empty() || !filters.iter().all(&mut suits_evaluator);
        let compiled = is_compiled.then(|| self.compile(&filters, Sink::Rows(outputs)));
        passes.0.push(Pass { filters, compiled });
    }
}
