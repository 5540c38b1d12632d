//! Faults: errors as values. A fault records that a row failed, and in which call, without
//! throwing.

use std::rc::Rc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use bellows_plan::{DataType, Value};
use bellows_vector::value_at;

use crate::vector::Vector;
use crate::{NodeId, Program, Site};

/// An error that the query must throw: a call, and the argument values that it failed on. The JVM
/// evaluates Spark's expression on those values to get Spark's own exception.
#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    pub site: Site,
    pub function: String,
    pub args: Vec<(Value, DataType)>,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let args: Vec<String> =
            self.args.iter().map(|(value, data_type)| format!("{value}: {data_type}")).collect();
        write!(f, "{}({}) has no result", self.function, args.join(", "))
    }
}

impl std::error::Error for Failure {}

/// A row's pending error. It is thrown only if Spark would have evaluated the call on that row.
#[derive(Clone)]
pub struct Fault {
    /// The row's number in the current scope.
    pub row: usize,
    /// The failed call and its arguments.
    origin: Rc<(NodeId, Vec<Vector>)>,
    /// The row's number in the argument vectors of `origin`.
    origin_row: usize,
}

impl Fault {
    /// One fault for each row on which `node` failed.
    pub fn for_failed_rows(
        node: NodeId,
        args: Vec<Vector>,
        failed: &BooleanBuffer,
    ) -> impl Iterator<Item = Self> {
        let origin = Rc::new((node, args));
        failed.set_indices().map(move |row| Self { row, origin: origin.clone(), origin_row: row })
    }

    /// The same fault, with its row number translated to another scope.
    pub fn renumbered(self, to: impl FnOnce(usize) -> usize) -> Self {
        Self { row: to(self.row), ..self }
    }

    pub fn failure(&self, program: &Program) -> Failure {
        let (node, vectors) = &*self.origin;
        let call = program.as_call(*node).expect("only calls fail");
        let args = call.args.iter().zip(vectors).map(|(&arg, vector)| {
            let data_type = program.data_type(arg);
            (
                value_at(&vector.array, data_type.physical(), vector.index(self.origin_row)),
                data_type.clone(),
            )
        });
        let site = program[*node].site.expect("only a call from the serialised plan can throw");
        Failure { site, function: call.name.clone(), args: args.collect() }
    }
}

/// A node's values and faults. A row with a fault is null, so a call that short-circuits on a null
/// also short-circuits on an error.
#[derive(Clone)]
pub struct Evaluated {
    pub vector: Vector,
    /// Sorted by row, with at most one fault for each row.
    pub faults: Vec<Fault>,
}

impl Evaluated {
    /// If a row has several faults, keeps the one listed first. Callers list faults in Spark's
    /// order of evaluation.
    pub fn new(vector: Vector, mut faults: Vec<Fault>, rows: usize) -> Self {
        if faults.is_empty() {
            return vector.into();
        }
        faults.sort_by_key(|fault| fault.row);
        faults.dedup_by_key(|fault| fault.row);
        let array = nullify(&vector.into_array(rows), faulty_rows(&faults, rows));
        Self { vector: Vector::column(array), faults }
    }
}

impl From<Vector> for Evaluated {
    fn from(vector: Vector) -> Self {
        Self { vector, faults: Vec::new() }
    }
}

fn faulty_rows(faults: &[Fault], rows: usize) -> BooleanBuffer {
    let mut faulty = vec![false; rows];
    faults.iter().for_each(|fault| faulty[fault.row] = true);
    faulty.into()
}

/// Makes the given rows null.
pub fn nullify(array: &ArrayRef, rows: BooleanBuffer) -> ArrayRef {
    arrow_select::nullif::nullif(array, &BooleanArray::new(rows, None))
        .expect("the lengths are equal")
}
