//! Computes a window's functions for a batch of its rows, wherever the rows around those are.

use arrow_array::ArrayRef;
use bellows_expr::{Evaluator, NodeId, Program};
use bellows_plan::{
    DataType, Expr, FrameBound, Value, Window as Spec, WindowFunction, unsupported,
};
use bellows_vector::{Batch, concat, gather, primitive};

use super::aggregate::FrameAggregate;
use super::frames::{Place, Rows, Surroundings, fixed_edge, spanning};
use crate::Result;
use crate::aggregate::Binder;
use crate::context::Context;
use crate::pace::Pace;

enum Function {
    Rank(fn(Place) -> usize),
    Share(fn(Place) -> f64),
    Tile(usize),
    Shift(i64),
    Aggregate(Box<FrameAggregate>),
}

pub struct Functions {
    context: Context,
    program: Program,
    nodes: Vec<NodeId>,
    functions: Vec<(Function, WindowFunction)>,
    pace: Pace,
}

/// A batch whose aggregates are computed some rows at a time, as each row's state can be of any size.
pub struct Started {
    batch: Batch,
    functions: Vec<Prepared>,
    /// The rows before this one have been yielded.
    done: usize,
}

enum Prepared {
    Column(ArrayRef),
    /// Where each row's frame starts and ends.
    Frames(Vec<usize>, Vec<usize>),
}

pub fn evaluate(program: &Program, batch: &Batch, nodes: &[NodeId]) -> Result<Vec<ArrayRef>> {
    let mut evaluator = Evaluator::new(program, batch);
    let columns = evaluator.columns(nodes);
    evaluator.into_failure().map_or(Ok(columns), |failure| Err(failure.into()))
}

impl Functions {
    pub fn new(context: &Context, spec: &Spec, exprs: &[Expr], types: &[DataType]) -> Result<Self> {
        let mut program = context.program(types);
        let nodes = program.bind(context.operator, exprs, &(0..types.len()).collect::<Vec<_>>())?;
        let bound = |(index, each)| {
            Ok((bind(index, each, &mut program, &nodes)?, WindowFunction::clone(each)))
        };
        let functions = spec.functions.iter().enumerate().map(bound).collect::<Result<_>>()?;
        Ok(Self { context: context.clone(), program, nodes, functions, pace: Pace::new(context) })
    }

    /// Computes all but the aggregates, and finds the frames of those.
    pub fn start(&self, batch: Batch, around: &mut impl Surroundings) -> Result<Started> {
        let (Self { program, nodes, .. }, mut functions) = (self, Vec::new());
        for (index, (function, spec)) in self.functions.iter().enumerate() {
            self.context.host.task.check_cancelled()?;
            let integers = |of: &dyn Fn(Place) -> usize| {
                primitive(around.places().map(|place| of(place) as i32).collect::<Vec<_>>(), None)
            };
            functions.push(match function {
                Function::Rank(rank) => Prepared::Column(integers(rank)),
                Function::Tile(buckets) => {
                    Prepared::Column(integers(&|place| tile(place, *buckets)))
                }
                Function::Share(share) => Prepared::Column(primitive(
                    around.places().map(*share).collect::<Vec<_>>(),
                    None,
                )),
                Function::Shift(offset) => {
                    let args = [0, 1].map(|arg| nodes[spec.call.args[arg]]);
                    Prepared::Column(shifted(program, args, *offset as isize, &batch, around)?)
                }
                Function::Aggregate(_) => {
                    let mut edges = |bound, is_end| match bound {
                        FrameBound::Value(expr) => around.search(
                            index,
                            &evaluate(program, &batch, &[nodes[expr]])?[0],
                            is_end,
                        ),
                        _ => Ok(around
                            .places()
                            .map(|place| fixed_edge(place, bound, is_end))
                            .collect()),
                    };
                    Prepared::Frames(edges(spec.start, false)?, edges(spec.end, true)?)
                }
            });
        }
        Ok(Started { batch, functions, done: 0 })
    }

