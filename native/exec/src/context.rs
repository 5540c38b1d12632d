//! What an operator knows of its task: the host, the budget, and where its metrics go.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use bellows_expr::Program;
use bellows_memory::{Budget, Reservation};
use bellows_plan::{DataType, Metric};

use crate::{Holders, Host, Result, release_idle_tables};

const METRICS: usize = Metric::RowChecksum as usize + 1;

#[derive(Clone)]
pub struct Context {
    pub host: Arc<Host>,
    pub budget: Arc<dyn Budget>,
    pub holders: Arc<Holders>,
    /// The operator's index in the plan.
    pub operator: usize,
    counters: Arc<[AtomicU64]>,
    counts_rows: bool,
}

impl Context {
    pub fn new(operators: usize, host: Host, budget: Arc<dyn Budget>) -> Self {
        let counters = (0..operators * METRICS).map(|_| AtomicU64::new(0)).collect();
        Self {
            host: Arc::new(host),
            budget,
            holders: Arc::default(),
            operator: 0,
            counters,
            counts_rows: true,
        }
    }

    pub fn of(&self, operator: usize) -> Self {
        Self { operator, ..self.clone() }
    }

    /// A program whose callbacks go to the host.
    pub fn program(&self, columns: &[DataType]) -> Program {
        Program::new(columns).with_callback(Arc::new(self.clone()))
    }

    /// For the second step of an operator whose first has counted its rows.
    pub fn uncounted(self) -> Self {
        Self { counts_rows: false, ..self }
    }

    pub fn add(&self, metric: Metric, amount: usize) {
        if self.counts_rows || metric != Metric::OutputRows {
            self.counter(metric).fetch_add(amount as u64, Relaxed);
        }
    }

    pub fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.add(Metric::Nanos, start.elapsed().as_nanos() as usize);
        result
    }

    pub fn reservation(&self, holder: &'static str) -> Reservation {
        Reservation::new(holder, self.budget.clone())
    }

    /// Resizes one of the operator's reservations, at the cost of any larger holder. If this is
    /// false, the operator must spill or overdraw.
    pub fn reserve(&self, reservation: &mut Reservation, bytes: usize) -> bool {
        self.counter(Metric::PeakMemory).fetch_max(bytes as u64, Relaxed);
        while !reservation.resize(bytes) {
            let working = self.budget.working_bytes();
            if !release_idle_tables() && !self.holders.spill_largest(bytes.max(working)) {
                return bytes <= working;
            }
        }
        true
    }

    /// Resizes a reservation for what cannot be spilled, at the cost of whatever can.
    pub fn require(&self, reservation: &mut Reservation, bytes: usize) -> Result<()> {
        while !self.reserve(reservation, bytes) {
            if !self.holders.spill_largest(self.budget.working_bytes()) {
                return Ok(reservation.overdraw()?);
            }
        }
        Ok(())
    }

    /// Every metric of every operator.
    pub fn metrics(&self) -> Vec<u64> {
        self.counters.iter().map(|counter| counter.load(Relaxed)).collect()
    }

    pub fn get(&self, metric: Metric) -> u64 {
        self.counter(metric).load(Relaxed)
    }

    fn counter(&self, metric: Metric) -> &AtomicU64 {
        &self.counters[self.operator * METRICS + metric as usize]
    }
}
