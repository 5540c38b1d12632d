//! A graph of bound expressions over the columns of a batch.

use std::sync::Arc;

use arrow_array::ArrayRef;
use bellows_plan::{
    Call, DataType, Expr, ExprKind, Options, Physical, PlanError, Value, unsupported,
};
use bellows_vector::from_values;
use hashbrown::HashMap;

use crate::function::{Body, Form, Function, OnFailure, Signature};
use crate::{Callback, Intrinsic, Lookup, registry};

/// An index into a [`Program`]. Arguments come before their calls.
pub type NodeId = usize;

/// The evaluator recurses, on a JVM thread whose stack may be only 1 MiB.
const MAX_DEPTH: usize = 400;

/// Where in the plan an expression came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Site {
    pub operator: usize,
    pub expr: usize,
}

#[derive(Clone)]
pub struct Node {
    /// Its arguments are [`NodeId`]s.
    pub expr: Expr,
    /// Whether this call itself can raise.
    pub raises: bool,
    /// Whether this call or anything under it can raise.
    pub can_fail: bool,
    /// Why Spark's own code evaluates this call, if it does.
    pub callback_reason: Option<String>,
    /// Whether Spark's own code evaluates this call or anything under it.
    pub calls_back: bool,
    /// Whether its kernel leaves some rows to Spark.
    pub(crate) defers: bool,
    /// Which of its arguments a callback is given.
    pub(crate) passed: Vec<usize>,
    /// The number of calls in its tree, saturating.
    pub calls: usize,
    /// Whether every call in its tree has a kernel whose result is of a fixed size, so that
    /// evaluating it on rows that do not need it costs little.
    pub(crate) is_light: bool,
    /// How many arguments of other nodes it is.
    pub(crate) uses: u32,
    pub lookup: Option<Lookup>,
    /// Set only if the call has a native kernel.
    pub intrinsic: Option<Intrinsic>,
    pub(crate) function: Option<Function>,
    /// A literal, as an array of one row.
    pub(crate) constant: Option<ArrayRef>,
    pub(crate) site: Option<Site>,
    depth: usize,
}

/// Equal expressions are one node. Binding a projection's consumer to the projection's nodes
/// inlines it, so that it is evaluated where it is first used, as in Spark's generated code.
pub struct Program {
    nodes: Vec<Node>,
    ids: HashMap<Expr, NodeId>,
    pub(crate) callback: Option<Arc<dyn Callback>>,
}

impl Program {
    /// A program whose first nodes are the columns of a batch, in order.
    pub fn new(columns: &[DataType]) -> Self {
        let mut program = Self { nodes: Vec::new(), ids: HashMap::new(), callback: None };
        for (index, data_type) in columns.iter().enumerate() {
            program.column(index, data_type);
        }
        program
    }

    pub fn with_callback(self, callback: Arc<dyn Callback>) -> Self {
        Self { callback: Some(callback), ..self }
    }

    pub fn column(&mut self, index: usize, data_type: &DataType) -> NodeId {
        self.leaf(Expr { data_type: data_type.clone(), kind: ExprKind::Column(index) })
    }

    /// Adds an operator's expressions, whose column `i` is node `columns[i]`, and gives their nodes.
    pub fn bind(
        &mut self,
        operator: usize,
        exprs: &[Expr],
        columns: &[NodeId],
    ) -> Result<Vec<NodeId>, PlanError> {
        let mut nodes: Vec<NodeId> = Vec::with_capacity(exprs.len());
        for (index, expr) in exprs.iter().enumerate() {
            nodes.push(match &expr.kind {
                ExprKind::Column(column) => columns[*column],
                ExprKind::Literal(_) => self.leaf(expr.clone()),
                ExprKind::Call(call) => {
                    let is_passed =
                        |&arg: &usize| !matches!(exprs[call.args[arg]].kind, ExprKind::Literal(_));
                    let passed = (0..call.args.len()).filter(is_passed).collect();
                    let call = Call {
                        args: call.args.iter().map(|&arg| nodes[arg]).collect(),
                        ..call.clone()
                    };
                    self.bind_call(
                        call,
                        &expr.data_type,
                        Some(Site { operator, expr: index }),
                        passed,
                    )?
                }
            });
        }
        Ok(nodes)
    }

    pub fn literal(&mut self, value: Value, data_type: &DataType) -> NodeId {
        self.leaf(Expr { data_type: data_type.clone(), kind: ExprKind::Literal(value) })
    }

