//! One conjunct of a filter, bound on its own so that a scan can evaluate it on just the columns
//! that it reads.

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use bellows_memory::meter::Allowance;
use bellows_plan::{Expr, ExprKind, PlanError};
use bellows_vector::{Batch, EVALUATION_BYTES};

use crate::{Evaluator, NodeId, Program};

pub struct Predicate {
    program: Program,
    root: NodeId,
    columns: Vec<usize>,
}

impl Predicate {
    /// Binds `exprs[root]`, which is a boolean.
    pub fn new(exprs: &[Expr], root: usize) -> Result<Self, PlanError> {
        let mut is_used = vec![false; root + 1];
        is_used[root] = true;
        for index in (0..=root).rev() {
            if is_used[index] {
                exprs[index].args().iter().for_each(|&arg| is_used[arg] = true);
            }
        }
        // Copy the expressions under the root, and renumber them and their columns from zero.
        let (mut columns, mut types, mut used_exprs) = (Vec::new(), Vec::new(), Vec::new());
        let mut renumbered = vec![0; root + 1];
        for index in (0..=root).filter(|&index| is_used[index]) {
            let mut expr = exprs[index].clone();
            match &mut expr.kind {
                ExprKind::Column(column) => {
                    if !columns.contains(column) {
                        columns.push(*column);
                        types.push(expr.data_type.clone());
                    }
                    *column = columns.iter().position(|seen| seen == column).expect("just added");
                }
                ExprKind::Call(call) => {
                    call.args.iter_mut().for_each(|arg| *arg = renumbered[*arg])
                }
                ExprKind::Literal(_) => {}
            }
            renumbered[index] = used_exprs.len();
            used_exprs.push(expr);
        }
        let mut program = Program::new(&types);
        let nodes = program.bind(0, &used_exprs, &(0..types.len()).collect::<Vec<_>>())?;
        Ok(Self { program, root: nodes[used_exprs.len() - 1], columns })
    }

    /// The input columns that the predicate reads.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    pub fn can_fail(&self) -> bool {
        self.program[self.root].can_fail
    }

    pub fn needs_callback(&self) -> bool {
        self.program.needs_callback()
    }

    /// Returns the rows on which the predicate is true, given an array for each of
    /// [`Self::columns`]. A row with a fault does not pass. If the evaluation needs too much
    /// memory, every row passes, and the filter above the scan does the test instead.
    pub fn evaluate(&self, columns: &[ArrayRef], rows: usize) -> BooleanBuffer {
        let batch = Batch { columns: columns.to_vec(), rows };
        let evaluate = || Evaluator::new(&self.program, &batch).evaluate(self.root).vector;
        match Allowance::new(EVALUATION_BYTES).run(evaluate) {
            Ok(vector) => vector.rows_that_are(true, rows),
            Err(_) => BooleanBuffer::new_set(rows),
        }
    }
}
