//! Shares a segment's filters and values out between compiled loops and the evaluator.

use arrow_array::ArrayRef;
use bellows_expr::{Evaluator, Lookup, NodeId, Program};
use bellows_hash::KeyTable;
use bellows_jit::{Coverage, Loop, Sink};
use bellows_plan::{Metric, Physical};

use crate::context::Context;

/// More calls than this go to a further loop, as compile time grows faster than a loop's size.
const LOOP_CALLS: usize = 64;
/// The most batches that a loop sits out after it has stopped early.
const MAX_REST: u32 = 256;

/// A filter, and its place among the segment's.
pub type Filter = (usize, NodeId);

/// Where the passes over one batch record what they did.
pub struct Tally<'a> {
    pub context: &'a Context,
    /// For each of the segment's filters, the rows that it dropped.
    pub dropped: &'a mut [usize],
}

/// A loop that rests, for longer each time, while it keeps stopping early.
pub struct Compiled {
    code: Loop,
    places: Vec<usize>,
    resting: u32,
    next_rest: u32,
}

impl Compiled {
    pub fn ir(&self, program: &Program) -> String {
        self.code.ir(program)
    }

    pub fn inputs(&self) -> &[NodeId] {
        self.code.inputs()
    }

    pub fn is_due(&mut self) -> bool {
        self.resting = self.resting.saturating_sub(1);
        self.resting == 0
    }

    /// Updates groups, and returns how many rows it dealt with.
    pub fn update(
        &mut self,
        program: &Program,
        (inputs, rows): (&[ArrayRef], usize),
        (table, ids): (&mut KeyTable, &[u32]),
        tally: &mut Tally,
    ) -> usize {
        if rows == 0 {
            return 0;
        }
        let done = self.code.update(program, inputs, rows, table, ids);
        self.record(done, rows, tally);
        done
    }

    fn select(&mut self, program: &Program, evaluator: &mut Evaluator, tally: &mut Tally) -> bool {
        let inputs = evaluator.columns(self.code.inputs());
        let rows = evaluator.rows();
        let selected = self.code.select(program, &inputs, rows);
        self.record(if selected.is_some() { rows } else { 0 }, rows, tally);
        let Some(selected) = selected else { return false };
        if let Some(rows) = selected.rows {
            evaluator.keep(rows);
        }
        for (&node, array) in self.code.outputs().iter().zip(selected.outputs) {
            evaluator.provide(node, array);
        }
        true
    }

    fn record(&mut self, done: usize, rows: usize, tally: &mut Tally) {
        self.resting = if done == rows { 0 } else { self.next_rest };
        self.next_rest = (2 * self.resting).clamp(1, MAX_REST);
        if done > 0 {
            self.places
                .iter()
                .zip(self.code.dropped(done))
                .for_each(|(&place, rows)| tally.dropped[place] += rows);
        }
        let compilations = std::mem::take(&mut self.code.compilations);
        tally.context.add(Metric::Compilations, compilations.count as usize);
        tally.context.add(Metric::CompileNanos, compilations.time.as_nanos() as usize);
        tally.context.add(Metric::CompiledRows, done);
    }
}

/// Filters that a loop applies if it can, and the evaluator otherwise.
struct Pass {
    filters: Vec<Filter>,
    compiled: Option<Compiled>,
}

#[derive(Default)]
pub struct Passes(Vec<Pass>);

impl Passes {
    /// Drops the rows that fail the filters, and hands computed values to the evaluator.
    pub fn run(&mut self, program: &Program, evaluator: &mut Evaluator, tally: &mut Tally) {
        for Pass { filters, compiled } in &mut self.0 {
            if evaluator.rows() == 0
                || compiled
                    .as_mut()
                    .is_some_and(|code| code.is_due() && code.select(program, evaluator, tally))
            {
                continue;
            }
            for &(place, filter) in filters.iter() {
                let before = evaluator.unfinished_rows();
                if evaluator.rows() > 0 {
                    evaluator.filter(filter);
                    tally.dropped[place] += before - evaluator.unfinished_rows();
                }
            }
        }
    }

