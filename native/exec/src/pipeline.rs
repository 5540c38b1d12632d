//! A pipeline is a source followed by transforms. This module defines both, and the loop that pulls
//! batches through them.

use bellows_plan::Metric;
use bellows_vector::{BATCH_BYTES, BATCH_ROWS, Batch};

use crate::context::Context;
use crate::{Error, Result};

pub trait Source: Send {
    /// Returns a batch of any size, or `None` at the end.
    fn next(&mut self) -> Result<Option<Batch>>;
}

/// An operator with one streamed input. A sink is a transform that outputs nothing until `finish`
/// has been called.
pub trait Transform: Send {
    /// Accepts a batch of between one and [`BATCH_ROWS`] rows. Called only after `pull` has
    /// returned `None`.
    fn push(&mut self, batch: Batch) -> Result<()>;

    /// Signals that the input has ended.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// Signals that the input has failed. A transform that can throw the error later returns `Ok`,
    /// and its input is then treated as having ended.
    fn fail(&mut self, error: Error) -> Result<()> {
        Err(error)
    }

    /// Returns a batch of any size, or `None` if there is no output without more input.
    fn pull(&mut self) -> Result<Option<Batch>>;

    /// The most rows to push next. Zero means that more input would not change the output.
    fn wanted_rows(&self) -> usize {
        BATCH_ROWS
    }

    /// The Cranelift IR of the loops that this transform would compile, for `explain`.
    fn loops(&self) -> Vec<String> {
        Vec::new()
    }
}

enum StepKind {
    Source(Box<dyn Source>),
    Transform(Box<dyn Transform>),
}

struct Step {
    kind: StepKind,
    context: Context,
    /// Whether the step's input has ended.
    is_finished: bool,
    /// Whether the step outputs nothing. See [`Pipeline::skip`].
    is_skipped: bool,
    /// The remainder of an output batch that was too large to pass on at once.
    remainder: Option<Batch>,
}

pub struct Pipeline {
    steps: Vec<Step>,
}

impl Pipeline {
    pub fn new(context: Context, source: impl Source + 'static) -> Self {
        Self { steps: vec![Step::new(context, StepKind::Source(Box::new(source)))] }
    }

    /// Appends a transform.
    pub fn then(&mut self, context: Context, transform: impl Transform + 'static) {
        self.steps.push(Step::new(context, StepKind::Transform(Box::new(transform))));
    }

    /// Makes the pipeline so far output nothing, so that none of its steps ever runs.
    pub fn skip(&mut self) {
        self.steps.last_mut().expect("the first step is a source").is_skipped = true;
    }

    /// For each step, the index of its last operator and the Cranelift IR of its loops.
    pub fn loops(&self) -> impl Iterator<Item = (usize, Vec<String>)> {
        self.steps.iter().map(|step| match &step.kind {
            StepKind::Source(_) => (step.context.operator, Vec::new()),
            StepKind::Transform(transform) => (step.context.operator, transform.loops()),
        })
    }

    /// Returns a batch of between one and [`BATCH_ROWS`] rows, or `None` at the end.
    pub fn next(&mut self) -> Result<Option<Batch>> {
        pull_from(&mut self.steps, BATCH_ROWS)
    }
}

/// Pulls a non-empty batch of at most `rows` rows from the last of `steps`.
fn pull_from(steps: &mut [Step], rows: usize) -> Result<Option<Batch>> {
    let (step, upstream) = steps.split_last_mut().expect("the first step is a source");
    while step.remainder.is_none() {
        let Some(batch) = step.produce(upstream)? else { return Ok(None) };
        step.context.add(Metric::OutputRows, batch.rows);
        step.remainder = Some(batch).filter(|batch| batch.rows > 0);
    }
    Ok(step.remainder.take().map(|batch| {
        let first;
        (first, step.remainder) = batch.split(rows, BATCH_BYTES);
        first
    }))
}

impl Step {
    fn new(context: Context, kind: StepKind) -> Self {
        Self { kind, context, is_finished: false, is_skipped: false, remainder: None }
    }

    /// Returns the step's next output batch, pulling input from the `upstream` steps as needed.
    fn produce(&mut self, upstream: &mut [Step]) -> Result<Option<Batch>> {
        let context = &self.context;
        context.host.task.check_cancelled()?;
        match &mut self.kind {
            _ if self.is_skipped => Ok(None),
            StepKind::Source(source) => context.timed(|| source.next()),
            StepKind::Transform(transform) => loop {
                let batch = context.timed(|| transform.pull())?;
                if batch.is_some() || self.is_finished {
                    return Ok(batch);
                }
                let input = match transform.wanted_rows() {
                    0 => None,
                    rows => pull_from(upstream, rows)
                        .or_else(|error| transform.fail(error).map(|()| None))?,
                };
                self.is_finished = input.is_none();
                context.timed(|| match input {
                    Some(batch) => transform.push(batch),
                    None => transform.finish(),
                })?;
            },
        }
    }
}
