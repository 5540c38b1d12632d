//! Functions that create structs, arrays and maps.

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use bellows_memory::meter;
use bellows_plan::DataType;
use bellows_vector::nested::{Lists, field, pack_maps, pack_structs};
use bellows_vector::{Batch, match_native, primitive};
use hashbrown::HashSet;

use super::{
    Key, as_indices, concat_columns, equality_is_identity, pick_arrays, unpack_arrays, with_keys,
};
use crate::descriptor::{Descriptor, function};
use crate::function::{ArgEvaluation, Function, Signature};
use crate::vector::{KernelOutput, Vector, any_null};

pub const FUNCTIONS: &[Descriptor] = &[
    function("array", array),
    function("array_repeat", repeat),
    function("arrays_zip", zip),
    function("map", map),
    function("map_concat", map_concat),
    function("map_from_arrays", map_from_arrays),
    function("map_from_entries", map_from_entries),
    function("sequence", sequence),
    function("struct", create_struct),
];

/// The longest array that `array_repeat` and `sequence` build. Longer ones are deferred, because
/// Spark has its own errors for arrays that it cannot hold.
const MAX_GENERATED: usize = 1 << 24;

/// Whether the native library can write a struct of these fields as Spark does. It cannot for a
/// calendar interval, for which Spark's writer reserves space even when the value is null.
pub fn can_pack(fields: &[DataType]) -> bool {
    !fields.contains(&DataType::Opaque("interval".into()))
}

fn create_struct(signature: &Signature) -> Option<Function> {
    let DataType::Struct(fields) = signature.result.clone() else { return None };
    (*fields == *signature.args && can_pack(&fields)).then(|| {
        Function::evaluating(ArgEvaluation::All, move |args, rows| {
            let columns = args.iter().map(|arg| arg.to_array(rows)).collect();
            pack_structs(&Batch { columns, rows }, &fields, None).into()
        })
    })
}

/// Builds one list for each row, whose elements are that row's values of `args`.
fn lists_of_arguments<'a>(args: impl Iterator<Item = &'a Vector> + Clone, rows: usize) -> Lists {
    let (source, starts) = concat_columns(args.clone().map(|arg| &arg.array));
    Lists::from_indices(&source, rows, None, |row, picks| {
        picks.extend(args.clone().zip(&starts).map(|(arg, start)| start + arg.index(row) as i32))
    })
}

fn array(signature: &Signature) -> Option<Function> {
    let element = signature.result.element()?.clone();
    (!signature.args.is_empty() && signature.args.iter().all(|arg| *arg == element)).then(|| {
        Function::evaluating(ArgEvaluation::All, move |args, rows| {
            lists_of_arguments(args.iter(), rows).pack(&element).into()
        })
    })
}

fn repeat(signature: &Signature) -> Option<Function> {
    let element = signature.result.element()?.clone();
    (*signature.args == [element.clone(), DataType::Int]).then_some(())?;
    let function = Function::evaluating(ArgEvaluation::All, move |args, rows| {
        let count = args[1].reader::<i32>();
        pick_arrays(&args[0].array, &element, (rows, args[1].nulls(rows)), |row, picks| {
            let count = Some(count(row).max(0) as usize).filter(|&count| count <= MAX_GENERATED)?;
            picks.resize(picks.len() + count, args[0].index(row) as i32);
            Some(())
        })
    });
    Some(function.deferring())
}

fn sequence(signature: &Signature) -> Option<Function> {
    let element = signature.result.element().filter(|element| element.is_integral())?.clone();
    ((2..=3).contains(&signature.args.len()) && signature.args.iter().all(|arg| *arg == element))
        .then_some(())?;
    let function = Function::new(move |args, rows| {
        let wide: Vec<Vector> = args
            .iter()
            .map(|arg| crate::kernels::decimal::widen(arg, element.physical()))
            .collect();
        let (nulls, mut failed) = (any_null(args, rows), vec![false; rows]);
        let (mut starts, mut items) = (vec![0], Vec::new());
        for (row, failed) in failed.iter_mut().enumerate() {
            let [first, last] = [0, 1].map(|arg| wide[arg].reader::<i128>()(row));
            let step =
                wide.get(2).map_or(if first <= last { 1 } else { -1 }, |step| step.reader()(row));
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                // Defer a step that is zero, or that leads away from `last`.
                let steps = (last - first)
                    .checked_div(step)
                    .filter(|_| (last - first).signum() != -step.signum());
                // Also defer a sequence that is too long, or whose span overflows a long.
                let steps = steps.filter(|&steps| {
                    steps < MAX_GENERATED as i128 && i64::try_from(last - first).is_ok()
                });
                *failed = steps.is_none();
                meter::check(steps.map_or(0, |steps| 8 * steps as usize));
                items.extend((0..=steps.unwrap_or(-1)).map(|index| (first + index * step) as i64));
            }
            starts.push(items.len() as u32);
        }
        let elements = match_native!(element.physical(),
            T => primitive(items.iter().map(|&item| num_traits::AsPrimitive::<T>::as_(item)).collect::<Vec<_>>(), None),
            _ => unreachable!("the elements are integers"));
        KernelOutput {
            array: Lists { starts, nulls, elements }.pack(&element),
            failed: Some(failed.into()),
        }
    });
    Some(function.deferring())
}

