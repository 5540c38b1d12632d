//! `from_json`. A document that does not match the schema is deferred, because Spark has its own
//! rules for partial results.

use arrow_array::cast::AsArray;
use bellows_plan::DataType;

use super::records::{JsonRecords, Schema};
use crate::function::{Function, Signature};
use crate::vector::KernelOutput;

/// The arguments are the JSON text, and then the schema's field names as literals.
pub fn from_json(signature: &Signature) -> Option<Function> {
    (signature.args.first() == Some(&DataType::String) && signature.result.is_nested())
        .then_some(())?;
    let mut names = (1..signature.args.len()).map(|arg| signature.literal_text(arg));
    let records =
        JsonRecords::with_schema(Schema::new(signature.result, &mut names)?, signature.options)?;
    let function = Function::new(move |args, rows| {
        let mut failed = vec![false; rows];
        let array = records.parse_values(args[0].to_array(rows).as_binary_view(), &mut failed);
        KernelOutput { array, failed: Some(failed.into()) }
    });
    Some(function.deferring().spark_throws_if(signature.option("mode") == Some("FAILFAST")))
}
