//! Casts arrays and structs by casting their elements or fields. If any of those fails, the whole
//! row is deferred to Spark.

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use bellows_plan::DataType;
use bellows_vector::Batch;
use bellows_vector::nested::{Lists, field, pack_structs};

use crate::function::{Body, Function, Kernel, OnFailure, Signature};
use crate::kernels::collection::create::can_pack;
use crate::vector::{KernelOutput, Vector};

pub fn bind(from: &DataType, to: &DataType, signature: &Signature) -> Option<Function> {
    let (mut kernels, mut may_throw) = (Vec::new(), false);
    for (from, to) in from.children().iter().zip(to.children()) {
        let inner = Signature {
            args: std::slice::from_ref(from),
            literals: &[None],
            result: to,
            ..*signature
        };
        let Function { body: Body::Kernel(kernel, _), on_failure } = super::bind(&inner)? else {
            return None;
        };
        may_throw |= !matches!(on_failure, OnFailure::Null | OnFailure::Defer { may_throw: false });
        kernels.push(kernel);
    }
    let function = match (from.clone(), to.clone()) {
        (DataType::Array(from), DataType::Array(to)) => Function::new(move |args, rows| {
            let lists = Lists::of_arrays(&args[0].array, &from);
            let KernelOutput { array, failed } = apply(&kernels[0], lists.elements.clone());
            let failed = failed.map(|failed| {
                BooleanBuffer::collect_bool(rows, |row| {
                    lists.range(row).any(|index| failed.value(index))
                })
            });
            KernelOutput { array: lists.with(array).pack(&to), failed }
        }),
        (DataType::Struct(from), DataType::Struct(to))
            if from.len() == to.len() && can_pack(&to) =>
        {
            Function::new(move |args, rows| {
                let fields = kernels
                    .iter()
                    .enumerate()
                    .map(|(index, kernel)| apply(kernel, field(&args[0].array, &from, index)));
                let (columns, failed): (_, Vec<_>) =
                    fields.map(|field| (field.array, field.failed)).unzip();
                let failed = failed.into_iter().flatten().reduce(|a, b| &a | &b);
                KernelOutput {
                    array: pack_structs(&Batch { columns, rows }, &to, args[0].nulls(rows)),
                    failed,
                }
            })
        }
        _ => return None,
    };
    Some(function.deferring().spark_throws_if(may_throw))
}

fn apply(kernel: &Kernel, values: ArrayRef) -> KernelOutput {
    let rows = values.len();
    kernel(&[Vector::column(values)], rows)
}