    /// Adds a call that the plan does not hold. It is in legacy mode, as nothing could replay it.
    pub fn call(
        &mut self,
        function: Intrinsic,
        args: &[NodeId],
        result: &DataType,
    ) -> Result<NodeId, PlanError> {
        self.bind_call(Call::new(function.name(), args), result, None, Vec::new())
    }

    pub fn data_type(&self, node: NodeId) -> &DataType {
        &self.nodes[node].expr.data_type
    }

    pub fn as_literal(&self, node: NodeId) -> Option<&Value> {
        if let ExprKind::Literal(value) = &self.nodes[node].expr.kind { Some(value) } else { None }
    }

    pub fn as_call(&self, node: NodeId) -> Option<&Call> {
        if let ExprKind::Call(call) = &self.nodes[node].expr.kind { Some(call) } else { None }
    }

    fn leaf(&mut self, expr: Expr) -> NodeId {
        self.ids.get(&expr).copied().unwrap_or_else(|| {
            let constant = match &expr.kind {
                ExprKind::Literal(value) => {
                    Some(from_values(std::slice::from_ref(value), expr.data_type.physical()))
                }
                _ => None,
            };
            self.push(Node {
                expr,
                raises: false,
                can_fail: false,
                callback_reason: None,
                calls_back: false,
                defers: false,
                passed: Vec::new(),
                lookup: None,
                intrinsic: None,
                function: None,
                constant,
                site: None,
                is_light: true,
                uses: 0,
                calls: 0,
                depth: 0,
            })
        })
    }

    fn bind_call(
        &mut self,
        mut call: Call,
        result: &DataType,
        site: Option<Site>,
        passed: Vec<usize>,
    ) -> Result<NodeId, PlanError> {
        let expr = Expr { data_type: result.clone(), kind: ExprKind::Call(call.clone()) };
        if let Some(&node) = self.ids.get(&expr) {
            return Ok(node);
        }
        let args: Vec<DataType> =
            call.args.iter().map(|&arg| self.data_type(arg).clone()).collect();
        let literals: Vec<Option<&Value>> =
            call.args.iter().map(|&arg| self.as_literal(arg)).collect();
        let signature = Signature {
            args: &args,
            literals: &literals,
            result,
            mode: call.mode,
            options: &call.options,
        };
        let ((function, intrinsic), reason) = match registry::bind(&call.name, &signature) {
            Err(reason) if call.has_callback => {
                let callback = Function { body: Body::Callback, on_failure: OnFailure::Raise };
                ((callback, None), Some(reason.to_string()))
            }
            bound => (bound?, None),
        };
        // Only the plan's own entry says which expression of Spark's, or which variable, this is.
        if let Some(site) = site
            && (matches!(function.body, Body::Callback | Body::Form(Form::Variable))
                || matches!(function.on_failure, OnFailure::Defer { .. }))
        {
            call.options.insert("site".into(), format!("{}.{}", site.operator, site.expr));
        }
        let node =
            self.push_call(Expr { kind: ExprKind::Call(call), ..expr }, function, site, None)?;
        let own = &mut self.nodes[node];
        (own.passed, own.callback_reason, own.intrinsic) = (passed, reason, intrinsic);
        Ok(node)
    }

    /// Adds a read of a join's table.
    pub fn lookup(
        &mut self,
        lookup: Lookup,
        args: &[NodeId],
        result: &DataType,
    ) -> Result<NodeId, PlanError> {
        // Each reads a table of its own, so no two are equal.
        let options = Options::from([("node".into(), self.nodes.len().to_string())]);
        let call = Call { options, ..Call::new(lookup.name(), args) };
        let expr = Expr { data_type: result.clone(), kind: ExprKind::Call(call) };
        self.push_call(expr, lookup.function(), None, Some(lookup))
    }

    pub fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.nodes.iter().filter_map(|node| node.lookup.as_ref())
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Whether a node must be evaluated once for each row, in order.
    pub(crate) fn is_nondeterministic(&self, node: NodeId) -> bool {
        self.as_call(node).is_some_and(|call| call.nondeterministic)
    }

    /// Whether a node's values can be large, and can be computed again if they are dropped.
    pub(crate) fn is_worth_forgetting(&self, node: NodeId) -> bool {
        let is_variable = matches!(
            self.nodes[node].function,
            Some(Function { body: Body::Form(Form::Variable), .. })
        );
        self.data_type(node).physical() == Physical::Bytes
            && !is_variable
            && !self.is_nondeterministic(node)
    }

    /// Whether Spark's own code evaluates every row of some call.
    pub fn calls_back(&self) -> bool {
        self.nodes.iter().any(|node| node.calls_back)
    }

