//! Whichever reservation is refused, write fails or check cancels, the rows are right or there is an
//! error, and no memory or file is left.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bellows_exec::{Cipher, Holders, Host, HostError, SpillStorage, TaskControl};
use bellows_memory::{Budget, FixedBudget};
use bellows_plan::DataType::{Binary, Long};
use bellows_plan::{JoinKind, Metric};

use crate::plans::*;
use crate::run::*;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    Refusal,
    /// Spark asks for all that can be spilled. With the second, the disk is then full.
    Request,
    RequestAndNoDisk,
    Write,
    Read,
    Cancellation,
}

struct Faulty {
    budget: FixedBudget,
    directory: PathBuf,
    holders: OnceLock<Arc<Holders>>,
    fault: Fault,
    /// How many more chances for the fault pass before it comes.
    countdown: AtomicUsize,
}

impl Faulty {
    fn strikes(&self, fault: Fault) -> bool {
        fault == self.fault && self.countdown.fetch_sub(1, Relaxed) == 0
    }

    fn has_struck(&self) -> bool {
        self.countdown.load(Relaxed) > usize::MAX / 2
    }

    fn check(&self, fault: Fault) -> Result<(), HostError> {
        if self.strikes(fault) { Err(HostError("the fault".into())) } else { Ok(()) }
    }
}

impl Budget for Faulty {
    fn acquire(&self, bytes: usize) -> bool {
        !self.strikes(Fault::Refusal) && self.budget.acquire(bytes)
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

impl TaskControl for Faulty {
    fn shared_budget(&self) -> Result<Arc<dyn Budget>, HostError> {
        unreachable!("the plan shares no table")
    }

    fn check_cancelled(&self) -> Result<(), HostError> {
        if self.strikes(Fault::Request) || self.strikes(Fault::RequestAndNoDisk) {
            while self.holders.get().unwrap().spill_largest(0) {}
        }
        self.check(Fault::Cancellation)
    }
}

impl SpillStorage for Faulty {
    fn directory(&self) -> Result<PathBuf, HostError> {
        let is_gone = self.fault == Fault::RequestAndNoDisk;
        Ok(if is_gone { self.directory.join("the fault") } else { self.directory.clone() })
    }

    fn cipher(&self, cipher: Cipher, mut bytes: Vec<u8>) -> Result<Vec<u8>, HostError> {
        self.check(if cipher == Cipher::Encrypt { Fault::Write } else { Fault::Read })?;
        bytes.reverse();
        Ok(bytes)
    }
}

/// Every operator that can spill.
fn plan() -> Plan {
    let (key, value, input) =
        (column(0, &Long), column(1, &Long), |index| Plan::input(index, &[Long, Long]));
    let of_value = |name| Function::new(name, value.clone(), &[Long]);
    input(0)
        .aggregate(&[key.clone(), value.clone()], &[], true)
        .aggregate(&[key.clone(), value.clone()], &[of_value("max")], false)
        .join(input(1), JoinKind::LeftOuter, false, &[0], None)
        .sort(&[0, 1, 4].map(ascending), None)
        .window(&[], 0, &[(of_value("sum"), [Bound::Unbounded, Bound::Rows(1)])])
        .partition(3, &[0])
        .project(&[column(1, &Binary)])
        .decode(&[const { Long }; 6])
}

/// Tries the fault at every chance that it has. Gives how many runs spilled, and how many failed.
fn at_every_chance(fault: Fault, limit: usize) -> (usize, usize) {
    let rows = |count: i64, keys: i64| {
        (0..count).map(|id| vec![integer(id % keys), integer(id % 3)]).collect::<Vec<_>>()
    };
    let (left, right, plan) = (rows(90, 25), rows(30, 20), plan());
    let expected = unordered(run(&plan, false, &[&left, &right]).rows());
    let (directory, mut spills, mut failures) = (tempfile::tempdir().unwrap(), 0, 0);
    for chance in 0.. {
        let host = Arc::new(Faulty {
            budget: FixedBudget::new(limit),
            directory: directory.path().into(),
            holders: OnceLock::new(),
            fault,
            countdown: chance.into(),
        });
        let inputs = Arc::new(Inputs::new(&[&left, &right]));
        let roles = Host { task: host.clone(), spill: host.clone(), ..Host::standalone(inputs) };
        let execution = start(&plan.bytes(false), roles, host.clone());
        host.holders.get_or_init(|| execution.holders());
        let outcome = complete(execution);
        let open = std::fs::read_dir("/proc/self/fd")
            .unwrap()
            .filter_map(|fd| fd.ok()?.path().read_link().ok());
        let files = open.filter(|path| path.starts_with(&directory)).count();
        assert_eq!(
            (host.budget.used(), files, directory.path().read_dir().unwrap().count()),
            (0, 0, 0)
        );
        spills += usize::from(outcome.metric(Metric::SpilledBytes) > 0);
        if let Some(error) = outcome.error.as_ref().map(ToString::to_string) {
            assert!(error.contains("the fault"), "{error}");
            failures += 1;
            drop(outcome);
        } else {
            assert_eq!(unordered(outcome.rows()), expected, "{fault:?} {chance}");
        }
        assert_eq!(Arc::strong_count(&host), 1);
        if !host.has_struck() {
            let is_fatal = matches!(fault, Fault::Write | Fault::Read | Fault::Cancellation);
            assert!(!is_fatal || failures == chance, "{fault:?}: {failures} of {chance}");
            break;
        }
    }
    (spills, failures)
}

#[test]
fn a_refusal_or_a_request_to_spill_changes_no_row() {
    for fault in [Fault::Refusal, Fault::Request] {
        for limit in [usize::MAX, 1 << 20] {
            let (spills, failures) = at_every_chance(fault, limit);
            assert!(spills > 3 && failures == 0, "{fault:?}: {spills}, {failures}");
        }
    }
}

#[test]
fn a_spill_for_another_that_fails_is_an_error() {
    assert!(at_every_chance(Fault::RequestAndNoDisk, usize::MAX).1 > 3);
}

#[test]
fn a_failed_write_or_read_or_a_cancellation_is_an_error() {
    for fault in [Fault::Write, Fault::Read, Fault::Cancellation] {
        assert!(at_every_chance(fault, 0).1 > 50, "{fault:?}");
    }
}
