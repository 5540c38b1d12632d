//! Runs a plan over rows in memory, and generates random rows for property tests.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use bellows_exec::{Error, Execution, Host, HostError, PhysicalPlan};
use bellows_memory::{Budget, FixedBudget};
use bellows_plan::{DataType, Metric, PhysicalType, Task, Value};
use bellows_vector::{Batch, from_values, value_at};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::plans::Plan;

pub type Row = Vec<Value>;

/// Input batches are small, so that even a few rows span several batches.
const ROWS_PER_BATCH: usize = 23;

/// The batches that remain in each of a plan's inputs.
pub struct Inputs(Mutex<Vec<VecDeque<Vec<Row>>>>);

impl Inputs {
    pub fn new(inputs: &[&[Row]]) -> Self {
        let batches = |rows: &&[Row]| rows.chunks(ROWS_PER_BATCH).map(<[Row]>::to_vec).collect();
        Self(Mutex::new(inputs.iter().map(batches).collect()))
    }
}

impl bellows_exec::Inputs for Inputs {
    fn next_input(&self, index: usize, types: &[DataType]) -> Result<Option<Batch>, HostError> {
        let rows = self.0.lock().unwrap().get_mut(index).and_then(VecDeque::pop_front);
        Ok(rows.map(|rows| {
            let column = |(index, data_type): (usize, &DataType)| {
                // An extra first row is added and then sliced off, so that the array has a non-zero
                // offset into its buffers.
                let values: Vec<Value> =
                    [&rows[0]].into_iter().chain(&rows).map(|row| row[index].clone()).collect();
                from_values(&values, data_type.physical()).slice(1, rows.len())
            };
            Batch { columns: types.iter().enumerate().map(column).collect(), rows: rows.len() }
        }))
    }
}

/// The result of running a plan to its end or to its first error.
pub struct Outcome {
    /// The output rows. After an error, these are the rows that came before the error.
    pub rows: Vec<Row>,
    pub error: Option<Error>,
    execution: Execution,
}

impl Outcome {
    /// The sum of a metric over all operators.
    pub fn metric(&self, metric: Metric) -> u64 {
        (0..self.execution.plan().operators.len())
            .map(|operator| self.operator_metric(operator, metric))
            .sum()
    }

    pub fn operator_metric(&self, operator: usize, metric: Metric) -> u64 {
        self.execution.metric(operator, metric)
    }

    /// Returns the output rows, and asserts that there was no error.
    #[track_caller]
    pub fn rows(self) -> Vec<Row> {
        assert!(self.error.is_none(), "{:?}", self.error);
        self.rows
    }
}

/// Runs a plan with unlimited memory. `jit` says whether segments may be compiled.
pub fn run(plan: &Plan, jit: bool, inputs: &[&[Row]]) -> Outcome {
    run_with_budget(&plan.bytes(jit), inputs, Arc::new(FixedBudget::new(usize::MAX)))
}

pub fn run_with_budget(plan: &[u8], inputs: &[&[Row]], budget: Arc<dyn Budget>) -> Outcome {
    run_to_end(start(plan, Host::standalone(Arc::new(Inputs::new(inputs))), budget))
}

/// Creates the execution of a serialised plan, without pulling any batch from it.
pub fn start(plan: &[u8], host: Host, budget: Arc<dyn Budget>) -> Execution {
    let plan = bellows_plan::Plan::decode(plan).unwrap();
    let task = Task::empty(&plan);
    Execution::new(PhysicalPlan::new(plan).unwrap(), task, host, budget)
}

/// Pulls batches until the execution ends or fails.
pub fn run_to_end(mut execution: Execution) -> Outcome {
    let (types, mut rows) = (execution.plan().output().to_vec(), Vec::new());
    loop {
        match execution.next_batch() {
            Ok(Some(batch)) => rows.extend((0..batch.rows).map(|row| {
                let columns = batch.columns.iter().zip(&types);
                columns
                    .map(|(array, data_type)| {
                        canonical_nan(value_at(array, data_type.physical(), row))
                    })
                    .collect()
            })),
            ended => return Outcome { rows, error: ended.err(), execution },
        }
    }
}

