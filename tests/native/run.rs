//! Runs a plan over rows, and makes rows to run it over.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use bellows_exec::{Error, Execution, Host, HostError, PhysicalPlan};
use bellows_memory::{Budget, FixedBudget};
use bellows_plan::{DataType, Metric, Physical, Task, Value};
use bellows_vector::{Batch, from_values, value_at};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::plans::Plan;

pub type Row = Vec<Value>;

/// Small, so that a few rows cross several batches.
const ROWS_A_BATCH: usize = 23;

pub struct Inputs(Mutex<Vec<VecDeque<Vec<Row>>>>);

impl Inputs {
    pub fn new(inputs: &[&[Row]]) -> Self {
        let batches = |rows: &&[Row]| rows.chunks(ROWS_A_BATCH).map(<[Row]>::to_vec).collect();
        Self(Mutex::new(inputs.iter().map(batches).collect()))
    }
}

impl bellows_exec::Inputs for Inputs {
    fn next_input(&self, index: usize, types: &[DataType]) -> Result<Option<Batch>, HostError> {
        let rows = self.0.lock().unwrap().get_mut(index).and_then(VecDeque::pop_front);
        Ok(rows.map(|rows| {
            let column = |(index, data_type): (usize, &DataType)| {
                // One row too many, so that the array starts inside its buffers.
                let values: Vec<Value> =
                    [&rows[0]].into_iter().chain(&rows).map(|row| row[index].clone()).collect();
                from_values(&values, data_type.physical()).slice(1, rows.len())
            };
            Batch { columns: types.iter().enumerate().map(column).collect(), rows: rows.len() }
        }))
    }
}

pub struct Outcome {
    /// Those before the error, if there is one.
    pub rows: Vec<Row>,
    pub error: Option<Error>,
    execution: Execution,
}

impl Outcome {
    /// Summed over the operators.
    pub fn metric(&self, metric: Metric) -> u64 {
        (0..self.execution.plan().operators.len()).map(|operator| self.of(operator, metric)).sum()
    }

    pub fn of(&self, operator: usize, metric: Metric) -> u64 {
        self.execution.metric(operator, metric)
    }

    #[track_caller]
    pub fn rows(self) -> Vec<Row> {
        assert!(self.error.is_none(), "{:?}", self.error);
        self.rows
    }
}

pub fn run(plan: &Plan, jit: bool, inputs: &[&[Row]]) -> Outcome {
    run_within(&plan.bytes(jit), inputs, Arc::new(FixedBudget::new(usize::MAX)))
}

pub fn run_within(plan: &[u8], inputs: &[&[Row]], budget: Arc<dyn Budget>) -> Outcome {
    complete(start(plan, Host::standalone(Arc::new(Inputs::new(inputs))), budget))
}

pub fn start(plan: &[u8], host: Host, budget: Arc<dyn Budget>) -> Execution {
    let plan = bellows_plan::Plan::decode(plan).unwrap();
    let task = Task::empty(&plan);
    Execution::new(PhysicalPlan::new(plan).unwrap(), task, host, budget)
}

pub fn complete(mut execution: Execution) -> Outcome {
    let (types, mut rows) = (execution.plan().output().to_vec(), Vec::new());
    loop {
        match execution.next_batch() {
            Ok(Some(batch)) => rows.extend((0..batch.rows).map(|row| {
                let columns = batch.columns.iter().zip(&types);
                columns
                    .map(|(array, data_type)| one_nan(value_at(array, data_type.physical(), row)))
                    .collect()
            })),
            ended => return Outcome { rows, error: ended.err(), execution },
        }
    }
}

/// Spark cannot tell one NaN from another.
fn one_nan(value: Value) -> Value {
    if matches!(value, Value::Floating(value) if value.is_nan()) {
        Value::Floating(f64::NAN)
    } else {
        value
    }
}

pub fn integer(value: impl Into<i128>) -> Value {
    Value::Integer(value.into())
}

pub fn unordered(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_cached_key(|row| format!("{row:?}"));
    rows
}

/// Checks a property on the same cases in every run.
#[track_caller]
pub fn check<S: Strategy>(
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

/// Mostly small values that repeat, with `edges` in a hundred at the limits and `nulls` null.
pub fn values(data_type: &DataType, edges: u32, nulls: u32) -> BoxedStrategy<Value> {
    let bytes = |text: &'static [u8]| Value::Bytes(text.into());
    let (usual, edge) = match (data_type.integer_range(), data_type.physical()) {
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
        (_, Physical::Bool) => {
            ([true, false].map(Value::Boolean).into(), vec![Value::Boolean(true)])
        }
        (_, Physical::Bytes) => (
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
    let pick = move |(roll, usual, edge): (u32, Value, Value)| match roll {
        _ if roll >= 100 - nulls => Value::Null,
        _ if roll >= 100 - nulls - edges => edge,
        _ => usual,
    };
    (0..100u32, select(usual), select(edge)).prop_map(pick).boxed()
}

/// Tables with and without edge values and nulls, since each takes other paths.
pub fn tables(types: &[DataType], most_rows: usize) -> BoxedStrategy<Vec<Row>> {
    let types = types.to_vec();
    let table = move |(edges, nulls)| {
        let row: Vec<_> = types.iter().map(|each| values(each, edges, nulls)).collect();
        prop::collection::vec(row, 0..most_rows)
    };
    (select(vec![0, 0, 1, 30]), select(vec![0, 15])).prop_flat_map(table).boxed()
}
