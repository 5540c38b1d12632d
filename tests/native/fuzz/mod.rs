//! Feeds damaged input to each parser. It may refuse, but never aborts, hangs or allocates without bound.
//!
//! Each runs a fixed number of seeded cases, or for `BELLOWS_FUZZ_SECONDS` from `BELLOWS_FUZZ_SEED` on.

mod blocks;
mod mutate;
mod parquet;
mod text;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use bellows_exec::Execution;
use bellows_memory::{Budget, FixedBudget};

use self::mutate::Dice;
use crate::allocations::with_peak_mib;

const MOST_MIB: usize = 256;
/// A limit against a hang, which measures nothing.
const PATIENCE: Duration = Duration::from_secs(60);
/// That of a Spark task's thread.
const STACK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Panics {
    /// Those of a library are caught, and become the file's error.
    OnlyInLibraries,
    /// The input is trusted, so a failed check of bounds may end the task.
    Allowed,
}

thread_local! {
    /// On a fuzzing thread: the panics in this project's code.
    static OWN_PANICS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

fn record_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            OWN_PANICS.with_borrow_mut(|own| match own {
                Some(own) => own.extend(
                    panic
                        .location()
                        .filter(|at| at.file().starts_with("native/"))
                        .map(|_| panic.to_string()),
                ),
                None => usual(panic),
            })
        }));
    });
}

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("a number"))
}

/// `case` says whether its input was accepted. Both outcomes must be common, or little is being tested.
fn fuzz(cases: u64, panics: Panics, case: impl Fn(&mut Dice) -> bool + Send + 'static) {
    record_panics();
    let (first, seconds) =
        (variable("BELLOWS_FUZZ_SEED").unwrap_or(0), variable("BELLOWS_FUZZ_SECONDS"));
    let (progress, seeds) = channel();
    let run = move || {
        let (start, mut counts, mut failures) = (Instant::now(), [0u64; 2], Vec::new());
        for seed in first.. {
            let has_time =
                seconds.map_or(seed - first < cases, |own| start.elapsed().as_secs() < own);
            if !has_time || failures.len() >= 5 || progress.send(seed).is_err() {
                break;
            }
            OWN_PANICS.set(Some(Vec::new()));
            let (outcome, peak) =
                with_peak_mib(|| catch_unwind(AssertUnwindSafe(|| case(&mut Dice::new(seed)))));
            let own = OWN_PANICS.take().unwrap_or_default();
            if peak > MOST_MIB
                || (panics != Panics::Allowed && (outcome.is_err() || !own.is_empty()))
            {
                failures.push(format!("seed {seed}: {peak} MiB, {own:?}"));
            }
            counts[usize::from(outcome.unwrap_or(false))] += 1;
        }
        (counts, failures)
    };
    let fuzzer = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run).unwrap();
    let mut last = first;
    loop {
        match seeds.recv_timeout(PATIENCE) {
            Ok(seed) => last = seed,
            Err(RecvTimeoutError::Timeout) => panic!("seed {last} hangs"),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    let ([refused, accepted], failures) = fuzzer.join().unwrap();
    println!("{accepted} accepted, {refused} refused");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(accepted.min(refused) * 50 > accepted + refused);
}

fn budget() -> Arc<dyn Budget> {
    Arc::new(FixedBudget::new(16 << 20))
}

/// Whether it gives its rows without an error. A count of rows can be any number, so only some are read.
fn succeeds(mut execution: Execution) -> bool {
    let batches = std::iter::from_fn(|| execution.next_batch().transpose());
    batches.take(1000).all(|batch| batch.is_ok())
}