    /// Whether evaluating it may need the host.
    pub fn needs_callback(&self) -> bool {
        self.nodes.iter().any(|node| node.calls_back || node.defers)
    }

    /// `value` on the rows where `condition` is true, and null on the others.
    pub fn when(&mut self, condition: NodeId, value: NodeId) -> Result<NodeId, PlanError> {
        let result = self.data_type(value).clone();
        self.call(Intrinsic::CaseWhen, &[condition, value], &result)
    }

    /// Like [`Self::call`], for a boolean result.
    pub fn test(&mut self, function: Intrinsic, args: &[NodeId]) -> Result<NodeId, PlanError> {
        self.call(function, args, &DataType::Boolean)
    }

    /// Whether a call neither raises nor needs the host.
    pub fn is_plain_call(&self, node: NodeId) -> bool {
        let own = &self.nodes[node];
        !own.raises && !own.defers && own.callback_reason.is_none()
    }

    /// A program that computes `roots` from `input` as its only column, and their nodes there.
    /// They must read no other column.
    pub fn over(&self, input: NodeId, roots: &[NodeId]) -> (Self, Vec<NodeId>) {
        let mut program = Self::new(std::slice::from_ref(self.data_type(input)));
        program.callback = self.callback.clone();
        let mut moved = HashMap::from([(input, 0)]);
        let roots = roots.iter().map(|&root| program.copy(self, root, &mut moved)).collect();
        (program, roots)
    }

    fn copy(&mut self, from: &Self, node: NodeId, moved: &mut HashMap<NodeId, NodeId>) -> NodeId {
        if let Some(&known) = moved.get(&node) {
            return known;
        }
        let mut own = from.nodes[node].clone();
        if let ExprKind::Call(call) = &mut own.expr.kind {
            call.args.iter_mut().for_each(|arg| *arg = self.copy(from, *arg, moved));
        }
        *moved.entry(node).insert(self.push(own)).get()
    }

    /// The nodes that `roots` are computed from, themselves included, in ascending order.
    pub fn reachable(&self, roots: &[NodeId]) -> Vec<NodeId> {
        let mut is_used = vec![false; self.nodes.len()];
        roots.iter().for_each(|&root| is_used[root] = true);
        for (node, Node { expr, .. }) in self.nodes.iter().enumerate().rev() {
            if is_used[node] {
                expr.args().iter().for_each(|&arg| is_used[arg] = true);
            }
        }
        (0..self.nodes.len()).filter(|&node| is_used[node]).collect()
    }

    fn push_call(
        &mut self,
        expr: Expr,
        function: Function,
        site: Option<Site>,
        lookup: Option<Lookup>,
    ) -> Result<NodeId, PlanError> {
        let children = || expr.args().iter().map(|&arg| &self.nodes[arg]);
        let depth = 1 + children().map(|child| child.depth).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(unsupported!("an expression is nested more than {MAX_DEPTH} deep"));
        }
        let raises =
            matches!(function.on_failure, OnFailure::Raise | OnFailure::Defer { may_raise: true });
        let defers = matches!(function.on_failure, OnFailure::Defer { .. });
        let calls_back =
            matches!(function.body, Body::Callback) || children().any(|child| child.calls_back);
        let catches = matches!(function.body, Body::Form(Form::Try));
        let can_fail = raises || (!catches && children().any(|child| child.can_fail));
        let is_sized = expr.data_type.physical() != Physical::Bytes
            || matches!(lookup, Some(Lookup::Fetch(_)));
        let is_loop = matches!(function.body, Body::Form(Form::Lambda(_)));
        let is_light =
            is_sized && !is_loop && !calls_back && children().all(|child| child.is_light);
        let calls = children().fold(1usize, |calls, child| calls.saturating_add(child.calls));
        Ok(self.push(Node {
            expr,
            raises,
            can_fail,
            callback_reason: None,
            calls_back,
            defers,
            passed: Vec::new(),
            lookup,
            intrinsic: None,
            function: Some(function),
            constant: None,
            site,
            is_light,
            uses: 0,
            calls,
            depth,
        }))
    }

    fn push(&mut self, node: Node) -> NodeId {
        self.ids.insert(node.expr.clone(), self.nodes.len());
        node.expr.args().iter().for_each(|&arg| self.nodes[arg].uses += 1);
        self.nodes.push(Node { uses: 0, ..node });
        self.nodes.len() - 1
    }
}

impl std::ops::Index<NodeId> for Program {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node]
    }
}
