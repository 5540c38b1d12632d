//! Turns a serialised plan into a typed one, rejecting whatever breaks the schema's rules.

use prost::Message;

use crate::proto::operator::Kind;
use crate::{
    Aggregate, AggregateFunction, Call, DataType, EvalMode, Expr, ExprKind, Operator, OperatorKind,
    ParquetScan, Plan, PlanError, ScanColumn, Value, malformed, proto,
};

type Result<T> = std::result::Result<T, PlanError>;

impl Plan {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let message = proto::Plan::decode(bytes).map_err(|error| malformed!("{error}"))?;
        let mut operators: Vec<Operator> = Vec::new();
        for operator in message.operators {
            operators.push(decode_operator(operator, &operators)?);
        }
        let mut children: Vec<usize> =
            operators.iter().flat_map(|operator| operator.children.clone()).collect();
        children.sort_unstable();
        if operators.is_empty() || !children.into_iter().eq(0..operators.len() - 1) {
            return Err(malformed!("the operators do not form one tree"));
        }
        Ok(Self { operators, jit: !message.disable_jit })
    }
}

fn decode_operator(message: proto::Operator, earlier: &[Operator]) -> Result<Operator> {
    let kind = message.kind.ok_or_else(|| malformed!("operator {} has no kind", earlier.len()))?;
    let children = indices(&message.children, earlier.len(), "operator")?;
    let is_leaf = matches!(kind, Kind::Input(_) | Kind::Range(_) | Kind::ParquetScan(_));
    if children.len() != usize::from(!is_leaf) {
        return Err(malformed!("operator {} has {} children", earlier.len(), children.len()));
    }
    let columns = match &kind {
        Kind::Input(input) => types(&input.types)?,
        Kind::Range(_) => vec![DataType::Long],
        Kind::ParquetScan(scan) => {
            let stored = scan.columns.iter().map(|column| column.r#type.as_ref());
            stored
                .chain(scan.partition_types.iter().map(Some))
                .map(DataType::decode)
                .collect::<Result<_>>()?
        }
        _ => earlier[children[0]].output.clone(),
    };
    let numbered = message.exprs.into_iter().enumerate();
    let exprs = numbered
        .map(|(index, expr)| decode_expr(expr, index, &columns))
        .collect::<Result<Vec<_>>>()?;
    let types_of = |indices: &[usize]| {
        indices.iter().map(|&index| exprs[index].data_type.clone()).collect::<Vec<_>>()
    };
    let (kind, output) = match kind {
        Kind::Input(input) => (OperatorKind::Input { index: input.index as usize }, columns),
        Kind::Range(range) => (OperatorKind::Range { step: range.step }, columns),
        Kind::ParquetScan(scan) => {
            (OperatorKind::ParquetScan(decode_scan(scan, &columns, &exprs)?), columns)
        }
        Kind::Filter(filter) => {
            (OperatorKind::Filter { conjuncts: predicates(&filter.conjuncts, &exprs)? }, columns)
        }
        Kind::Project(project) => {
            let outputs = indices(&project.outputs, exprs.len(), "expression")?;
            let output = types_of(&outputs);
            (OperatorKind::Project { outputs }, output)
        }
        Kind::Aggregate(aggregate) => {
            let aggregate = decode_aggregate(aggregate, &exprs)?;
            let mut output = types_of(&aggregate.keys);
            output.extend(
                aggregate.functions.iter().flat_map(|function| function.buffer_types.clone()),
            );
            (OperatorKind::Aggregate(aggregate), output)
        }
    };
    Ok(Operator { children, exprs, kind, output })
}

fn decode_scan(
    scan: proto::ParquetScan,
    output: &[DataType],
    exprs: &[Expr],
) -> Result<ParquetScan> {
    let partition_types = output[scan.columns.len()..].to_vec();
    let typed = scan.columns.into_iter().zip(output.iter().cloned());
    Ok(ParquetScan {
        columns: typed
            .map(|(column, data_type)| ScanColumn { name: column.name, data_type })
            .collect(),
        partition_types,
        filters: predicates(&scan.filters, exprs)?,
        case_sensitive: scan.case_sensitive,
        options: scan.options,
    })
}

fn decode_aggregate(aggregate: proto::Aggregate, exprs: &[Expr]) -> Result<Aggregate> {
    let functions = aggregate.functions.into_iter().map(|function| {
        Ok(AggregateFunction {
            args: indices(&function.args, exprs.len(), "expression")?,
            filter: predicates(function.filter.as_slice(), exprs)?.pop(),
            merge: function.merge,
            mode: eval_mode(function.mode)?,
            buffer_types: types(&function.buffer_types)?,
            name: function.name,
        })
    });
    Ok(Aggregate {
        keys: indices(&aggregate.keys, exprs.len(), "expression")?,
        functions: functions.collect::<Result<_>>()?,
        may_repeat_keys: aggregate.may_repeat_keys,
    })
}

fn decode_expr(expr: proto::Expr, index: usize, columns: &[DataType]) -> Result<Expr> {
    let data_type = DataType::decode(expr.r#type.as_ref())?;
    let kind = match expr.kind.ok_or_else(|| malformed!("expression {index} has no kind"))? {
        proto::expr::Kind::Column(column) if columns.get(column as usize) == Some(&data_type) => {
            ExprKind::Column(column as usize)
        }
        proto::expr::Kind::Column(column) => {
            return Err(malformed!("there is no column {column} of type {data_type}"));
        }
        proto::expr::Kind::Literal(value) => ExprKind::Literal(Value::decode(&value, &data_type)?),
        proto::expr::Kind::Call(call) => ExprKind::Call(Call {
            args: indices(&call.args, index, "expression")?,
            mode: eval_mode(call.mode)?,
            name: call.name,
            options: call.options,
        }),
    };
    Ok(Expr { data_type, kind })
}

fn eval_mode(number: i32) -> Result<EvalMode> {
    EvalMode::try_from(number).map_err(|_| malformed!("unknown eval mode {number}"))
}

fn types(messages: &[proto::DataType]) -> Result<Vec<DataType>> {
    messages.iter().map(|message| DataType::decode(Some(message))).collect()
}

fn indices(numbers: &[u32], limit: usize, what: &str) -> Result<Vec<usize>> {
    match numbers.iter().find(|&&number| number as usize >= limit) {
        Some(number) => Err(malformed!("{what} {number} is used before it is defined")),
        None => Ok(numbers.iter().map(|&number| number as usize).collect()),
    }
}

fn predicates(numbers: &[u32], exprs: &[Expr]) -> Result<Vec<usize>> {
    let predicates = indices(numbers, exprs.len(), "expression")?;
    match predicates.iter().find(|&&index| exprs[index].data_type != DataType::Boolean) {
        Some(&index) => Err(malformed!("a predicate has type {}", exprs[index].data_type)),
        None => Ok(predicates),
    }
}