/// Binds `arrays_zip`, which pads the shorter arrays with nulls.
fn zip(signature: &Signature) -> Option<Function> {
    let element @ DataType::Struct(fields) = signature.result.element()? else { return None };
    let types_match = signature.args.iter().map(DataType::element).eq(fields.iter().map(Some));
    (types_match && !fields.is_empty() && can_pack(fields)).then_some(())?;
    let element = element.clone();
    // Spark's generated code evaluates no argument after a null array, but its interpreter
    // evaluates them all.
    let is_interpreted = signature.options.contains_key("interpreted");
    let evaluation = if is_interpreted { ArgEvaluation::All } else { ArgEvaluation::UntilNull };
    Some(Function::evaluating(evaluation, move |args, rows| {
        let inputs: Vec<Lists> = args
            .iter()
            .zip(element.children())
            .map(|(arg, element_type)| unpack_arrays(arg, element_type, rows))
            .collect();
        let longest = |row| inputs.iter().map(|input| input.range(row).len()).max().unwrap_or(0);
        // The index -1 picks a null.
        let padded = inputs.iter().map(|input| {
            Lists::from_indices(&input.elements, rows, any_null(args, rows), |row, picks| {
                picks.extend(
                    as_indices(input.range(row)).chain(std::iter::repeat(-1)).take(longest(row)),
                )
            })
        });
        let padded: Vec<Lists> = padded.collect();
        let columns = padded.iter().map(|input| input.elements.clone()).collect();
        let structs = pack_structs(
            &Batch { columns, rows: padded[0].elements.len() },
            element.children(),
            None,
        );
        padded[0].with(structs).pack(&element).into()
    }))
}

/// Binds a function that builds maps. `entries` returns the keys, their values, and any rows that
/// it fails on. A row with a null or duplicate key is deferred, so that Spark decides its result.
fn map_builder(
    signature: &Signature,
    evaluation: ArgEvaluation,
    entries: impl Fn(&[Vector], usize, &[DataType]) -> (Lists, ArrayRef, Option<BooleanBuffer>)
    + Send
    + Sync
    + 'static,
) -> Option<Function> {
    let DataType::Map(entry) = signature.result.clone() else { return None };
    equality_is_identity(&entry[0]).then_some(())?;
    let function = Function::evaluating(evaluation, move |args, rows| {
        let (keys, values, failed) = entries(args, rows, &entry[..]);
        let invalid = with_keys(&keys.elements, &entry[0], |all_keys| {
            let mut seen = HashSet::new();
            BooleanBuffer::collect_bool(rows, |row| {
                seen.clear();
                !all_keys[keys.range(row)].iter().all(|key| *key != Key::Null && seen.insert(key))
            })
        });
        let failed = failed.map_or(invalid.clone(), |failed| &failed | &invalid);
        KernelOutput { array: pack_maps(&keys, &values, &entry[..]), failed: Some(failed) }
    });
    Some(function.deferring())
}

fn map(signature: &Signature) -> Option<Function> {
    let is_entry = |pair| pair == signature.result.children();
    (!signature.args.is_empty() && signature.args.chunks(2).all(is_entry)).then_some(())?;
    map_builder(signature, ArgEvaluation::All, |args, rows, _| {
        // The arguments alternate between keys and values.
        let [keys, values] =
            [0, 1].map(|side| lists_of_arguments(args[side..].iter().step_by(2), rows));
        (keys, values.elements, None)
    })
}

fn map_from_arrays(signature: &Signature) -> Option<Function> {
    signature
        .args
        .iter()
        .map(DataType::element)
        .eq(signature.result.children().iter().map(Some))
        .then_some(())?;
    map_builder(signature, ArgEvaluation::UntilNull, |args, rows, entry| {
        let (inputs, nulls) = (
            [0, 1].map(|side| unpack_arrays(&args[side], &entry[side], rows)),
            any_null(args, rows),
        );
        let lengths_differ = BooleanBuffer::collect_bool(rows, |row| {
            inputs[0].range(row).len() != inputs[1].range(row).len()
        });
        let [keys, values] = inputs.map(|input| {
            Lists::from_indices(&input.elements, rows, nulls.clone(), |row, picks| {
                picks.extend(as_indices(input.range(row)).filter(|_| !lengths_differ.value(row)))
            })
        });
        (keys, values.elements, Some(lengths_differ))
    })
}

/// A null entry unpacks to a null key, so its row is deferred.
fn map_from_entries(signature: &Signature) -> Option<Function> {
    let element = DataType::Struct(signature.result.children().into());
    (*signature.args == [DataType::Array(element.clone().into())]).then_some(())?;
    map_builder(signature, ArgEvaluation::UntilNull, move |args, rows, entry| {
        let entries = unpack_arrays(&args[0], &element, rows);
        (entries.with(field(&entries.elements, entry, 0)), field(&entries.elements, entry, 1), None)
    })
}

fn map_concat(signature: &Signature) -> Option<Function> {
    signature.is_uniform(signature.args.len().max(1)).then_some(())?;
    map_builder(signature, ArgEvaluation::All, |args, rows, entry| {
        let [keys, values] = [0, 1].map(|side| {
            let inputs: Vec<Lists> = args
                .iter()
                .map(|arg| Lists::of_maps(&arg.to_array(rows), side, &entry[side]))
                .collect();
            super::arrays::concat_lists(&inputs, any_null(args, rows))
        });
        (keys, values.elements, None)
    })
}
