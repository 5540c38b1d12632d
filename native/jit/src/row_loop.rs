//! Emits a whole loop: its entry, the filters and sink for each row, its back edge and its exits.
//!
//! A loop is `fn(parameters: *const u64, rows: usize)`, and is given at least one row. It returns
//! nothing, as tying its counter to the result's register would put moves on its back edge.

use std::collections::HashMap;

use bellows_expr::{NodeId, Program};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Block, Function, InstBuilder, Value};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

use crate::emitter::{Emitter, Parameter};
use crate::sink::State;
use crate::{Sink, cache};

pub struct Emitted {
    pub function: Function,
    pub parameters: Vec<Parameter>,
}

/// With more than one of `copies`, the rows go that many at a time for as long as they can.
pub fn emit(
    program: &Program,
    inputs: &[NodeId],
    filters: &[NodeId],
    sink: &Sink,
    has_nulls: bool,
    copies: usize,
) -> Emitted {
    let mut function = Function::new();
    function.signature.call_conv = CallConv::SystemV;
    function.signature.params = vec![AbiParam::new(I64); 2];
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut function, &mut context);
    let [entry, body, end, exit] = [(); 4].map(|()| builder.create_block());
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let (base, rows) = (builder.block_params(entry)[0], builder.block_params(entry)[1]);
    let (known, parameters) = (HashMap::new(), Vec::new());
    let mut emitter = Emitter {
        builder,
        program,
        inputs,
        has_nulls,
        known,
        row: rows,
        parameters,
        base,
        spare: 0,
        exit,
    };

    let counter = emitter.counter();
    let counts: Vec<_> = (0..filters.len().max(1)).map(|_| emitter.counter()).collect();
    let single = emitter.open_sink(sink, counts.len());
    let (shared, spare) = (emitter.parameters.len(), emitter.spare);
    let take_row = |emitter: &mut Emitter| {
        // Every copy asks for the same parameters, and gets the same words.
        emitter.parameters.truncate(shared);
        emitter.spare = spare;
        emitter.take_row(filters, sink, &single, counter, &counts);
    };
    if copies > 1 {
        let [unrolled, rest] = [(); 2].map(|()| emitter.builder.create_block());
        let limit = emitter.builder.ins().iadd_imm_s(rows, 1 - copies as i64);
        emitter.branch_if_below(counter, limit, unrolled, rest);
        emitter.builder.switch_to_block(unrolled);
        (0..copies).for_each(|_| take_row(&mut emitter));
        emitter.branch_if_below(counter, limit, unrolled, rest);
        emitter.builder.switch_to_block(rest);
        emitter.branch_if_below(counter, rows, body, end);
    } else {
        emitter.builder.ins().jump(body, &[]);
    }
    emitter.builder.switch_to_block(body);
    take_row(&mut emitter);
    emitter.branch_if_below(counter, rows, body, end);

    for block in [end, exit] {
        emitter.builder.switch_to_block(block);
        emitter.builder.set_cold_block(block);
        if block == exit {
            emitter.store_variables(Parameter::Stopped, [(0, counter)].into_iter());
        } else {
            emitter.store_variables(Parameter::GroupRows, single.registers.iter().copied());
        }
        emitter.store_variables(Parameter::Counts, counts.iter().copied().enumerate());
        emitter.builder.ins().return_(&[]);
    }
    let Emitter { mut builder, parameters, .. } = emitter;
    builder.seal_all_blocks();
    builder.finalize(cache::frontend_config());
    function.dfg.resolve_all_aliases();
    Emitted { function, parameters }
}

impl Emitter<'_> {
    /// Filters and consumes the row at `counter`, and moves on. `counts` are [`Parameter::Counts`].
    fn take_row(
        &mut self,
        filters: &[NodeId],
        sink: &Sink,
        single: &State,
        counter: Variable,
        counts: &[Variable],
    ) {
        let (passed, next) = (counts[0], self.builder.create_block());
        self.known.clear();
        self.row = self.builder.use_var(counter);
        for (index, &filter) in filters.iter().enumerate() {
            let holds = self.holds(filter);
            let rest = self.builder.create_block();
            if let Some(&count) = counts.get(index + 1) {
                let dropped = self.builder.create_block();
                self.builder.ins().brif(holds, rest, &[], dropped, &[]);
                self.builder.switch_to_block(dropped);
                self.increment(count);
                self.builder.ins().jump(next, &[]);
            } else {
                self.builder.ins().brif(holds, rest, &[], next, &[]);
            }
            self.builder.switch_to_block(rest);
            self.assume(filter);
        }
        let position = (!filters.is_empty()).then(|| self.builder.use_var(passed));
        self.consume(sink, single, position);
        self.increment(passed);
        self.builder.ins().jump(next, &[]);
        self.builder.switch_to_block(next);
        self.increment(counter);
    }

    fn branch_if_below(&mut self, counter: Variable, limit: Value, then: Block, otherwise: Block) {
        let row = self.builder.use_var(counter);
        let is_below = self.builder.ins().icmp(IntCC::SignedLessThan, row, limit);
        self.builder.ins().brif(is_below, then, &[], otherwise, &[]);
    }
}
