//! Callbacks: asks Spark to evaluate a call that has no kernel, or the rows that a kernel defers.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use bellows_plan::DataType;
use bellows_vector::{Batch, from_values, gather, set_bit_positions};

use crate::fault::{Evaluated, Fault};
use crate::vector::Vector;
use crate::{Evaluator, NodeId, Site};

/// One call for Spark to evaluate on some rows.
pub struct Request<'a> {
    pub site: Site,
    /// The call's arguments, without those that are literals in the plan. Has at least one row.
    pub args: Batch,
    /// The type of each column of `args`.
    pub types: Vec<DataType>,
    /// The `(row, column)` of each value in `args` that has a fault, in ascending order. Such a
    /// value throws only if Spark's code reads it.
    pub faulty: Vec<(usize, usize)>,
    pub result: &'a DataType,
    /// True if these are a kernel's deferred rows, and false if the call has no kernel.
    pub is_deferred: bool,
    /// True if Spark may stop at the first row that throws. The later rows no longer matter, and
    /// may be reported as having thrown too.
    pub stops: bool,
}

/// Spark's results for a [`Request`].
pub struct Response {
    pub values: ArrayRef,
    /// The rows that threw. If a row threw because Spark read an argument with a fault, the row is
    /// paired with that argument's column in [`Request::args`].
    pub raised: Vec<(usize, Option<usize>)>,
}

/// Evaluates calls with Spark's own code.
pub trait Callback: Send + Sync {
    /// Returns `None` if the callback itself failed. The JVM then throws its own exception in place
    /// of any error from the native library.
    fn evaluate(&self, request: Request) -> Option<Response>;
}

impl Evaluator<'_> {
    /// Has Spark evaluate `node` on every row. Spark's code decides which arguments it reads, so an
    /// argument's fault is kept only if Spark read that argument.
    #[inline(never)]
    pub(crate) fn call_back(&self, node: NodeId, args: Vec<Evaluated>) -> Evaluated {
        let (rows, sent_args) = (self.rows(), &self.program[node].callback_args);
        let call = self.program.as_call(node);
        if rows > 1 && call.is_some_and(|call| call.options.contains_key("sameForAllRows")) {
            let first = self.send_request(node, Batch { columns: Vec::new(), rows: 1 }, Vec::new());
            if first.raised.is_empty() {
                let vector = Vector { array: first.values, constant: true };
                return Evaluated::new(vector, Vec::new(), rows);
            }
        }
        let fault_positions = |(column, &arg): (usize, &usize)| {
            args[arg].faults.iter().map(move |fault| (fault.row, column))
        };
        let mut faulty: Vec<_> = sent_args.iter().enumerate().flat_map(fault_positions).collect();
        faulty.sort_unstable();
        let vectors: Vec<Vector> = args.iter().map(|arg| arg.vector.clone()).collect();
        let columns = sent_args.iter().map(|&arg| vectors[arg].to_array(rows)).collect();
        let Response { values, raised } = self.send_request(node, Batch { columns, rows }, faulty);

        let (mut faults, mut call_threw) = (Vec::new(), vec![false; rows]);
        for (row, column) in raised {
            let argument_fault = column.and_then(|column| sent_args.get(column)).and_then(|&arg| {
                let faults = &args[arg].faults;
                faults.get(faults.partition_point(|fault| fault.row < row))
            });
            call_threw[row] = argument_fault.is_none();
            faults.extend(argument_fault.cloned());
        }
        faults.extend(Fault::for_failed_rows(node, vectors, &call_threw.into()));
        Evaluated::new(Vector::column(values), faults, rows)
    }

    /// Has Spark evaluate the `deferred` rows, and merges its values into the kernel's `computed`
    /// array. Returns the merged array and the rows on which Spark threw.
    #[inline(never)]
    pub(crate) fn defer(
        &self,
        node: NodeId,
        args: &[Vector],
        computed: &ArrayRef,
        deferred: &BooleanBuffer,
    ) -> (ArrayRef, BooleanBuffer) {
        let rows = set_bit_positions(deferred);
        let column = |&arg: &usize| match &args[arg] {
            arg if arg.constant => arg.to_array(rows.len()),
            arg => gather(&arg.array, &rows),
        };
        let columns = self.program[node].callback_args.iter().map(column).collect();
        let response = self.send_request(node, Batch { columns, rows: rows.len() }, Vec::new());
        // Each pick is `(array, index)`: array 0 is the kernel's, and array 1 is Spark's.
        let mut picks: Vec<_> = (0..deferred.len()).map(|row| (0, row)).collect();
        rows.iter().enumerate().for_each(|(index, &row)| picks[row as usize] = (1, index));
        let arrays: [&dyn Array; 2] = [computed, &response.values];
        let merged = arrow_select::interleave::interleave(&arrays, &picks);
        let mut raised = vec![false; deferred.len()];
        response.raised.iter().for_each(|&(index, _)| raised[rows[index] as usize] = true);
        (merged.expect("the types are equal"), raised.into())
    }

    /// Sends one request. If there is no callback, or it fails, every row is reported as having
    /// thrown.
    fn send_request(&self, node: NodeId, args: Batch, faulty: Vec<(usize, usize)>) -> Response {
        let (program, rows) = (self.program, args.rows);
        let (call_node, result) = (&program[node], program.data_type(node));
        let types = call_node
            .callback_args
            .iter()
            .map(|&arg| program.data_type(call_node.expr.args()[arg]).clone());
        let stops = !self.may_discard_faults && call_node.callback_reason.is_some();
        let callback = program.callback.as_ref().zip(call_node.site).filter(|_| rows > 0);
        let response = callback.and_then(|(callback, site)| {
            callback.evaluate(Request {
                site,
                args,
                types: types.collect(),
                faulty,
                result,
                is_deferred: call_node.defers,
                stops,
            })
        });
        response.unwrap_or_else(|| Response {
            values: from_values(&vec![bellows_plan::Value::Null; rows], result.physical()),
            raised: (0..rows).map(|row| (row, None)).collect(),
        })
    }
}
