//! `from_json` with no options, parsed a column at a time. A document that does not match the
//! schema is deferred, because Spark has its own rules for partial results.

use std::str::FromStr;

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use bellows_plan::{DataType, PhysicalType};
use bellows_vector::nested::{Lists, pack_maps, pack_structs};
use bellows_vector::{Batch, Native};

use super::scanner::Json;
use crate::function::{Function, Signature};
use crate::kernels::cast::parse;
use crate::kernels::string::bytes_reader;
use crate::kernels::time::{iso, zone::Zone};
use crate::rowwise::{WRITTEN, booleans, bytes, numbers};
use crate::vector::KernelOutput;

/// A data type together with its field names, which `DataType` does not hold.
struct Schema {
    data_type: DataType,
    /// The field names if this is a struct, and otherwise empty.
    names: Vec<Vec<u8>>,
    children: Vec<Schema>,
}

impl Schema {
    /// `names` returns the names of all struct fields in pre-order: each field before the fields
    /// nested in it. Returns `None` for a duplicate name or an unsupported type.
    fn new<'a>(
        data_type: &DataType,
        names: &mut impl Iterator<Item = Option<&'a str>>,
    ) -> Option<Self> {
        use DataType::*;
        let mut schema =
            Self { data_type: data_type.clone(), names: Vec::new(), children: Vec::new() };
        for child in data_type.children() {
            if let Struct(_) = data_type {
                let name = names.next()??.as_bytes().to_vec();
                (!schema.names.contains(&name)).then(|| schema.names.push(name))?;
            }
            schema.children.push(Self::new(child, names)?);
        }
        let is_supported = match data_type {
            Map(entry) => entry[0] == String,
            Boolean
            | Double
            | Decimal { .. }
            | String
            | Date
            | Timestamp
            | Struct(_)
            | Array(_) => true,
            other => other.is_integral(),
        };
        is_supported.then_some(schema)
    }
}

/// The arguments are the JSON text, and then the schema's field names as literals.
pub fn from_json(signature: &Signature) -> Option<Function> {
    (signature.args.first() == Some(&DataType::String) && signature.result.is_nested())
        .then_some(())?;
    iso::require_non_legacy_policy(signature)?;
    let schema = Schema::new(
        signature.result,
        &mut (1..signature.args.len()).map(|arg| signature.literal_text(arg)),
    )?;
    let zone = Zone::from_option(signature, "zone")?;
    let function = Function::new(move |args, rows| {
        let (text, mut failed) = (bytes_reader(&args[0]), vec![false; rows]);
        let documents = (0..rows).map(|row| {
            let document = args[0].is_valid(row).then(|| Json::document(text(row)))?;
            failed[row] = document.is_none();
            document
        });
        let values: Vec<_> = documents.collect();
        let mut column_reader = ColumnReader { zone: &zone, failed };
        let array = column_reader.column(&schema, &values, &(0..rows as u32).collect::<Vec<_>>());
        KernelOutput { array, failed: Some(column_reader.failed.into()) }
    });
    Some(function.deferring().spark_throws_if(false))
}

/// Converts the JSON values of one batch to columns.
struct ColumnReader<'a> {
    zone: &'a Zone,
    /// For each document, whether it must be deferred.
    failed: Vec<bool>,
}

