//! Evaluates a program's nodes over one batch, a column at a time.

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use bellows_memory::meter::{self, Allowance};
use bellows_plan::{Call, EvalMode, ExprKind, Value};
use bellows_vector::{Batch, array_bytes, gather, set_rows, value_at};
use hashbrown::HashMap;

use crate::fault::{Evaluated, Fault, nullify};
use crate::function::{Body, Kernel, Reach};
use crate::liveness::Liveness;
use crate::vector::Vector;
use crate::{Failure, Node, NodeId, Postponed, Program, Usage};

/// The state of one batch's way through a program: which rows are left, and what is known of them.
///
/// When a row fails, it and all later rows are dropped and the failure is kept. A later failure is
/// thus on an earlier row, and what remains are the rows that Spark would have yielded first.
pub struct Evaluator<'a> {
    pub(crate) program: &'a Program,
    batch: &'a Batch,
    /// Each a subset of the one before. The last is the current one.
    pub(crate) scopes: Vec<Scope>,
    /// How many of the last scopes are those of a branch or a lambda.
    pub(crate) nested_scopes: usize,
    /// The node that the caller has asked for.
    root: NodeId,
    /// With its row in the batch.
    failure: Option<(usize, Failure)>,
    /// Whether what is being evaluated may have its faults dropped by a call above it.
    pub(crate) is_tolerant: bool,
    pub(crate) allowance: Option<Allowance>,
    pub(crate) usage: Usage,
    pub(crate) postponed: Vec<Postponed>,
    pub(crate) liveness: Liveness,
}

/// A set of rows. Vectors are dense: they hold just the rows of their scope.
#[derive(Default)]
pub(crate) struct Scope {
    /// The rows' indices in the enclosing scope and in the batch. Empty for the whole batch.
    in_parent: Vec<u32>,
    pub in_batch: Vec<u32>,
    pub known: HashMap<NodeId, Evaluated>,
}

impl<'a> Evaluator<'a> {
    pub fn new(program: &'a Program, batch: &'a Batch) -> Self {
        Self {
            program,
            batch,
            scopes: vec![Scope::default()],
            failure: None,
            is_tolerant: false,
            nested_scopes: 0,
            root: 0,
            allowance: None,
            usage: Usage::default(),
            postponed: Vec::new(),
            liveness: Liveness::default(),
        }
    }

    /// How many rows are left.
    pub fn rows(&self) -> usize {
        if self.scopes.len() == 1 { self.batch.rows } else { self.scope().in_batch.len() }
    }

    /// The indices in the batch of the rows that are left.
    pub fn selection(&self) -> Vec<u32> {
        match self.scopes.len() {
            1 => (0..self.batch.rows as u32).collect(),
            _ => self.scope().in_batch.clone(),
        }
    }

    /// Keeps the rows on which `predicate` is true.
    pub fn filter(&mut self, predicate: NodeId) {
        let kept = self.fitting(|own| own.true_rows(predicate));
        if kept.count_set_bits() < kept.len() {
            self.keep(set_rows(&kept));
        }
    }

    /// Keeps the given rows of those left. They must ascend.
    pub fn keep(&mut self, rows: Vec<u32>) {
        let in_batch = match self.scopes.len() {
            1 => rows.clone(),
            _ => rows.iter().map(|&row| self.scope().in_batch[row as usize]).collect(),
        };
        self.scopes.push(Scope { in_parent: rows, in_batch, known: HashMap::new() });
    }

    /// The values of `nodes` on the rows that are left once any that fail or do not fit have been dropped.
    pub fn columns(&mut self, nodes: &[NodeId]) -> Vec<ArrayRef> {
        self.fitting(|own| {
            let vectors: Vec<Vector> = nodes.iter().map(|&node| own.raise(node)).collect();
            let rows = own.rows();
            let trim =
                |array: ArrayRef| if array.len() > rows { array.slice(0, rows) } else { array };
            let arrays: Vec<_> =
                vectors.into_iter().map(|vector| trim(vector.into_array(rows))).collect();
            own.check_copy_of(&arrays);
            arrays
        })
    }

    /// Records a value of `node` on the rows left, which was computed elsewhere.
    pub fn provide(&mut self, node: NodeId, array: ArrayRef) {
        if let Some(allowance) = &mut self.allowance {
            allowance.charge(array_bytes(&array));
        }
        self.remember(node, Vector::column(array).into());
    }

    /// The error to raise after the rows that were left have been consumed.
    pub fn into_failure(self) -> Option<Failure> {
        self.failure.map(|(_, failure)| failure)
    }

    /// The index in the batch of the row that has that error.
    pub fn failed_row(&self) -> Option<usize> {
        self.failure.as_ref().map(|(row, _)| *row)
    }

    pub(crate) fn true_rows(&mut self, predicate: NodeId) -> BooleanBuffer {
        let rows = self.rows();
        self.raise(predicate).rows_that_are(true, rows).slice(0, self.rows())
    }

