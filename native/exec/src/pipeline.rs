//! A source whose batches pass through transforms, and the loop that drives them.

use bellows_plan::Metric;
use bellows_vector::{BATCH_BYTES, BATCH_ROWS, Batch};

use crate::context::Context;
use crate::{Error, Result};

pub trait Source: Send {
    /// A batch of any size, or `None` at the end.
    fn next(&mut self) -> Result<Option<Batch>>;
}

/// An operator with one streamed input. One that yields only after `finish` is a sink.
pub trait Transform: Send {
    /// Takes a batch of between one and [`BATCH_ROWS`] rows. Only called once `pull` has given `None`.
    fn push(&mut self, batch: Batch) -> Result<()>;

    /// Says that the input has ended.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// Says that the input has failed. A transform that can raise the error later ends its input here.
    fn fail(&mut self, error: Error) -> Result<()> {
        Err(error)
    }

    /// A batch of any size, or `None` if there is none without more input.
    fn pull(&mut self) -> Result<Option<Batch>>;

    /// The most rows to push next. None, if more input would change nothing.
    fn wanted_rows(&self) -> usize {
        BATCH_ROWS
    }

    /// The IR of the loops that it would compile.
    fn loops(&self) -> Vec<String> {
        Vec::new()
    }
}

enum Role {
    Source(Box<dyn Source>),
    Transform(Box<dyn Transform>),
}

struct Step {
    role: Role,
    context: Context,
    /// Whether its input has ended.
    is_finished: bool,
    is_skipped: bool,
    /// What is left of a batch that was too large to pass on whole.
    rest: Option<Batch>,
}

pub struct Pipeline {
    steps: Vec<Step>,
}

impl Pipeline {
    pub fn new(context: Context, source: impl Source + 'static) -> Self {
        Self { steps: vec![Step::new(context, Role::Source(Box::new(source)))] }
    }

    pub fn then(&mut self, context: Context, transform: impl Transform + 'static) {
        self.steps.push(Step::new(context, Role::Transform(Box::new(transform))));
    }

    /// Makes the steps so far yield nothing, and never run.
    pub fn skip(&mut self) {
        self.steps.last_mut().expect("the first step is a source").is_skipped = true;
    }

    /// Each step's last operator, and the IR of its loops.
    pub fn loops(&self) -> impl Iterator<Item = (usize, Vec<String>)> {
        self.steps.iter().map(|step| match &step.role {
            Role::Source(_) => (step.context.operator, Vec::new()),
            Role::Transform(transform) => (step.context.operator, transform.loops()),
        })
    }

    /// A batch of between one and [`BATCH_ROWS`] rows, or `None` at the end.
    pub fn next(&mut self) -> Result<Option<Batch>> {
        next(&mut self.steps, BATCH_ROWS)
    }
}

fn next(steps: &mut [Step], rows: usize) -> Result<Option<Batch>> {
    let (step, before) = steps.split_last_mut().expect("the first step is a source");
    while step.rest.is_none() {
        let Some(batch) = step.produce(before)? else { return Ok(None) };
        step.context.add(Metric::OutputRows, batch.rows);
        step.rest = Some(batch).filter(|batch| batch.rows > 0);
    }
    Ok(step.rest.take().map(|batch| {
        let first;
        (first, step.rest) = batch.split(rows, BATCH_BYTES);
        first
    }))
}

impl Step {
    fn new(context: Context, role: Role) -> Self {
        Self { role, context, is_finished: false, is_skipped: false, rest: None }
    }

    fn produce(&mut self, before: &mut [Step]) -> Result<Option<Batch>> {
        let context = &self.context;
        context.host.task.check_cancelled()?;
        match &mut self.role {
            _ if self.is_skipped => Ok(None),
            Role::Source(source) => context.timed(|| source.next()),
            Role::Transform(transform) => loop {
                let batch = context.timed(|| transform.pull())?;
                if batch.is_some() || self.is_finished {
                    return Ok(batch);
                }
                let input = match transform.wanted_rows() {
                    0 => None,
                    rows => {
                        next(before, rows).or_else(|error| transform.fail(error).map(|()| None))?
                    }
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