/// Replaces every NaN with the same NaN, as Spark does not distinguish between them.
fn canonical_nan(value: Value) -> Value {
    if matches!(value, Value::Floating(value) if value.is_nan()) {
        Value::Floating(f64::NAN)
    } else {
        value
    }
}

pub fn integer(value: impl Into<i128>) -> Value {
    Value::Integer(value.into())
}

/// Sorts rows into a canonical order, so that a comparison ignores their original order.
pub fn unordered(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_cached_key(|row| format!("{row:?}"));
    rows
}

/// Checks a property on `cases` generated cases. The seed is fixed, so every run has the same
/// cases.
#[track_caller]
pub fn check_property<S: Strategy>(
    cases: u32,
    strategy: S,
    property: impl Fn(S::Value) -> Result<(), TestCaseError>,
) {
    let config =
        Config { cases, failure_persistence: None, max_shrink_iters: 500, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    if let Err(failure) = runner.run(&strategy, property) {
        panic!("{failure}");
    }
}

/// Generates values of a type. Most are small and repeat often, `edge_percent` percent are edge
/// cases such as the type's limits, and `null_percent` percent are null.
pub fn values(data_type: &DataType, edge_percent: u32, null_percent: u32) -> BoxedStrategy<Value> {
    let bytes = |text: &'static [u8]| Value::Bytes(text.into());
    let (common, edge) = match (data_type.integer_range(), data_type.physical()) {
        (Some((min, max)), _) => {
            let limits = [
                min,
                max,
                min + 1,
                max - 1,
                max / 2,
                1 << 31,
                1 << 53,
                (1 << 53) + 1,
                1 << 63,
                -1 << 63,
                1 << 64,
            ];
            let edge = limits.map(|limit| Value::Integer(limit.clamp(min, max)));
            (
                (-9..10).chain([15, 25, -45, 50, 99]).map(Value::Integer).collect::<Vec<_>>(),
                edge.to_vec(),
            )
        }
        (_, PhysicalType::Bool) => {
            ([true, false].map(Value::Boolean).into(), vec![Value::Boolean(true)])
        }
        (_, PhysicalType::Bytes) => (
            [&b""[..], b"a", b"a\0", b"b", b"seven..", b"seven..\0", b"twelve bytes", b"\xff"]
                .map(bytes)
                .into(),
            [&b"twelve bytes!"[..], b"twelve bytes?", b"twelve bytes and a good many more"]
                .map(bytes)
                .into(),
        ),
        _ => (
            [0.0, 1.0, -1.0, 2.5, -0.125, 1024.0].map(Value::Floating).into(),
            [-0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f32::MAX.into()]
                .map(Value::Floating)
                .into(),
        ),
    };
    let pick = move |(roll, common, edge): (u32, Value, Value)| match roll {
        _ if roll >= 100 - null_percent => Value::Null,
        _ if roll >= 100 - null_percent - edge_percent => edge,
        _ => common,
    };
    (0..100u32, select(common), select(edge)).prop_map(pick).boxed()
}

/// Generates tables of fewer than `max_rows` rows. Some tables have no edge cases or no nulls,
/// because the engine takes different code paths for those.
pub fn tables(types: &[DataType], max_rows: usize) -> BoxedStrategy<Vec<Row>> {
    let types = types.to_vec();
    let table = move |(edge_percent, null_percent)| {
        let row: Vec<_> =
            types.iter().map(|data_type| values(data_type, edge_percent, null_percent)).collect();
        prop::collection::vec(row, 0..max_rows)
    };
    (select(vec![0, 0, 1, 30]), select(vec![0, 15])).prop_flat_map(table).boxed()
}
