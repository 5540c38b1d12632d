//! Injects a failure at every possible point of a plan that spills: a refused reservation, a
//! request to spill, a failed spill write or read, or a cancellation.
//!
//! Each run must return either the right rows or an error, and must leak no memory and no file.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bellows_exec::{Cipher, Host, HostError, SpillStorage, SpillableOperators, TaskControl};
use bellows_memory::{Budget, FixedBudget};
use bellows_plan::DataType::{Binary, Long};
use bellows_plan::{JoinKind, Metric};

use crate::plans::*;
use crate::run::*;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Failure {
    /// The budget refuses one reservation.
    RefusedReservation,
    /// Spark asks the task to spill everything that it can.
    SpillRequest,
    /// Spark asks the task to spill everything, but no spill file can be created.
    SpillRequestWithoutDisk,
    /// Writing to a spill file fails.
    SpillWrite,
    /// Reading from a spill file fails.
    SpillRead,
    /// The task is cancelled.
    Cancellation,
}

/// Plays the budget, the task and the spill storage, and injects one failure.
struct FailureInjector {
    budget: FixedBudget,
    directory: PathBuf,
    spillable_operators: OnceLock<Arc<SpillableOperators>>,
    failure: Failure,
    /// How many more opportunities to let pass before injecting the failure. The count wraps below
    /// zero when the failure is injected.
    countdown: AtomicUsize,
}

impl FailureInjector {
    /// Counts an opportunity for `failure`, and returns whether to inject it now.
    fn should_inject(&self, failure: Failure) -> bool {
        failure == self.failure && self.countdown.fetch_sub(1, Relaxed) == 0
    }

    fn has_injected(&self) -> bool {
        self.countdown.load(Relaxed) > usize::MAX / 2
    }

    fn fail_if_injected(&self, failure: Failure) -> Result<(), HostError> {
        if self.should_inject(failure) { Err(HostError("the fault".into())) } else { Ok(()) }
    }
}

impl Budget for FailureInjector {
    fn acquire(&self, bytes: usize) -> bool {
        !self.should_inject(Failure::RefusedReservation) && self.budget.acquire(bytes)
    }

    fn release(&self, bytes: usize) {
        self.budget.release(bytes)
    }

    fn overdraw(&self, bytes: usize) -> bool {
        self.budget.overdraw(bytes)
    }

    fn repay(&self, bytes: usize) {
        self.budget.repay(bytes)
    }

    fn working_bytes(&self) -> usize {
        2 << 10
    }
}

impl TaskControl for FailureInjector {
    fn shared_budget(&self) -> Result<Arc<dyn Budget>, HostError> {
        unreachable!("the plan shares no table")
    }

    fn check_cancelled(&self) -> Result<(), HostError> {
        if self.should_inject(Failure::SpillRequest)
            || self.should_inject(Failure::SpillRequestWithoutDisk)
        {
            while self.spillable_operators.get().unwrap().spill_largest(0) {}
        }
        self.fail_if_injected(Failure::Cancellation)
    }
}

impl SpillStorage for FailureInjector {
    fn directory(&self) -> Result<PathBuf, HostError> {
        let is_missing = self.failure == Failure::SpillRequestWithoutDisk;
        Ok(if is_missing { self.directory.join("the fault") } else { self.directory.clone() })
    }

    /// Every spilled block passes through the cipher, so write and read failures are injected here.
    fn cipher(&self, cipher: Cipher, mut bytes: Vec<u8>) -> Result<Vec<u8>, HostError> {
        self.fail_if_injected(if cipher == Cipher::Encrypt {
            Failure::SpillWrite
        } else {
            Failure::SpillRead
        })?;
        bytes.reverse();
        Ok(bytes)
    }
}

