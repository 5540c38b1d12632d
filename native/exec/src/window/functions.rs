//! Computes a window's functions for a batch of its rows, wherever the rows around those are.

use std::ops::Range;

use arrow_array::ArrayRef;
use bellows_batch::{Batch, concat, gather, primitive};
use bellows_expr::{Evaluator, NodeId, Program};
use bellows_groups::{Frame, Targets};
use bellows_plan::{
    DataType, Expr, FrameBound, Value, Window as Spec, WindowFunction, unsupported,
};

use super::frames::{Place, Surroundings, distinct_frames, fixed_edge};
use crate::Result;
use crate::aggregate::{Binder, Totals};
use crate::context::Context;

enum Function {
    Rank(fn(Place) -> usize),
    Share(fn(Place) -> f64),
    Tile(usize),
    Shift(i64),
    /// With the last frame and its saved state, if its partition goes on.
    Aggregate(Box<Totals>, Option<(Range<usize>, Vec<u8>)>),
}

pub struct Functions {
    operator: usize,
    program: Program,
    nodes: Vec<NodeId>,
    functions: Vec<(Function, WindowFunction)>,
}

fn evaluate(program: &Program, batch: &Batch, nodes: &[NodeId]) -> Result<Vec<ArrayRef>> {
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
        Ok(Self { operator: context.operator, program, nodes, functions })
    }

    /// The batch with each function's columns added.
    pub fn apply(&mut self, batch: &Batch, around: &mut impl Surroundings) -> Result<Batch> {
        let (Self { operator, program, nodes, functions }, mut columns) =
            (self, batch.columns.clone());
        for (index, (function, spec)) in functions.iter_mut().enumerate() {
            let integers = |of: &dyn Fn(Place) -> usize| {
                primitive(around.places().map(|place| of(place) as i32).collect::<Vec<_>>(), None)
            };
            match function {
                Function::Rank(rank) => columns.push(integers(rank)),
                Function::Tile(buckets) => columns.push(integers(&|place| tile(place, *buckets))),
                Function::Share(share) => {
                    columns.push(primitive(around.places().map(*share).collect::<Vec<_>>(), None))
                }
                Function::Shift(offset) => {
                    let args = [0, 1].map(|arg| nodes[spec.call.args[arg]]);
                    columns.push(shifted(program, args, *offset as isize, batch, around)?);
                }
                Function::Aggregate(totals, carried) => {
                    let mut edges = |bound, is_end| match bound {
                        FrameBound::Value(expr) => around.search(
                            index,
                            &evaluate(program, batch, &[nodes[expr]])?[0],
                            is_end,
                        ),
                        _ => Ok(around
                            .places()
                            .map(|place| fixed_edge(place, bound, is_end))
                            .collect()),
                    };
                    let (starts, ends) = (edges(spec.start, false)?, edges(spec.end, true)?);
                    let (mut last, saved) = carried.take().unzip();
                    let (frames, of_rows) = distinct_frames(&starts, &ends, &mut last);
                    let initial = totals.initial();
                    let (mut states, count) = (initial.repeat(frames.len()), frames.len());
                    if let Some(saved) = saved {
                        totals.restore(0, &mut states[..initial.len()], &saved);
                    }
                    let read = spanning(frames.iter().map(|frame| frame.rows.clone()));
                    for block in around.covering(read.clone()) {
                        let (first, block) = block?;
                        let args = evaluate(program, &block, &totals.args())?;
                        let is_all = first == 0 && read.end <= block.rows;
                        let own = (!is_all).then(|| clipped(&frames, first..first + block.rows));
                        let targets = Targets::Frames(own.as_ref().unwrap_or(&frames));
                        totals.update(*operator, (&mut states, count), targets, &args)?;
                    }
                    let buffers = totals.buffers(&states, 0..count);
                    columns.extend(buffers.iter().map(|buffer| gather(buffer, &of_rows)));
                    *carried = last.filter(|_| around.goes_on()).map(|last| {
                        let mut saved = Vec::new();
                        totals.save(count - 1, &states[states.len() - initial.len()..], &mut saved);
                        (last, saved)
                    });
                    totals.clear();
                }
            }
        }
        Ok(Batch { columns, rows: batch.rows })
    }
}

/// The least range that holds all their rows.
fn spanning(ranges: impl Iterator<Item = Range<usize>>) -> Range<usize> {
    let both = |a: Range<usize>, b: Range<usize>| a.start.min(b.start)..a.end.max(b.end);
    ranges.filter(|range| !range.is_empty()).reduce(both).unwrap_or_default()
}

/// What each frame has of one block. A state is copied in the block where its own rows start.
fn clipped(frames: &[Frame], block: Range<usize>) -> Vec<Frame> {
    let within = |row: usize| row.clamp(block.start, block.end) - block.start;
    let clip = |Frame { rows, continues }: &Frame| Frame {
        rows: within(rows.start)..within(rows.end),
        continues: *continues && block.contains(&rows.start),
    };
    frames.iter().map(clip).collect()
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
    for block in around.covering(spanning(sources.iter().flatten().map(|&row| row..row + 1))) {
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
            Function::Aggregate(Box::new(binder.finish()), None)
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
