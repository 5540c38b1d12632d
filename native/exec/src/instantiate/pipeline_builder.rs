//! Appends operators to a pipeline, and fuses consecutive ones into segments.

use bellows_plan::{DataType, PlanError};

use crate::Result;
use crate::context::Context;
use crate::pipeline::{Pipeline, Source, Transform};
use crate::segment::Segment;
use crate::spill::Spill;

/// A pipeline under construction, and the open segment at its end, into which further operators can
/// be fused.
pub struct PipelineBuilder {
    pub pipeline: Pipeline,
    pub segment: Segment,
    context: Context,
    /// Whether loops may be compiled.
    pub jit: bool,
}

impl PipelineBuilder {
    /// Starts a pipeline with a source whose columns have these types.
    pub fn new(
        context: Context,
        source: impl Source + 'static,
        types: &[DataType],
        jit: bool,
    ) -> Self {
        let pipeline = Pipeline::new(context.clone(), source);
        Self { pipeline, segment: Segment::new(&context, types), context, jit }
    }

    /// Ends the open segment, and opens a new one whose input columns have these types.
    pub fn end_segment(&mut self, types: &[DataType]) {
        let segment = std::mem::replace(&mut self.segment, Segment::new(&self.context, types));
        if let Some((context, projection)) = segment.into_transform(self.jit) {
            self.pipeline.then(context, projection);
        }
    }

    /// Ends the open segment, and appends a transform whose output columns have these types.
    pub fn then(
        &mut self,
        context: Context,
        transform: impl Transform + 'static,
        types: &[DataType],
    ) {
        self.end_segment(types);
        self.pipeline.then(context, transform);
    }

    /// Like [`Self::then`], but also registers the operator so that it can be asked to spill.
    pub fn then_spillable(
        &mut self,
        context: &Context,
        operator: impl Spill + 'static,
        types: &[DataType],
    ) {
        self.then(context.clone(), context.spillable_operators.add(operator), types);
    }

    /// Calls `add` on the open segment. If that fails, as it does when inlining would nest an
    /// expression too deeply, retries on a new segment whose input columns have these types.
    pub fn fuse<T>(
        &mut self,
        types: &[DataType],
        mut add: impl FnMut(&mut Segment) -> std::result::Result<T, PlanError>,
    ) -> Result<T> {
        Ok(add(&mut self.segment).or_else(|_| {
            self.end_segment(types);
            add(&mut self.segment)
        })?)
    }

    pub fn finish(mut self) -> Pipeline {
        self.end_segment(&[]);
        self.pipeline
    }
}
