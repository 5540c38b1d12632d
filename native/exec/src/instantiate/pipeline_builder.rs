//! Appends operators to a pipeline, and fuses consecutive ones into segments.

use bellows_plan::{DataType, PlanError};

use crate::Result;
use crate::context::Context;
use crate::pipeline::{Pipeline, Source, Transform};
use crate::segment::Segment;
use crate::spill::Spill;

/// A pipeline, and the segment still open at its end.
pub struct PipelineBuilder {
    pub pipeline: Pipeline,
    pub segment: Segment,
    context: Context,
    pub jit: bool,
}

impl PipelineBuilder {
    /// Starts with a source that yields columns of these types.
    pub fn new(
        context: Context,
        source: impl Source + 'static,
        types: &[DataType],
        jit: bool,
    ) -> Self {
        let pipeline = Pipeline::new(context.clone(), source);
        Self { pipeline, segment: Segment::new(&context, types), context, jit }
    }

    /// Ends the segment, and opens one over columns of these types.
    pub fn cut(&mut self, types: &[DataType]) {
        let segment = std::mem::replace(&mut self.segment, Segment::new(&self.context, types));
        if let Some((context, projection)) = segment.into_transform(self.jit) {
            self.pipeline.then(context, projection);
        }
    }

    pub fn then(
        &mut self,
        context: Context,
        transform: impl Transform + 'static,
        types: &[DataType],
    ) {
        self.cut(types);
        self.pipeline.then(context, transform);
    }

    /// Adds an operator that others can make spill.
    pub fn holding(
        &mut self,
        context: &Context,
        operator: impl Spill + 'static,
        types: &[DataType],
    ) {
        self.then(context.clone(), context.holders.add(operator), types);
    }

    /// Adds to the segment, or to a new one if inlining would nest an expression too deep.
    pub fn fuse<T>(
        &mut self,
        types: &[DataType],
        mut add: impl FnMut(&mut Segment) -> std::result::Result<T, PlanError>,
    ) -> Result<T> {
        Ok(add(&mut self.segment).or_else(|_| {
            self.cut(types);
            add(&mut self.segment)
        })?)
    }

    pub fn finish(mut self) -> Pipeline {
        self.cut(&[]);
        self.pipeline
    }
}
