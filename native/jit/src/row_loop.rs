//! Emits a whole loop: its entry, the filters and sink for each row, the back edge and the exits.
//!
//! A loop has the signature `fn(parameters: *const u64, rows: usize)`, and needs at least one row.
//! It reports where it stopped through a parameter. Returning the row counter would tie the counter
//! to the return register, which would add moves to the back edge.

use std::collections::HashMap;

use bellows_expr::{NodeId, Program};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Block, Function, InstBuilder, Value};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

use crate::emitter::{Emitter, Parameter};
use crate::sink::GroupState;
use crate::{Sink, cache};

/// A loop's IR, and the parameters that its caller must supply, in order.
pub struct EmittedLoop {
    pub function: Function,
    pub parameters: Vec<Parameter>,
}

/// Emits a loop. If `unroll_factor` is above one, an unrolled loop takes that many rows per
/// iteration, and a plain loop takes the remaining rows.
pub fn emit(
    program: &Program,
    inputs: &[NodeId],
    filters: &[NodeId],
    sink: &Sink,
    has_nulls: bool,
    unroll_factor: usize,
) -> EmittedLoop {
    let mut function = Function::new();
    function.signature.call_conv = CallConv::SystemV;
    function.signature.params = vec![AbiParam::new(I64); 2];
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut function, &mut context);
    let [entry, body, end, stop_block] = [(); 4].map(|()| builder.create_block());
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let (parameters_address, rows) =
        (builder.block_params(entry)[0], builder.block_params(entry)[1]);
    let (emitted, parameters) = (HashMap::new(), Vec::new());
    let mut emitter = Emitter {
        builder,
        program,
        inputs,
        has_nulls,
        emitted,
        row: rows,
        parameters,
        parameters_address,
        spare_registers: 0,
        stop_block,
    };

    let row_counter = emitter.declare_counter();
    let counts: Vec<_> = (0..filters.len().max(1)).map(|_| emitter.declare_counter()).collect();
    let single_group = emitter.load_single_group(sink, counts.len());
    let (shared_parameters, spare_registers) = (emitter.parameters.len(), emitter.spare_registers);
    let process_row = |emitter: &mut Emitter| {
        // Every unrolled copy requests the same parameters, so let the copies share their positions
        // in the parameter array.
        emitter.parameters.truncate(shared_parameters);
        emitter.spare_registers = spare_registers;
        emitter.process_row(filters, sink, &single_group, row_counter, &counts);
    };
    if unroll_factor > 1 {
        let [unrolled, rest] = [(); 2].map(|()| emitter.builder.create_block());
        // A row below `limit` has at least `unroll_factor` rows left, counting itself.
        let limit = emitter.builder.ins().iadd_imm_s(rows, 1 - unroll_factor as i64);
        emitter.branch_if_below(row_counter, limit, unrolled, rest);
        emitter.builder.switch_to_block(unrolled);
        (0..unroll_factor).for_each(|_| process_row(&mut emitter));
        emitter.branch_if_below(row_counter, limit, unrolled, rest);
        emitter.builder.switch_to_block(rest);
        emitter.branch_if_below(row_counter, rows, body, end);
    } else {
        emitter.builder.ins().jump(body, &[]);
    }
    emitter.builder.switch_to_block(body);
    process_row(&mut emitter);
    emitter.branch_if_below(row_counter, rows, body, end);

    // A loop that finishes writes its register state back to the table. A loop that stops early
    // reports the row instead. Both report the filter counts.
    for block in [end, stop_block] {
        emitter.builder.switch_to_block(block);
        emitter.builder.set_cold_block(block);
        if block == stop_block {
            emitter.store_variables(Parameter::StopRow, [(0, row_counter)].into_iter());
        } else {
            emitter.store_variables(Parameter::GroupRows, single_group.registers.iter().copied());
        }
        emitter.store_variables(Parameter::Counts, counts.iter().copied().enumerate());
        emitter.builder.ins().return_(&[]);
    }
    let Emitter { mut builder, parameters, .. } = emitter;
    builder.seal_all_blocks();
    builder.finalize(cache::frontend_config());
    function.dfg.resolve_all_aliases();
    EmittedLoop { function, parameters }
}

impl Emitter<'_> {
    /// Emits the filters and the sink for the row at `row_counter`, and then increments the
    /// counter. `counts` holds the variables of [`Parameter::Counts`].
    fn process_row(
        &mut self,
        filters: &[NodeId],
        sink: &Sink,
        single_group: &GroupState,
        row_counter: Variable,
        counts: &[Variable],
    ) {
        let (passed, next) = (counts[0], self.builder.create_block());
        self.emitted.clear();
        self.row = self.builder.use_var(row_counter);
        for (index, &filter) in filters.iter().enumerate() {
            let is_true = self.is_true(filter);
            let rest = self.builder.create_block();
            // The last filter has no counter. `Loop::dropped` derives its count from the others.
            if let Some(&count) = counts.get(index + 1) {
                let dropped = self.builder.create_block();
                self.builder.ins().brif(is_true, rest, &[], dropped, &[]);
                self.builder.switch_to_block(dropped);
                self.increment(count);
                self.builder.ins().jump(next, &[]);
            } else {
                self.builder.ins().brif(is_true, rest, &[], next, &[]);
            }
            self.builder.switch_to_block(rest);
            self.assume_true(filter);
        }
        let position = (!filters.is_empty()).then(|| self.builder.use_var(passed));
        self.consume(sink, single_group, position);
        self.increment(passed);
        self.builder.ins().jump(next, &[]);
        self.builder.switch_to_block(next);
        self.increment(row_counter);
    }

    fn branch_if_below(
        &mut self,
        row_counter: Variable,
        limit: Value,
        then: Block,
        otherwise: Block,
    ) {
        let row = self.builder.use_var(row_counter);
        let is_below = self.builder.ins().icmp(IntCC::SignedLessThan, row, limit);
        self.builder.ins().brif(is_below, then, &[], otherwise, &[]);
    }
}