    pub fn loops(&self, program: &Program) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|pass| pass.compiled.as_ref()).map(|code| code.ir(program))
    }
}

pub struct Planner<'a> {
    program: &'a Program,
    coverage: Coverage,
    pub jit: bool,
}

impl<'a> Planner<'a> {
    pub fn new(program: &'a Program, jit: bool) -> Self {
        Self { program, coverage: Coverage::default(), jit }
    }

    pub fn compile(&mut self, filters: &[Filter], sink: Sink) -> Compiled {
        let (places, nodes) = filters.iter().copied().unzip();
        let code = Loop::new(self.program, &mut self.coverage, nodes, sink);
        Compiled { code, places, resting: 0, next_rest: 1 }
    }

    /// Passes for the first filters, and the last ones, which a loop that computes `values` can apply.
    pub fn split(&mut self, filters: &[Filter], values: &[NodeId]) -> (Passes, Vec<Filter>) {
        let (mut passes, mut pending) = (Passes::default(), Vec::new());
        for &(place, filter) in filters {
            let compiles = self.compiles(filter);
            let size: usize =
                pending.iter().map(|&(_, node): &Filter| self.program[node].calls).sum();
            if !compiles || size > LOOP_CALLS || self.needs_evaluator(&[filter]) {
                self.add(&mut passes, std::mem::take(&mut pending), Vec::new());
            }
            match compiles {
                true => pending.push((place, filter)),
                false => passes.0.push(Pass { filters: vec![(place, filter)], compiled: None }),
            }
        }
        if self.needs_evaluator(values) {
            self.add(&mut passes, std::mem::take(&mut pending), Vec::new());
        }
        (passes, pending)
    }

    /// Passes that apply `filters` and compute as many of `values` as compile.
    pub fn passes(&mut self, filters: &[Filter], values: &[NodeId]) -> Passes {
        let program = self.program;
        let mut computed: Vec<NodeId> = values.to_vec();
        computed.retain(|&node| {
            self.compiles(node) && program.data_type(node).physical() != Physical::Bytes
        });
        computed.sort_unstable();
        computed.dedup();
        let (mut passes, mut pending) = self.split(filters, &computed);
        let (mut outputs, mut size) = (Vec::new(), 0);
        for node in computed {
            if size + program[node].calls > LOOP_CALLS {
                self.add(&mut passes, std::mem::take(&mut pending), std::mem::take(&mut outputs));
                size = 0;
            }
            size += program[node].calls;
            outputs.push(node);
        }
        self.add(&mut passes, pending, outputs);
        passes
    }

    fn compiles(&mut self, node: NodeId) -> bool {
        self.jit && self.coverage.compiles(self.program, node)
    }

    /// Whether a loop over `nodes` takes input that is better computed after pending filters than before.
    fn needs_evaluator(&mut self, nodes: &[NodeId]) -> bool {
        let inputs = self.coverage.inputs(self.program, nodes);
        inputs.into_iter().any(|input| self.program.as_call(input).is_some())
    }

    fn add(&mut self, passes: &mut Passes, filters: Vec<Filter>, mut outputs: Vec<NodeId>) {
        let program = self.program;
        // A probe's result is needed again to fetch the build side's columns.
        for &(_, filter) in &filters {
            let args = program[filter].expr.args().iter().copied();
            let probes = args.filter(|&arg| matches!(program[arg].lookup, Some(Lookup::Probe(_))));
            outputs.extend(probes.filter(|&probe| self.compiles(probe)));
        }
        // Cranelift does not vectorise, so tests of what the evaluator holds anyway are its own.
        let mut is_simple = |&(_, filter): &Filter| {
            program[filter].expr.args().iter().all(|&arg| !self.compiles(arg))
        };
        let is_compiled = !outputs.is_empty() || !filters.iter().all(&mut is_simple);
        let compiled = is_compiled.then(|| self.compile(&filters, Sink::Rows(outputs)));
        passes.0.push(Pass { filters, compiled });
    }
}
