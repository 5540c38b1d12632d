//! Writes plans as trees.

use bellows_plan::proto::{self, data_type, expr, frame_bound, operator::Kind};
use bellows_plan::{DataType, EvalMode, JoinKind, Value};
use prost::Message;

#[derive(Debug, Clone)]
pub struct Expr(pub DataType, Node);

#[derive(Debug, Clone)]
enum Node {
    Column(usize),
    Literal(Value),
    Call(&'static str, EvalMode, Vec<Expr>),
}

pub fn column(index: usize, data_type: &DataType) -> Expr {
    Expr(data_type.clone(), Node::Column(index))
}

pub fn literal(value: Value, data_type: &DataType) -> Expr {
    Expr(data_type.clone(), Node::Literal(value))
}

pub fn long(value: i64) -> Expr {
    literal(Value::Integer(value.into()), &DataType::Long)
}

pub fn call(name: &'static str, mode: EvalMode, result: &DataType, args: &[Expr]) -> Expr {
    Expr(result.clone(), Node::Call(name, mode, args.into()))
}

/// An ANSI call whose result has its first argument's type.
pub fn ansi(name: &'static str, args: &[Expr]) -> Expr {
    call(name, EvalMode::Ansi, &args[0].0, args)
}

pub fn test(name: &'static str, args: &[Expr]) -> Expr {
    call(name, EvalMode::Legacy, &DataType::Boolean, args)
}

pub fn decimal(precision: u8, scale: u8) -> DataType {
    DataType::Decimal { precision, scale }
}

fn message(of: &DataType) -> proto::DataType {
    let name = match of {
        DataType::Decimal { .. } => "DECIMAL".into(),
        DataType::Struct(_) => "STRUCT".into(),
        DataType::Array(_) => "ARRAY".into(),
        DataType::Map(_) => "MAP".into(),
        other => format!("{other:?}").to_uppercase(),
    };
    let fields = messages(of.children());
    let (precision, scale) = of.as_decimal().unwrap_or_default();
    let kind = data_type::Kind::from_str_name(&name).unwrap().into();
    proto::DataType {
        kind,
        precision: precision.into(),
        scale: scale.into(),
        fields,
        name: String::new(),
    }
}

fn messages(types: &[DataType]) -> Vec<proto::DataType> {
    types.iter().map(message).collect()
}

/// An aggregate function, and its buffer's types.
#[derive(Debug, Clone)]
pub struct Function {
    pub name: &'static str,
    pub args: Vec<Expr>,
    pub mode: EvalMode,
    pub buffer: Vec<DataType>,
}

impl Function {
    pub fn new(name: &'static str, arg: Expr, buffer: &[DataType]) -> Self {
        Self { name, args: vec![arg], mode: EvalMode::Ansi, buffer: buffer.into() }
    }
}

#[derive(Debug, Clone)]
pub enum Bound {
    Unbounded,
    Rows(i64),
    Peers,
    Value(Expr),
}

pub fn ascending(column: u32) -> proto::SortKey {
    proto::SortKey { column, descending: false, nulls_first: true }
}

struct Exprs(Vec<proto::Expr>);

impl Exprs {
    fn add(&mut self, Expr(data_type, node): &Expr) -> u32 {
        let kind = match node {
            Node::Column(index) => expr::Kind::Column(*index as u32),
            Node::Literal(value) => expr::Kind::Literal(value.encode(data_type)),
            Node::Call(name, mode, args) => expr::Kind::Call(proto::Call {
                name: (*name).into(),
                args: self.all(args),
                mode: (*mode).into(),
                ..Default::default()
            }),
        };
        self.0.push(proto::Expr { r#type: Some(message(data_type)), kind: Some(kind) });
        self.0.len() as u32 - 1
    }

    fn function(&mut self, function: &Function) -> proto::AggregateFunction {
        // What a serialised buffer does not tell.
        let parameter = match function.name {
            "collect_list" | "collect_set" => Some(literal(Value::Null, &function.args[0].0)),
            "percentile_approx" => Some(literal(Value::Floating(0.01), &DataType::Double)),
            _ => None,
        };
        proto::AggregateFunction {
            name: function.name.into(),
            args: self.all(&function.args),
            mode: function.mode.into(),
            buffer_types: messages(&function.buffer),
            parameter: parameter.map(|parameter| self.add(&parameter)),
            ..Default::default()
        }
    }

    fn all(&mut self, exprs: &[Expr]) -> Vec<u32> {
        exprs.iter().map(|expr| self.add(expr)).collect()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Plan(pub Vec<proto::Operator>);

impl Plan {
    fn then(mut self, kind: impl FnOnce(&mut Exprs) -> Kind) -> Self {
        let mut exprs = Exprs(Vec::new());
        let kind = Some(kind(&mut exprs));
        let children = (self.0.len() as u32).checked_sub(1).into_iter().collect();
        self.0.push(proto::Operator { children, exprs: exprs.0, kind, hoisted: Vec::new() });
        self
    }

    pub fn input(index: u32, types: &[DataType]) -> Self {
        Self::default().then(|_| Kind::Input(proto::Input { index, types: messages(types) }))
    }

    pub fn range() -> Self {
        Self::default().then(|_| Kind::Range(proto::Range { step: 1 }))
    }

    /// Reads the columns `c0`, `c1` and so on, whose structs' fields are named in the same way.
    pub fn scan(types: &[DataType], filters: &[Expr]) -> Self {
        fn columns(types: &[DataType]) -> Vec<proto::ScanColumn> {
            let column = |(index, own): (usize, &DataType)| proto::ScanColumn {
                name: format!("c{index}"),
                r#type: Some(message(own)),
                children: columns(own.children()),
                ..Default::default()
            };
            types.iter().enumerate().map(column).collect()
        }
        Self::default().then(|exprs| {
            let filters = exprs.all(filters);
            Kind::Scan(proto::Scan {
                columns: columns(types),
                pushed_filters: filters.clone(),
                filters,
                ..Default::default()
            })
        })
    }

    pub fn expand(self, projections: &[Vec<Expr>], keeps_order: bool) -> Self {
        self.then(|exprs| {
            let projections =
                projections.iter().map(|own| proto::Project { outputs: exprs.all(own) });
            Kind::Expand(proto::Expand { projections: projections.collect(), keeps_order })
        })
    }

    pub fn filter(self, conjuncts: &[Expr]) -> Self {
        self.then(|exprs| Kind::Filter(proto::Filter { conjuncts: exprs.all(conjuncts) }))
    }

    pub fn project(self, outputs: &[Expr]) -> Self {
        self.then(|exprs| Kind::Project(proto::Project { outputs: exprs.all(outputs) }))
    }

    pub fn aggregate(self, keys: &[Expr], functions: &[Function], may_repeat_keys: bool) -> Self {
        self.then(|exprs| {
            let functions = functions.iter().map(|function| exprs.function(function)).collect();
            Kind::Aggregate(proto::Aggregate { keys: exprs.all(keys), functions, may_repeat_keys })
        })
    }

    pub fn limit(self, end: u64) -> Self {
        self.then(|_| Kind::Limit(proto::Limit { start: 0, end: Some(end) }))
    }

    pub fn sort(self, keys: &[proto::SortKey], limit: Option<u64>) -> Self {
        self.then(|_| Kind::Sort(proto::Sort { keys: keys.into(), limit, ranks: None }))
    }

    pub fn partition(self, count: u32, hash_columns: &[u32]) -> Self {
        let hash_columns = hash_columns.into();
        self.then(|_| {
            Kind::Partition(proto::Partition { count, hash_columns, ..Default::default() })
        })
    }

    pub fn decode(self, types: &[DataType]) -> Self {
        self.then(|_| Kind::Decode(proto::Decode { types: messages(types) }))
    }

    /// Joins with a leaf, on the same columns of each side.
    pub fn join(
        mut self,
        right: Self,
        kind: JoinKind,
        build_left: bool,
        keys: &[u32],
        condition: Option<&Expr>,
    ) -> Self {
        let left = self.0.len() as u32 - 1;
        self.0.extend(right.0);
        let mut plan = self.then(|exprs| {
            let (left_keys, right_keys) = (keys.into(), keys.into());
            let condition = condition.map(|condition| exprs.add(condition));
            Kind::Join(proto::Join {
                kind: kind.into(),
                build_left,
                left_keys,
                right_keys,
                condition,
                may_reorder: false,
            })
        });
        plan.0.last_mut().unwrap().children.insert(0, left);
        plan
    }

    /// Lets the join at the root yield its rows in any order.
    pub fn reordering(mut self) -> Self {
        let Some(Kind::Join(join)) = &mut self.0.last_mut().unwrap().kind else { panic!() };
        join.may_reorder = true;
        self
    }

    pub fn window(
        self,
        partition_columns: &[u32],
        order: u32,
        functions: &[(Function, [Bound; 2])],
    ) -> Self {
        self.then(|exprs| {
            let functions = functions.iter().map(|(function, bounds)| {
                let [start, end] = bounds.each_ref().map(|bound| {
                    let kind = match bound {
                        Bound::Unbounded => None,
                        Bound::Rows(offset) => Some(frame_bound::Kind::Rows(*offset)),
                        Bound::Peers => Some(frame_bound::Kind::Peers(true)),
                        Bound::Value(value) => Some(frame_bound::Kind::Value(exprs.add(value))),
                    };
                    Some(proto::FrameBound { kind })
                });
                proto::WindowFunction { call: Some(exprs.function(function)), start, end }
            });
            Kind::Window(proto::Window {
                functions: functions.collect(),
                partition_columns: partition_columns.into(),
                order: vec![ascending(order)],
            })
        })
    }

    pub fn bytes(&self, jit: bool) -> Vec<u8> {
        proto::Plan { operators: self.0.clone(), disable_jit: !jit }.encode_to_vec()
    }
}
