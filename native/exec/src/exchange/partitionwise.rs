//! Runs the joins and aggregates above a shuffle on a few of the task's partitions at a time.
//!
//! AQE gives a task many shuffle partitions, whose blocks arrive mixed. But rows of different
//! partitions never have equal keys. So the blocks are sorted by partition, and divided into
//! *rounds*, each with hash tables of its own that are small enough for the CPU cache.
//!
//! All the blocks must be in memory for that. If they do not fit, there is only one round.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::cast::AsArray;
use bellows_memory::Reservation;
use bellows_plan::DataType;
use bellows_shuffle::{BlockHeader, PARTITION_TAGS};
use bellows_vector::{Batch, group_rows};

use crate::context::Context;
use crate::pipeline::{Pipeline, Source};
use crate::{HostError, Inputs, Result};

/// A round takes partitions until it has this many rows, which repay setting up its operators.
const MIN_ROUND_ROWS: usize = 1 << 16;
/// The most bytes of blocks to buffer, however much memory there is.
const MAX_BYTES: usize = 256 << 20;

/// Batches of blocks, by the index of the input that they came from.
type Blocks = BTreeMap<usize, VecDeque<Batch>>;

/// Instantiates the operators of one round, which read their inputs from the context's host.
type StartRound = dyn Fn(&Context) -> Result<Pipeline> + Send;

pub struct Partitionwise {
    context: Context,
    /// The indices of the inputs that have not been buffered yet.
    inputs: Vec<usize>,
    start_round: Box<StartRound>,
    /// The rounds that have not started. `None` before the first call.
    rounds: Option<std::vec::IntoIter<RoundInputs>>,
    current: Option<Pipeline>,
    reservation: Reservation,
}

impl Partitionwise {
    pub fn new(context: Context, inputs: Vec<usize>, start_round: Box<StartRound>) -> Self {
        let reservation = context.reservation("a shuffle");
        Self { context, inputs, start_round, rounds: None, current: None, reservation }
    }

    /// Reads the inputs for as long as they fit in memory, and returns at least one round.
    fn plan_rounds(&mut self) -> Result<Vec<RoundInputs>> {
        let (host, mut blocks, mut bytes) = (self.context.host.clone(), Blocks::new(), 0);
        'inputs: while let Some(&input) = self.inputs.last() {
            while let Some(batch) = host.inputs.next_input(input, &[DataType::Binary])? {
                bytes += batch.bytes();
                blocks.entry(input).or_default().push_back(batch);
                // Reserving twice the size shows that as much again is left for the hash tables.
                if bytes > MAX_BYTES || !self.reservation.resize(2 * bytes) {
                    break 'inputs;
                }
            }
            self.inputs.pop();
        }
        self.reservation.shrink(bytes);
        let rounds = if self.inputs.is_empty() { divide(blocks)? } else { vec![blocks] };
        // Several rounds share the blocks' buffers, but a lone round frees each batch that it reads.
        let empty = self.context.reservation("a shuffle");
        let mut reservation =
            (rounds.len() == 1).then(|| std::mem::replace(&mut self.reservation, empty));
        let round = |blocks| RoundInputs {
            blocks: Mutex::new((blocks, reservation.take())),
            unfinished: self.inputs.clone(),
            host: host.inputs.clone(),
        };
        Ok(rounds.into_iter().map(round).collect())
    }
}

fn headers(batch: &Batch) -> Result<Vec<BlockHeader>> {
    let blocks = batch.columns[0].as_binary_view().bytes_iter();
    blocks.map(|block| Ok(BlockHeader::of(block)?)).collect()
}

/// Divides blocks into rounds by their partition tags. A partition's blocks keep their order.
fn divide(blocks: Blocks) -> Result<Vec<Blocks>> {
    let mut rows_by_tag = vec![0; PARTITION_TAGS];
    for batch in blocks.values().flatten() {
        headers(batch)?.iter().for_each(|header| rows_by_tag[header.partition_tag] += header.rows);
    }
    let (mut round, mut rows_in_round) = (0, 0);
    let assign = |rows: usize| {
        if rows > 0 && rows_in_round >= MIN_ROUND_ROWS {
            (round, rows_in_round) = (round + 1, 0);
        }
        rows_in_round += rows;
        round
    };
    let round_by_tag: Vec<u32> = rows_by_tag.into_iter().map(assign).collect();
    let mut rounds = vec![Blocks::new(); round as usize + 1];
    for (input, batches) in blocks {
        for batch in batches {
            let round_of = |header: &BlockHeader| round_by_tag[header.partition_tag];
            let ids: Vec<u32> = headers(&batch)?.iter().map(round_of).collect();
            let (order, starts) = group_rows(&ids, rounds.len());
            for (round, bounds) in rounds.iter_mut().zip(starts.windows(2)) {
                let members = &order[bounds[0] as usize..bounds[1] as usize];
                if !members.is_empty() {
                    round.entry(input).or_default().push_back(batch.gather(members));
                }
            }
        }
    }
    Ok(rounds)
}

/// What the `Input` operators read during one round.
struct RoundInputs {
    /// The unread blocks and, if no other round shares their memory, its reservation.
    blocks: Mutex<(Blocks, Option<Reservation>)>,
    /// The inputs for which the host has further blocks.
    unfinished: Vec<usize>,
    host: Arc<dyn Inputs>,
}

impl Inputs for RoundInputs {
    fn next_input(
        &self,
        index: usize,
        types: &[DataType],
    ) -> std::result::Result<Option<Batch>, HostError> {
        let (blocks, reservation) =
            &mut *self.blocks.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(batch) = blocks.get_mut(&index).and_then(VecDeque::pop_front) else {
            let is_unfinished = self.unfinished.contains(&index);
            return if is_unfinished { self.host.next_input(index, types) } else { Ok(None) };
        };
        if let Some(reservation) = reservation {
            reservation.shrink(reservation.size().saturating_sub(batch.bytes()));
        }
        Ok(Some(batch))
    }
}

impl Source for Partitionwise {
    fn next(&mut self) -> Result<Option<Batch>> {
        if self.rounds.is_none() {
            self.rounds = Some(self.plan_rounds()?.into_iter());
        }
        loop {
            if let Some(batch) = self.current.as_mut().map(Pipeline::next).transpose()?.flatten() {
                return Ok(Some(batch));
            }
            self.current = None;
            let Some(inputs) = self.rounds.as_mut().and_then(Iterator::next) else {
                self.reservation.shrink(0);
                return Ok(None);
            };
            self.current = Some((self.start_round)(&self.context.with_inputs(Arc::new(inputs)))?);
        }
    }
}