    /// Evaluates `node`, and drops the rows from its first failure on. The vector still holds them.
    fn raise(&mut self, node: NodeId) -> Vector {
        self.root = node;
        let Evaluated { vector, faults } = self.evaluate(node);
        if let Some(fault) = faults.first() {
            self.postponed.clear();
            self.failure =
                Some((self.selection()[fault.row] as usize, fault.failure(self.program)));
            self.keep((0..fault.row as u32).collect());
        }
        vector
    }

    /// Evaluates `node` on some of the rows. The result holds only those, but faults keep the
    /// row numbers of the current scope.
    pub(crate) fn evaluate_on(&mut self, node: NodeId, rows: &[u32]) -> Evaluated {
        let mut evaluated = self.evaluate_with(node, rows, std::iter::empty());
        evaluated.faults.iter_mut().for_each(|fault| fault.row = rows[fault.row] as usize);
        evaluated
    }

    /// Evaluates `node` in a scope of the given rows, which may repeat, and values of variables.
    pub(crate) fn evaluate_with(
        &mut self,
        node: NodeId,
        rows: &[u32],
        variables: impl Iterator<Item = (NodeId, ArrayRef)>,
    ) -> Evaluated {
        self.keep(rows.to_vec());
        self.nested_scopes += 1;
        variables
            .for_each(|(variable, values)| self.remember(variable, Vector::column(values).into()));
        let evaluated = self.evaluate(node);
        self.nested_scopes -= 1;
        self.scopes.pop();
        evaluated
    }

    pub(crate) fn evaluate(&mut self, node: NodeId) -> Evaluated {
        // A failure can leave no rows, and a kernel may count on having one.
        if self.rows() == 0 {
            return Vector::null(self.program.data_type(node)).into();
        }
        if let Some(array) = &self.program[node].constant {
            return Vector { array: array.clone(), constant: true }.into();
        }
        if let Some(known) = self.scope().known.get(&node) {
            return known.clone();
        }
        let program = self.program;
        let evaluated = match (self.recall(node), program.as_call(node), &program[node].function) {
            (Some(vector), ..) => vector.into(),
            (None, Some(call), Some(function)) => match &function.body {
                Body::Form(form) => self.evaluate_form(*form, &call.args, program.data_type(node)),
                Body::Kernel(kernel, reach) => {
                    let args =
                        self.tolerating(program[node].defers, |own| own.arguments(call, *reach));
                    // A kernel that can defer need not know when Spark reads each argument.
                    match program[node].defers && args.iter().any(|arg| !arg.faults.is_empty()) {
                        true => self.call_back(node, args),
                        false => self.apply(node, call, kernel, *reach, args),
                    }
                }
                Body::Callback => {
                    let args = self.tolerating(true, |own| own.arguments(call, Reach::All));
                    match call.nondeterministic {
                        true => self.call_back_once(node, args),
                        false => self.call_back(node, args),
                    }
                }
            },
            _ => unreachable!("a column is always recalled"),
        };
        self.remember(node, evaluated.clone());
        self.free_arguments(node);
        evaluated
    }

    /// A non-deterministic call cannot be made again. Its values go with any rows that are postponed,
    /// which takes all of them to be there, so under another call it ends the postponing.
    #[inline(never)]
    fn call_back_once(&mut self, node: NodeId, args: Vec<Evaluated>) -> Evaluated {
        if node != self.root {
            meter::lift_limit();
        }
        meter::uninterrupted(|| self.call_back(node, args))
    }

    #[inline(never)]
    fn free_arguments(&mut self, node: NodeId) {
        let earlier = self.liveness.dead.len();
        self.liveness.finish(self.program, node);
        // With room to spare they are kept, as the caller may yet ask for any node.
        if !meter::is_tight() {
            return;
        }
        let forget = |scope: &mut Scope, dead: &[NodeId]| {
            dead.iter().for_each(|dead| drop(scope.known.remove(dead)))
        };
        if self.nested_scopes == 0 {
            let dead = std::mem::take(&mut self.liveness.dead);
            self.scopes.iter_mut().for_each(|scope| forget(scope, &dead));
        } else {
            // A branch or a lambda's body can run again, and then needs the enclosing scopes' values.
            forget(self.scopes.last_mut().expect("it is nested"), &self.liveness.dead[earlier..]);
        }
        if !self.program.is_nondeterministic(node) {
            meter::check(0);
        }
    }

    pub(crate) fn tolerating<T>(
        &mut self,
        tolerates: bool,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let before = self.is_tolerant;
        self.is_tolerant |= tolerates;
        let result = work(self);
        self.is_tolerant = before;
        result
    }

    /// One that calls back is evaluated on just the rows that reach it.
    fn arguments(&mut self, call: &Call, reach: Reach) -> Vec<Evaluated> {
        if matches!(reach, Reach::First) {
            return vec![self.evaluate(call.args[0])];
        }
        let mut args = Vec::with_capacity(call.args.len());
        let is_swapped =
            matches!(reach, Reach::DivisorFirst) && self.program[call.args[0]].calls_back;
        if is_swapped {
            let divisor = self.evaluate(call.args[1]);
            args = vec![divisor.clone(), divisor];
            args[0] = self.where_reached(call, reach, 0, &args);
        }
        for (index, &arg) in call.args.iter().enumerate().skip(args.len()) {
            args.push(match reach {
                Reach::UntilNull if self.program[arg].calls_back => {
                    self.where_reached(call, reach, index, &args)
                }
                _ => self.evaluate(arg),
            });
        }
        args
    }