/// A plan with every operator that can spill.
fn plan() -> Plan {
    let (key, value, input) =
        (column(0, &Long), column(1, &Long), |index| Plan::input(index, &[Long, Long]));
    let call_on_value = |name| Function::new(name, value.clone(), &[Long]);
    input(0)
        .aggregate(&[key.clone(), value.clone()], &[], true)
        .aggregate(&[key.clone(), value.clone()], &[call_on_value("max")], false)
        .join(input(1), JoinKind::LeftOuter, false, &[0], None)
        .sort(&[0, 1, 4].map(ascending), None)
        .window(&[], 0, &[(call_on_value("sum"), [Bound::Unbounded, Bound::Rows(1)])])
        .partition(3, &[0])
        .project(&[column(1, &Binary)])
        .decode(&[const { Long }; 6])
}

/// Runs the plan once for each opportunity to inject `failure`, with a budget of `limit` bytes.
/// Returns the number of runs that spilled, and the number that ended in an error.
fn inject_at_every_opportunity(failure: Failure, limit: usize) -> (usize, usize) {
    let rows = |count: i64, keys: i64| {
        (0..count).map(|id| vec![integer(id % keys), integer(id % 3)]).collect::<Vec<_>>()
    };
    let (left, right, plan) = (rows(90, 25), rows(30, 20), plan());
    let expected = unordered(run(&plan, false, &[&left, &right]).rows());
    let (directory, mut spills, mut errors) = (tempfile::tempdir().unwrap(), 0, 0);
    for opportunity in 0.. {
        let injector = Arc::new(FailureInjector {
            budget: FixedBudget::new(limit),
            directory: directory.path().into(),
            spillable_operators: OnceLock::new(),
            failure,
            countdown: opportunity.into(),
        });
        let inputs = Arc::new(Inputs::new(&[&left, &right]));
        let host =
            Host { task: injector.clone(), spill: injector.clone(), ..Host::standalone(inputs) };
        let execution = start(&plan.bytes(false), host, injector.clone());
        injector.spillable_operators.get_or_init(|| execution.spillable_operators());
        let outcome = run_to_end(execution);
        let open_paths = std::fs::read_dir("/proc/self/fd")
            .unwrap()
            .filter_map(|fd| fd.ok()?.path().read_link().ok());
        let open_files = open_paths.filter(|path| path.starts_with(&directory)).count();
        assert_eq!(
            (injector.budget.used(), open_files, directory.path().read_dir().unwrap().count()),
            (0, 0, 0)
        );
        spills += usize::from(outcome.metric(Metric::SpilledBytes) > 0);
        if let Some(error) = outcome.error.as_ref().map(ToString::to_string) {
            assert!(error.contains("the fault"), "{error}");
            errors += 1;
            drop(outcome);
        } else {
            assert_eq!(unordered(outcome.rows()), expected, "{failure:?} {opportunity}");
        }
        assert_eq!(Arc::strong_count(&injector), 1);
        if !injector.has_injected() {
            let is_fatal =
                matches!(failure, Failure::SpillWrite | Failure::SpillRead | Failure::Cancellation);
            assert!(!is_fatal || errors == opportunity, "{failure:?}: {errors} of {opportunity}");
            break;
        }
    }
    (spills, errors)
}

#[test]
fn a_refusal_or_a_request_to_spill_changes_no_row() {
    for failure in [Failure::RefusedReservation, Failure::SpillRequest] {
        for limit in [usize::MAX, 1 << 20] {
            let (spills, errors) = inject_at_every_opportunity(failure, limit);
            assert!(spills > 3 && errors == 0, "{failure:?}: {spills}, {errors}");
        }
    }
}

#[test]
fn a_requested_spill_that_fails_is_an_error() {
    assert!(inject_at_every_opportunity(Failure::SpillRequestWithoutDisk, usize::MAX).1 > 3);
}

#[test]
fn a_failed_write_or_read_or_a_cancellation_is_an_error() {
    for failure in [Failure::SpillWrite, Failure::SpillRead, Failure::Cancellation] {
        assert!(inject_at_every_opportunity(failure, 0).1 > 50, "{failure:?}");
    }
}
