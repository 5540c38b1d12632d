//! Adapts Arrow C streams to be a plan's inputs and its output.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::{RecordBatch, RecordBatchOptions, RecordBatchReader};
use arrow_schema::{ArrowError, Field, Schema, SchemaRef};
use bellows_exec::{Execution, HostError};
use bellows_plan::DataType;
use bellows_vector::{Batch, arrow_type};

use super::schema::{public_type, retype};

/// The streams that the plan's `Input` operators read, by index.
pub struct Inputs(Mutex<Vec<RecordBatchStreamReader>>);

impl Inputs {
    pub fn new(streams: Vec<RecordBatchStreamReader>) -> Self {
        Self(Mutex::new(streams))
    }
}

impl bellows_exec::Inputs for Inputs {
    fn next_input(&self, index: usize, types: &[DataType]) -> Result<Option<Batch>, HostError> {
        let failed =
            |problem: &dyn std::fmt::Display| HostError(format!("input {index}: {problem}"));
        let mut streams = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let stream = streams.get_mut(index).ok_or_else(|| failed(&"there is no such stream"))?;
        let actual: Vec<_> =
            stream.schema().fields().iter().map(|field| field.data_type().clone()).collect();
        let expected: Vec<_> = types.iter().map(public_type).collect();
        if actual != expected {
            return Err(failed(&format!("its types are {actual:?}, not {expected:?}")));
        }
        let Some(batch) = stream.next().transpose().map_err(|error| failed(&error))? else {
            return Ok(None);
        };
        let columns = batch
            .columns()
            .iter()
            .zip(types)
            .map(|(array, data_type)| retype(array, arrow_type(data_type.physical())));
        let columns = columns.collect::<Result<_, _>>().map_err(|error| failed(&error))?;
        Ok(Some(Batch { columns, rows: batch.num_rows() }))
    }
}

/// Runs an execution as its batches are read. The columns are named `c0`, `c1` and so on.
pub struct Output {
    execution: Execution,
    schema: SchemaRef,
}

impl Output {
    pub fn new(execution: Execution) -> Self {
        let types = execution.plan().output().iter().enumerate();
        let fields = types.map(|(index, data_type)| {
            Field::new(format!("c{index}"), public_type(data_type), true)
        });
        Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), execution }
    }

    fn record_batch(&self, batch: Batch) -> Result<RecordBatch, ArrowError> {
        let columns = batch.columns.iter().zip(self.schema.fields());
        let columns = columns.map(|(array, field)| retype(array, field.data_type().clone()));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
        RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns.collect::<Result<_, _>>()?,
            &options,
        )
    }
}

impl Iterator for Output {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let message = match catch_unwind(AssertUnwindSafe(|| self.execution.next_batch())) {
            Ok(Ok(batch)) => return batch.map(|batch| self.record_batch(batch)),
            Ok(Err(error)) => error.to_string(),
            Err(panic) => crate::error_of_panic(&*panic).to_string(),
        };
        Some(Err(ArrowError::ComputeError(super::escape_nuls(&message))))
    }
}

impl RecordBatchReader for Output {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