    #[inline(never)]
    fn where_reached(
        &mut self,
        call: &Call,
        reach: Reach,
        arg: usize,
        args: &[Evaluated],
    ) -> Evaluated {
        let (rows, mut faults) = (self.rows(), Vec::new());
        let guard =
            BooleanBuffer::collect_bool(rows, |row| self.is_reached(call, reach, args, arg, row));
        let vector = self.evaluate_where(call.args[arg], &guard, &mut faults);
        Evaluated::new(vector, faults, rows)
    }

    /// The value of a column, or of a call that an enclosing scope has evaluated.
    #[inline(never)]
    pub(crate) fn recall(&self, node: NodeId) -> Option<Vector> {
        match (&self.program[node].expr.kind, self.scopes.as_slice()) {
            (ExprKind::Column(column), [_]) => {
                Some(Vector::column(self.batch.columns[*column].clone()))
            }
            (ExprKind::Column(column), [.., scope]) => {
                Some(Vector::column(gather(&self.batch.columns[*column], &scope.in_batch)))
            }
            (ExprKind::Call(_), [outer @ .., scope]) => {
                let depth = outer.iter().rposition(|outer| outer.known.contains_key(&node))?;
                let Evaluated { vector, faults } = &outer[depth].known[&node];
                if vector.constant {
                    return Some(vector.clone());
                }
                let mut rows = scope.in_parent.clone();
                for between in outer[depth + 1..].iter().rev() {
                    rows.iter_mut().for_each(|row| *row = between.in_parent[*row as usize]);
                }
                let is_sound = faults
                    .first()
                    .is_none_or(|fault| rows.iter().all(|&row| (row as usize) < fault.row));
                is_sound.then(|| Vector::column(gather(&vector.array, &rows)))
            }
            _ => None,
        }
    }

    #[inline(never)]
    fn apply(
        &self,
        node: NodeId,
        call: &Call,
        kernel: &Kernel,
        reach: Reach,
        args: Vec<Evaluated>,
    ) -> Evaluated {
        let rows = self.rows();
        let mut faults = self.reached_faults(call, reach, &args);
        let args: Vec<Vector> = args.into_iter().map(|arg| arg.vector).collect();
        let constant = args.iter().all(|arg| arg.constant);
        let computed = kernel(&args, if constant { 1 } else { rows });
        let mut array = computed.array;
        if let Some(mut failed) = computed.failed.filter(|failed| failed.count_set_bits() > 0) {
            let Node { raises, defers, .. } = self.program[node];
            if defers {
                (array, failed) = self.defer(node, &args, &array, &failed);
            }
            if !raises && !defers {
                array = nullify(&array, failed);
            } else if failed.count_set_bits() > 0 {
                let failed = if constant { BooleanBuffer::new_set(rows) } else { failed };
                faults.extend(Fault::of_call(node, args, &failed));
            }
        }
        Evaluated::new(Vector { array, constant }, faults, rows)
    }

    /// Whether Spark evaluates an argument on a row, given those that it evaluates before.
    fn is_reached(
        &self,
        call: &Call,
        reach: Reach,
        args: &[Evaluated],
        arg: usize,
        row: usize,
    ) -> bool {
        match reach {
            Reach::All | Reach::First => true,
            Reach::UntilNull => args[..arg].iter().all(|earlier| earlier.vector.is_valid(row)),
            Reach::DivisorFirst if arg == 1 => true,
            Reach::DivisorFirst => {
                let (divisor, physical) =
                    (&args[1].vector, self.program.data_type(call.args[1]).physical());
                match value_at(&divisor.array, physical, divisor.index(row)) {
                    Value::Null => false,
                    Value::Integer(0) | Value::Floating(0.0) => call.mode == EvalMode::Ansi,
                    _ => true,
                }
            }
        }
    }

    /// The arguments' faults on the rows where Spark evaluates them, in its order of evaluation.
    fn reached_faults(&self, call: &Call, reach: Reach, args: &[Evaluated]) -> Vec<Fault> {
        let faults = args
            .iter()
            .enumerate()
            .flat_map(|(index, arg)| arg.faults.iter().map(move |fault| (index, fault)));
        faults
            .filter(|(index, fault)| self.is_reached(call, reach, args, *index, fault.row))
            .map(|(_, fault)| fault.clone())
            .collect()
    }

    pub(crate) fn remember(&mut self, node: NodeId, evaluated: Evaluated) {
        self.scopes.last_mut().expect("the batch's scope stays").known.insert(node, evaluated);
    }

    fn scope(&self) -> &Scope {
        self.scopes.last().expect("the batch's scope stays")
    }
}
