//! Evaluates the higher-order functions. A lambda's body runs in a scope with a row for each element.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bellows_plan::{DataType, Value};
use bellows_vector::nested::{Lists, Part, pack_maps};
use bellows_vector::{BATCH_ROWS, primitive, repeat};

use crate::fault::{Evaluated, Fault};
use crate::function::Lambda;
use crate::vector::{Vector, boolean};
use crate::{Evaluator, NodeId};

/// The most elements that a body runs on at once.
const MAX_ELEMENTS: usize = 4 * BATCH_ROWS;

impl Evaluator<'_> {
    #[inline(never)]
    pub(crate) fn lambda(
        &mut self,
        lambda: Lambda,
        args: &[NodeId],
        result: &DataType,
    ) -> Evaluated {
        if let Lambda::Search(deciding) = lambda {
            return self.search(args, deciding);
        }
        let (rows, input) = (self.rows(), self.program.data_type(args[0]));
        let Evaluated { vector, mut faults } = self.evaluate(args[0]);
        let (lists, second) = variables(&vector.into_array(rows), input, args.len() > 3);
        let parents = lists.parents();
        let values: Vec<_> =
            [Some(lists.elements.clone()), second.clone()].into_iter().flatten().collect();
        let body = self.body(args, &parents, &values);
        let array = match (lambda, second.filter(|_| matches!(input, DataType::Map(_)))) {
            (Lambda::Transform, None) => lists.with(body.vector.array).pack(&result.children()[0]),
            (Lambda::Transform, Some(_)) => {
                pack_maps(&lists, &body.vector.array, result.children())
            }
            (_, values) => {
                let passes = body.vector.rows_that_are(true, parents.len());
                let kept = |elements: &ArrayRef| {
                    Lists::picked(elements, rows, lists.nulls.clone(), |row, picks| {
                        picks.extend(
                            lists.range(row).filter(|&at| passes.value(at)).map(|at| at as i32),
                        )
                    })
                };
                match values {
                    None => kept(&lists.elements).pack(&result.children()[0]),
                    Some(values) => pack_maps(
                        &kept(&lists.elements),
                        &kept(&values).elements,
                        result.children(),
                    ),
                }
            }
        };
        faults.extend(body.faults.into_iter().map(|fault| fault.moved(|at| parents[at] as usize)));
        Evaluated::new(Vector::column(array), faults, rows)
    }

    /// `exists` or `forall`. Spark stops at the element that decides, so each round takes as many
    /// elements of an undecided row as all the rounds before it.
    #[inline(never)]
    fn search(&mut self, args: &[NodeId], deciding: bool) -> Evaluated {
        let (rows, element) = (self.rows(), &self.program.data_type(args[0]).children()[0]);
        let Evaluated { vector, mut faults } = self.evaluate(args[0]);
        let part = Part::of(&vector.array);
        let array = |row: u32| part(vector.index(row as usize)).map(|part| part.elements(element));
        let (mut is_decided, mut saw_null) = (vec![false; rows], vec![false; rows]);
        let (mut open, mut tried): (Vec<u32>, _) = ((0..rows as u32).collect(), 0);
        loop {
            open.retain(|&row| {
                !is_decided[row as usize] && array(row).is_some_and(|own| own.len > tried)
            });
            if open.is_empty() {
                break;
            }
            let end = tried + tried.min(MAX_ELEMENTS / open.len()).max(1);
            let ranges =
                open.iter().map(|&row| array(row).map(|own| (own, tried..end.min(own.len))));
            let lists = Lists::of_ranges(&vector.array, element, ranges, None);
            let parents: Vec<u32> =
                lists.parents().into_iter().map(|at| open[at as usize]).collect();
            let body = self.tolerating(true, |own| own.body(args, &parents, &[lists.elements]));
            let decides = body.vector.rows_that_are(deciding, parents.len());
            let stops = &decides | &!&body.vector.valid(parents.len());
            let mut inner = body.faults.into_iter().peekable();
            for at in stops.set_indices() {
                let (row, fault) = (parents[at] as usize, inner.next_if(|fault| fault.row == at));
                if !is_decided[row] {
                    is_decided[row] = decides.value(at) || fault.is_some();
                    saw_null[row] = true;
                    faults.extend(fault.map(|fault| fault.moved(|_| row)));
                }
            }
            tried = end;
        }
        let known = BooleanBuffer::collect_bool(rows, |row| is_decided[row] || !saw_null[row]);
        let nulls = NullBuffer::union(vector.nulls(rows).as_ref(), Some(&NullBuffer::new(known)));
        let bits = BooleanBuffer::collect_bool(rows, |row| is_decided[row] == deciding);
        Evaluated::new(Vector::column(boolean(bits, nulls)), faults, rows)
    }

    /// The body's value for each element, given its row and the values of the variables. Each element
    /// can make a value of any size, so they are taken in pieces that fit the allowance.
    fn body(&mut self, args: &[NodeId], parents: &[u32], values: &[ArrayRef]) -> Evaluated {
        let (body, count) = (args[1], parents.len());
        let (mut pieces, mut faults) = (Vec::new(), Vec::<Fault>::new());
        // The JVM keeps only the last exception that a callback threw.
        let stops_at_fault = self.program[body].calls_back && !self.is_tolerant;
        let (mut done, mut most) = (0, MAX_ELEMENTS);
        while done < count && (faults.is_empty() || !stops_at_fault) {
            let length = most.min(count - done);
            let variables =
                args[2..].iter().copied().zip(values.iter().map(|all| all.slice(done, length)));
            match self.attempt(|own| own.evaluate_with(body, &parents[done..][..length], variables))
            {
                Ok(piece) => {
                    faults
                        .extend(piece.faults.into_iter().map(|fault| fault.moved(|at| done + at)));
                    pieces.push(piece.vector.into_array(length));
                    done += length;
                }
                Err(exceeded) if length == 1 => exceeded.propagate(),
                Err(_) => most = length / 2,
            }
        }
        if done < count || count == 0 {
            pieces.push(repeat(
                &Value::Null,
                self.program.data_type(body).physical(),
                count - done,
            ));
        }
        let pieces: Vec<&dyn Array> = pieces.iter().map(AsRef::as_ref).collect();
        let array = arrow_select::concat::concat(&pieces).expect("the types are equal");
        Evaluated { vector: Vector::column(array), faults }
    }
}

/// An array's elements and, if wanted, their positions. Or a map's keys and values.
fn variables(
    collections: &ArrayRef,
    input: &DataType,
    has_second: bool,
) -> (Lists, Option<ArrayRef>) {
    if let DataType::Map(entry) = input {
        let [keys, values] = [0, 1].map(|side| Lists::of_maps(collections, side, &entry[side]));
        return (keys, Some(values.elements));
    }
    let lists = Lists::of_arrays(collections, &input.children()[0]);
    let positions = (0..lists.rows()).flat_map(|row| 0..lists.range(row).len() as i32);
    let positions = has_second.then(|| primitive(positions.collect::<Vec<_>>(), None));
    (lists, positions)
}
