//! Has Spark's own code evaluate a call that has no kernel, or the rows that a kernel leaves to it.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use bellows_plan::DataType;
use bellows_vector::{Batch, from_values, gather, set_rows};

use crate::fault::{Evaluated, Fault};
use crate::vector::Vector;
use crate::{Evaluator, NodeId, Site};

pub struct Request<'a> {
    pub site: Site,
    /// Those that are not literals in the plan. There is at least one row.
    pub args: Batch,
    pub types: Vec<DataType>,
    /// The row and column of each argument that raises if it is read, in ascending order.
    pub faulty: Vec<(usize, usize)>,
    pub result: &'a DataType,
    /// Whether a kernel has dealt with the call's other rows.
    pub is_deferred: bool,
    /// Whether no row after one that raises matters, so that they may be reported to raise too.
    pub stops: bool,
}

pub struct Response {
    pub values: ArrayRef,
    /// The rows that raised, each with the faulty argument that it read, if that is why.
    pub raised: Vec<(usize, Option<usize>)>,
}

pub trait Callback: Send + Sync {
    /// `None` if the host has failed, and will raise its own error in place of any other.
    fn evaluate(&self, request: Request) -> Option<Response>;
}

impl Evaluator<'_> {
    /// Spark's code decides which arguments it reads, and so whose faults count.
    #[inline(never)]
    pub(crate) fn call_back(&self, node: NodeId, args: Vec<Evaluated>) -> Evaluated {
        let (rows, passed) = (self.rows(), &self.program[node].passed);
        let faults_of = |(column, &arg): (usize, &usize)| {
            args[arg].faults.iter().map(move |fault| (fault.row, column))
        };
        let mut faulty: Vec<_> = passed.iter().enumerate().flat_map(faults_of).collect();
        faulty.sort_unstable();
        let vectors: Vec<Vector> = args.iter().map(|arg| arg.vector.clone()).collect();
        let columns = passed.iter().map(|&arg| vectors[arg].full(rows)).collect();
        let Response { values, raised } = self.ask(node, Batch { columns, rows }, faulty);

        let (mut faults, mut own) = (Vec::new(), vec![false; rows]);
        for (row, column) in raised {
            let of_arg = column.and_then(|column| passed.get(column)).and_then(|&arg| {
                let faults = &args[arg].faults;
                faults.get(faults.partition_point(|fault| fault.row < row))
            });
            own[row] = of_arg.is_none();
            faults.extend(of_arg.cloned());
        }
        faults.extend(Fault::of_call(node, vectors, &own.into()));
        Evaluated::new(Vector::column(values), faults, rows)
    }

    /// A kernel's result with Spark's values on the `deferred` rows, and those on which it raised.
    #[inline(never)]
    pub(crate) fn defer(
        &self,
        node: NodeId,
        args: &[Vector],
        computed: &ArrayRef,
        deferred: &BooleanBuffer,
    ) -> (ArrayRef, BooleanBuffer) {
        let rows = set_rows(deferred);
        let column = |&arg: &usize| match &args[arg] {
            arg if arg.constant => arg.full(rows.len()),
            arg => gather(&arg.array, &rows),
        };
        let columns = self.program[node].passed.iter().map(column).collect();
        let response = self.ask(node, Batch { columns, rows: rows.len() }, Vec::new());
        let mut picks: Vec<_> = (0..deferred.len()).map(|row| (0, row)).collect();
        rows.iter().enumerate().for_each(|(index, &row)| picks[row as usize] = (1, index));
        let arrays: [&dyn Array; 2] = [computed, &response.values];
        let merged = arrow_select::interleave::interleave(&arrays, &picks);
        let mut raised = vec![false; deferred.len()];
        response.raised.iter().for_each(|&(index, _)| raised[rows[index] as usize] = true);
        (merged.expect("the types are equal"), raised.into())
    }

    fn ask(&self, node: NodeId, args: Batch, faulty: Vec<(usize, usize)>) -> Response {
        let (program, rows) = (self.program, args.rows);
        let (own, result) = (&program[node], program.data_type(node));
        let types = own.passed.iter().map(|&arg| program.data_type(own.expr.args()[arg]).clone());
        let stops = !self.is_tolerant && own.callback_reason.is_some();
        let callback = program.callback.as_ref().zip(own.site).filter(|_| rows > 0);
        let response = callback.and_then(|(callback, site)| {
            callback.evaluate(Request {
                site,
                args,
                types: types.collect(),
                faulty,
                result,
                is_deferred: own.defers,
                stops,
            })
        });
        response.unwrap_or_else(|| Response {
            values: from_values(&vec![bellows_plan::Value::Null; rows], result.physical()),
            raised: (0..rows).map(|row| (row, None)).collect(),
        })
    }
}