impl ColumnReader<'_> {
    /// Converts `values` to a column. `documents` gives the index of the document that each value
    /// came from.
    fn column(&mut self, schema: &Schema, values: &[Option<Json>], documents: &[u32]) -> ArrayRef {
        let nulls: NullBuffer =
            values.iter().map(|value| value.is_some_and(|value| !value.is_null())).collect();
        let computed = match &schema.data_type {
            DataType::Struct(_) => return self.structs(schema, values, documents, nulls),
            DataType::Array(_) | DataType::Map(_) => {
                return self.collections(schema, values, documents, nulls);
            }
            flat => self.flat(flat, values, Some(nulls)),
        };
        let failed = computed.failed.iter().flat_map(|failed| failed.set_indices());
        failed.for_each(|row| self.failed[documents[row] as usize] = true);
        computed.array
    }

    fn flat(
        &self,
        data_type: &DataType,
        values: &[Option<Json>],
        nulls: Option<NullBuffer>,
    ) -> KernelOutput {
        fn parse_numbers<T: Native + FromStr>(
            values: &[Option<Json>],
            nulls: Option<NullBuffer>,
        ) -> KernelOutput {
            // A document with the number `-0` is deferred, so Spark decides whether it keeps its
            // sign.
            let text = |row: usize| {
                let Json(text) = values[row]?;
                str::from_utf8(text).ok().filter(|&text| text != "-0")
            };
            numbers(values.len(), nulls, |row| text(row)?.parse::<T>().ok())
        }
        let (rows, text) = (values.len(), |row: usize| values[row]?.as_string()?.text());
        match (data_type, data_type.physical()) {
            (DataType::Boolean, _) => booleans(rows, nulls, |row| {
                Some(Some(str::from_utf8(values[row]?.0).ok()?.parse().ok()?))
            }),
            (DataType::String, _) => bytes(rows, nulls, |row, out| {
                out.extend_from_slice(&text(row)?);
                WRITTEN
            }),
            (DataType::Date, _) => numbers(rows, nulls, |row| iso::parse_date(&text(row)?)),
            (DataType::Timestamp, _) => {
                numbers(rows, nulls, |row| iso::parse_instant(&text(row)?, self.zone))
            }
            (&DataType::Decimal { precision, scale }, physical) => {
                let decimal =
                    |row: usize| parse::parse_decimal(values[row]?.0, precision, scale, false);
                match physical {
                    PhysicalType::I64 => numbers(rows, nulls, |row| Some(decimal(row)? as i64)),
                    _ => numbers(rows, nulls, decimal),
                }
            }
            (_, PhysicalType::I8) => parse_numbers::<i8>(values, nulls),
            (_, PhysicalType::I16) => parse_numbers::<i16>(values, nulls),
            (_, PhysicalType::I32) => parse_numbers::<i32>(values, nulls),
            (_, PhysicalType::I64) => parse_numbers::<i64>(values, nulls),
            _ => parse_numbers::<f64>(values, nulls),
        }
    }

    fn structs(
        &mut self,
        schema: &Schema,
        values: &[Option<Json>],
        documents: &[u32],
        nulls: NullBuffer,
    ) -> ArrayRef {
        let rows = values.len();
        let mut fields = vec![vec![None; rows]; schema.names.len()];
        for row in nulls.valid_indices() {
            let read = values[row].filter(|value| value.first_byte() == b'{').and_then(|object| {
                object.for_each_child(|key, value| {
                    let key = key.text()?;
                    // A key that is not in the schema is ignored. A repeated field defers the
                    // document.
                    let field = schema.names.iter().position(|name| **name == *key);
                    field
                        .is_none_or(|field| fields[field][row].replace(value).is_none())
                        .then_some(())
                })
            });
            self.failed[documents[row] as usize] |= read.is_none();
        }
        let columns = schema
            .children
            .iter()
            .zip(&fields)
            .map(|(child, values)| self.column(child, values, documents));
        pack_structs(
            &Batch { columns: columns.collect(), rows },
            schema.data_type.children(),
            Some(nulls),
        )
    }

    /// Reads arrays or maps. An array type has one child, and a map type has two. In both, the last
    /// child is the type of the JSON values.
    fn collections(
        &mut self,
        schema: &Schema,
        values: &[Option<Json>],
        documents: &[u32],
        nulls: NullBuffer,
    ) -> ArrayRef {
        let (types, is_map) = (schema.data_type.children(), schema.children.len() == 2);
        let (mut starts, mut keys, mut items, mut item_documents) =
            (vec![0], Vec::new(), Vec::new(), Vec::new());
        for (row, value) in values.iter().enumerate() {
            let read = value
                .filter(|value| value.first_byte() == if is_map { b'{' } else { b'[' })
                .and_then(|value| {
                    value.for_each_child(|key, item| {
                        keys.push(key.text()?);
                        items.push(Some(item));
                        Some(())
                    })
                });
            self.failed[documents[row] as usize] |= nulls.is_valid(row) && read.is_none();
            item_documents.resize(items.len(), documents[row]);
            starts.push(items.len() as u32);
        }
        let elements = self.column(&schema.children[types.len() - 1], &items, &item_documents);
        let lists = Lists { starts, nulls: Some(nulls), elements };
        if !is_map {
            return lists.pack(&types[0]);
        }
        let keys = bellows_vector::build(keys.len(), None, |index, out| {
            out.extend_from_slice(&keys[index])
        });
        pack_maps(&lists.with(keys), &lists.elements, types)
    }
}
