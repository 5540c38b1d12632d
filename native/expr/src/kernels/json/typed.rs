//! `from_json` with no options, a column at a time. A document that does not fit the schema is left
//! to Spark, which has rules for what it keeps of one.

use std::str::FromStr;

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use bellows_plan::{DataType, Physical};
use bellows_vector::nested::{Lists, pack_maps, pack_structs};
use bellows_vector::{Batch, Native};

use super::scanner::Json;
use crate::function::{Function, Signature};
use crate::kernels::cast::parse;
use crate::kernels::string::reader;
use crate::kernels::time::{iso, zone::Zone};
use crate::rowwise::{WRITTEN, bytes, numbers, truths};
use crate::vector::Computed;

struct Schema {
    data_type: DataType,
    /// A struct's.
    names: Vec<Vec<u8>>,
    children: Vec<Schema>,
}

impl Schema {
    /// `names` are those of the fields, each before the ones inside it.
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
        let is_known = match data_type {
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
        is_known.then_some(schema)
    }
}

/// Takes the text, and then the fields' names.
pub fn from_json(signature: &Signature) -> Option<Function> {
    (signature.args.first() == Some(&DataType::String) && signature.result.is_nested())
        .then_some(())?;
    iso::is_current_policy(signature)?;
    let schema = Schema::new(
        signature.result,
        &mut (1..signature.args.len()).map(|arg| signature.text(arg)),
    )?;
    let zone = Zone::of(signature, "zone")?;
    let function = Function::new(move |args, rows| {
        let (text, mut failed) = (reader(&args[0]), vec![false; rows]);
        let documents = (0..rows).map(|row| {
            let document = args[0].is_valid(row).then(|| Json::document(text(row)))?;
            failed[row] = document.is_none();
            document
        });
        let values: Vec<_> = documents.collect();
        let mut reading = Reading { zone: &zone, failed };
        let array = reading.column(&schema, &values, &(0..rows as u32).collect::<Vec<_>>());
        Computed { array, failed: Some(reading.failed.into()) }
    });
    Some(function.deferring(false))
}

struct Reading<'a> {
    zone: &'a Zone,
    /// For each document.
    failed: Vec<bool>,
}

impl Reading<'_> {
    /// `documents` says which document each value is in.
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
    ) -> Computed {
        fn parsed<T: Native + FromStr>(
            values: &[Option<Json>],
            nulls: Option<NullBuffer>,
        ) -> Computed {
            let text =
                |row: usize| str::from_utf8(values[row].filter(|value| value.0 != b"-0")?.0).ok();
            numbers(values.len(), nulls, |row| text(row)?.parse::<T>().ok())
        }
        let (rows, text) = (values.len(), |row: usize| values[row]?.string()?.text());
        match (data_type, data_type.physical()) {
            (DataType::Boolean, _) => truths(rows, nulls, |row| {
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
                let decimal = |row: usize| parse::decimal(values[row]?.0, precision, scale, false);
                match physical {
                    Physical::I64 => numbers(rows, nulls, |row| Some(decimal(row)? as i64)),
                    _ => numbers(rows, nulls, decimal),
                }
            }
            (_, Physical::I8) => parsed::<i8>(values, nulls),
            (_, Physical::I16) => parsed::<i16>(values, nulls),
            (_, Physical::I32) => parsed::<i32>(values, nulls),
            (_, Physical::I64) => parsed::<i64>(values, nulls),
            _ => parsed::<f64>(values, nulls),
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
            let read = values[row].filter(|value| value.first() == b'{').and_then(|object| {
                object.each(|key, value| {
                    let key = key.text()?;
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

    fn collections(
        &mut self,
        schema: &Schema,
        values: &[Option<Json>],
        documents: &[u32],
        nulls: NullBuffer,
    ) -> ArrayRef {
        let (types, is_map) = (schema.data_type.children(), schema.children.len() == 2);
        let (mut starts, mut keys, mut items, mut owners) =
            (vec![0], Vec::new(), Vec::new(), Vec::new());
        for (row, value) in values.iter().enumerate() {
            let read = value
                .filter(|value| value.first() == if is_map { b'{' } else { b'[' })
                .and_then(|value| {
                    value.each(|key, item| {
                        keys.push(key.text()?);
                        items.push(Some(item));
                        Some(())
                    })
                });
            self.failed[documents[row] as usize] |= nulls.is_valid(row) && read.is_none();
            owners.resize(items.len(), documents[row]);
            starts.push(items.len() as u32);
        }
        let elements = self.column(&schema.children[types.len() - 1], &items, &owners);
        let lists = Lists { starts, nulls: Some(nulls), elements };
        if !is_map {
            return lists.pack(&types[0]);
        }
        let keys =
            bellows_vector::build(keys.len(), None, |at, out| out.extend_from_slice(&keys[at]));
        pack_maps(&lists.with(keys), &lists.elements, types)
    }
}