    /// The batch's next rows, with each function's columns added.
    pub fn next(&mut self, started: &mut Started, source: &impl Rows) -> Result<Option<Batch>> {
        let (Self { context, program, functions, pace, .. }, first) = (self, started.done);
        if first == started.batch.rows {
            return Ok(None);
        }
        let (batch, carried) =
            pace.fitting(started.batch.rows - first, |rows| -> Result<_> {
                let (mut batch, mut carried) = (started.batch.slice(first, rows), Vec::new());
                let goes_on = first + rows < started.batch.rows || source.goes_on();
                for ((function, _), prepared) in functions.iter_mut().zip(&started.functions) {
                    match (function, prepared) {
                        (Function::Aggregate(aggregate), Prepared::Frames(starts, ends)) => {
                            let edges = (&starts[first..][..rows], &ends[first..][..rows]);
                            let (buffers, last) =
                                aggregate.compute(context, program, edges, source, goes_on)?;
                            batch.columns.extend(buffers);
                            carried.push(last);
                        }
                        (_, Prepared::Column(column)) => {
                            batch.columns.push(column.slice(first, rows))
                        }
                        (_, Prepared::Frames(..)) => unreachable!("only an aggregate has frames"),
                    }
                }
                Ok((batch, carried))
            })??;
        let aggregates = functions.iter_mut().filter_map(|(function, _)| {
            if let Function::Aggregate(aggregate) = function { Some(aggregate) } else { None }
        });
        aggregates.zip(carried).for_each(|(aggregate, last)| aggregate.last = last);
        started.done += batch.rows;
        Ok(Some(batch))
    }
}

fn shifted(
    program: &Program,
    [value, default]: [NodeId; 2],
    offset: isize,
    batch: &Batch,
    around: &impl Surroundings,
) -> Result<ArrayRef> {
    let source =
        |at: Place| at.row.checked_add_signed(offset).filter(|row| at.partition.contains(row));
    let sources: Vec<Option<usize>> = around.places().map(source).collect();
    let column = |batch: &Batch, node| -> Result<Batch> {
        Ok(Batch { columns: evaluate(program, batch, &[node])?, rows: batch.rows })
    };
    let (mut parts, mut start) = (Vec::new(), None);
    for block in around.rows().covering(spanning(sources.iter().flatten().map(|&row| row..row + 1)))
    {
        let (first, block) = block?;
        start.get_or_insert(first);
        parts.push(column(&block, value)?);
    }
    parts.push(column(batch, default)?);
    let all = concat(&[program.data_type(value).clone()], parts);
    let (start, defaults) = (start.unwrap_or(0), all.rows - batch.rows..);
    let place = |(source, default): (&Option<usize>, usize)| {
        source.map_or(default, |row| row - start) as u32
    };
    Ok(gather(&all.columns[0], &sources.iter().zip(defaults).map(place).collect::<Vec<_>>()))
}

fn bind(
    index: usize,
    function: &WindowFunction,
    program: &mut Program,
    nodes: &[NodeId],
) -> Result<Function> {
    use DataType::{Double, Int};
    let call = &function.call;
    let args: Vec<NodeId> = call.args.iter().map(|&arg| nodes[arg]).collect();
    Ok(match (call.name.as_str(), &args[..], &call.buffer_types[..], function.start) {
        ("row_number", [], [Int], _) => Function::Rank(|at| at.row - at.partition.start + 1),
        ("rank", [], [Int], _) => Function::Rank(|at| at.peers.start - at.partition.start + 1),
        ("dense_rank", [], [Int], _) => Function::Rank(|at| at.peers_before + 1),
        ("percent_rank", [], [Double], _) => Function::Share(|at| {
            (at.peers.start - at.partition.start) as f64 / (at.partition.len() - 1).max(1) as f64
        }),
        ("cume_dist", [], [Double], _) => Function::Share(|at| {
            (at.peers.end - at.partition.start) as f64 / at.partition.len() as f64
        }),
        ("ntile", &[buckets], [Int], _) => match program.as_literal(buckets) {
            Some(Value::Integer(buckets @ 1..)) => Function::Tile(*buckets as usize),
            _ => return Err(unsupported!("ntile needs a positive literal").into()),
        },
        ("shift", [_, _], [result], FrameBound::Rows(offset))
            if args.iter().all(|&arg| program.data_type(arg) == result) =>
        {
            Function::Shift(offset)
        }
        _ => {
            let mut binder = Binder::new(program, 0);
            binder.add(index, call, nodes)?;
            Function::Aggregate(Box::new(FrameAggregate::new(binder.finish())))
        }
    })
}

/// The first buckets each take one of the rows that do not divide evenly.
fn tile(place: Place, buckets: usize) -> usize {
    let (row, rows) = (place.row - place.partition.start, place.partition.len());
    let (size, larger) = (rows / buckets, rows % buckets);
    match row.checked_sub(larger * (size + 1)) {
        Some(past) => larger + past / size + 1,
        None => row / (size + 1) + 1,
    }
}
