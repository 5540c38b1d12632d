//! Evaluates the functions whose arguments guard one another: `AND`, `OR`, `CASE`, `COALESCE`, `IN`.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bellows_plan::{DataType, Value};
use bellows_vector::{from_values, gather};

use crate::fault::{Evaluated, Fault};
use crate::function::Form;
use crate::kernels::comparison::{Comparison, compare};
use crate::vector::{Vector, boolean};
use crate::{Evaluator, NodeId};

/// A result put together from the values that different rows chose.
struct Choices {
    /// The first is the null of the rows that chose nothing.
    arrays: Vec<ArrayRef>,
    /// For each row, an array and an index into it.
    picks: Vec<(usize, usize)>,
    faults: Vec<Fault>,
}

impl Choices {
    fn new(data_type: &DataType, rows: usize) -> Self {
        let null = from_values(&[Value::Null], data_type.physical());
        Self { arrays: vec![null], picks: vec![(0, 0); rows], faults: Vec::new() }
    }

    /// Gives each of `rows` the value of `vector` at the index paired with it.
    fn add(&mut self, vector: Vector, rows: impl Iterator<Item = (usize, usize)>) {
        for (index, row) in rows {
            self.picks[row] = (self.arrays.len(), vector.index(index));
        }
        self.arrays.push(vector.array);
    }

    fn finish(self) -> Evaluated {
        let arrays: Vec<&dyn Array> = self.arrays.iter().map(AsRef::as_ref).collect();
        let array = arrow_select::interleave::interleave(&arrays, &self.picks)
            .expect("the types are equal");
        Evaluated::new(Vector::column(array), self.faults, self.picks.len())
    }
}

impl Evaluator<'_> {
    pub(crate) fn evaluate_form(
        &mut self,
        form: Form,
        args: &[NodeId],
        result: &DataType,
    ) -> Evaluated {
        match form {
            Form::And => self.connective(args, false),
            Form::Or => self.connective(args, true),
            Form::CaseWhen => self.case_when(args, result),
            Form::Coalesce => self.coalesce(args, result),
            Form::In => self.in_list(args),
            Form::Try => self.tolerating(true, |own| own.evaluate(args[0])).vector.into(),
            Form::Lambda(lambda) => self.lambda(lambda, args, result),
            // Its lambda provides it, so only a malformed plan comes here.
            Form::Variable => Vector::null(result).into(),
        }
    }

    /// Evaluates `node` for the rows in `guard`, and adds their faults to `faults`. The vector
    /// has every row, with arbitrary values outside the guard.
    pub(crate) fn evaluate_where(
        &mut self,
        node: NodeId,
        guard: &BooleanBuffer,
        faults: &mut Vec<Fault>,
    ) -> Vector {
        let guarded = guard.count_set_bits();
        if guarded == 0 {
            return Vector::null(self.program.data_type(node));
        }
        // Picking rows out and putting them back costs about as much as a few cheap calls. But a
        // user's function can tell which rows it is called on, and a guard may be there to rule out
        // a huge value.
        let is_cheaper = self.program[node].calls <= 3 || guarded * 2 > guard.len();
        if guarded == guard.len() || (is_cheaper && self.program[node].is_light) {
            let evaluated = self.evaluate(node);
            faults.extend(evaluated.faults.into_iter().filter(|fault| guard.value(fault.row)));
            return evaluated.vector;
        }
        let rows: Vec<u32> = guard.set_indices_u32().collect();
        let evaluated = self.evaluate_on(node, &rows);
        faults.extend(evaluated.faults);
        let mut spread = vec![0; guard.len()];
        for (index, &row) in rows.iter().enumerate() {
            spread[row as usize] = evaluated.vector.index(index) as u32;
        }
        Vector::column(gather(&evaluated.vector.array, &spread))
    }

    /// `AND`, which `false` decides, or `OR`, which `true` does.
    #[inline(never)]
    fn connective(&mut self, args: &[NodeId], deciding: bool) -> Evaluated {
        let rows = self.rows();
        let Evaluated { vector: left, mut faults } = self.evaluate(args[0]);
        let decided = left.rows_that_are(deciding, rows);
        let right = self.evaluate_where(args[1], &!&decided, &mut faults);
        let decided = &decided | &right.rows_that_are(deciding, rows);
        let valid = &decided | &(&left.valid(rows) & &right.valid(rows));
        let bits = if deciding { decided } else { !&decided };
        Evaluated::new(Vector::column(boolean(bits, Some(NullBuffer::new(valid)))), faults, rows)
    }

    #[inline(never)]
    fn case_when(&mut self, args: &[NodeId], result: &DataType) -> Evaluated {
        let rows = self.rows();
        let mut choices = Choices::new(result, rows);
        let mut undecided = BooleanBuffer::new_set(rows);
        for branch in args.chunks(2) {
            let taken = match branch {
                [condition, _] => {
                    &undecided
                        & &self
                            .evaluate_where(*condition, &undecided, &mut choices.faults)
                            .rows_that_are(true, rows)
                }
                _ => undecided.clone(),
            };
            let taken_rows: Vec<u32> = taken.set_indices_u32().collect();
            if taken_rows.is_empty() {
                continue;
            }
            let value = self.evaluate_on(branch[branch.len() - 1], &taken_rows);
            choices.faults.extend(value.faults);
            choices.add(value.vector, taken_rows.iter().map(|&row| row as usize).enumerate());
            undecided = &undecided ^ &taken;
            if undecided.count_set_bits() == 0 {
                break;
            }
        }
        choices.finish()
    }

    #[inline(never)]
    fn coalesce(&mut self, args: &[NodeId], result: &DataType) -> Evaluated {
        let rows = self.rows();
        let mut choices = Choices::new(result, rows);
        let mut undecided = BooleanBuffer::new_set(rows);
        for &arg in args {
            let value = self.evaluate_where(arg, &undecided, &mut choices.faults);
            let taken = &undecided & &value.valid(rows);
            choices.add(value, taken.set_indices().map(|row| (row, row)));
            undecided = &undecided ^ &taken;
        }
        choices.finish()
    }

    /// Spark evaluates no item for a null value, and none after a match.
    #[inline(never)]
    fn in_list(&mut self, args: &[NodeId]) -> Evaluated {
        let rows = self.rows();
        let Evaluated { vector: value, mut faults } = self.evaluate(args[0]);
        let physical = self.program.data_type(args[0]).physical();
        let value = Vector::column(value.into_array(rows));
        let present = value.valid(rows);
        let (mut unmatched, mut no_null) = (present.clone(), present.clone());
        for &item in &args[1..] {
            let item = self.evaluate_where(item, &unmatched, &mut faults);
            let valid = item.valid(rows);
            unmatched = &unmatched
                & &!&(&compare(Comparison::Equal, physical, &value, &item, rows) & &valid);
            no_null = &no_null & &valid;
        }
        let matched = &present ^ &unmatched;
        let nulls = NullBuffer::new(&matched | &no_null);
        Evaluated::new(Vector::column(boolean(matched, Some(nulls))), faults, rows)
    }
}
