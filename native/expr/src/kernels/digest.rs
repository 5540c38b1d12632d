//! Checksums and message digests.

use arrow_array::cast::AsArray;
use bellows_plan::DataType::{Binary, Int, Long, String};
use bellows_vector::build_sized;
use sha2::Digest;
use sha2::digest::FixedOutputReset;

use super::string::bytes_reader;
use super::string::encode::write_hex;
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::rowwise::numbers;

pub const FUNCTIONS: &[Descriptor] = &[
    function("crc32", crc32),
    function("md5", |signature| signature.has_types(&[Binary], String).then(md5)),
    function("sha1", |signature| signature.has_types(&[Binary], String).then(digest::<sha1::Sha1>)),
    function("sha2", sha2),
];

fn crc32(signature: &Signature) -> Option<Function> {
    signature.require_types(&[Binary], Long)?;
    Some(Function::new(|args, rows| {
        let (data, initial) = (bytes_reader(&args[0]), crc32fast::Hasher::new());
        numbers(rows, args[0].nulls(rows), |row| {
            let mut hasher = initial.clone();
            hasher.update(data(row));
            Some(i64::from(hasher.finalize()))
        })
    }))
}

fn md5() -> Function {
    Function::new(|args, rows| {
        let digests = super::md5::digests(args[0].to_array(rows).as_binary_view());
        build_sized(rows, args[0].nulls(rows), |_| 32, |row, out| write_hex(&digests[row], out))
            .into()
    })
}

fn digest<D: Digest + FixedOutputReset>() -> Function {
    Function::new(|args, rows| {
        let (data, mut hasher) = (bytes_reader(&args[0]), D::new());
        let write = |row, out: &mut [u8]| {
            Digest::update(&mut hasher, data(row));
            write_hex(&hasher.finalize_reset(), out)
        };
        build_sized(rows, args[0].nulls(rows), |_| 2 * <D as Digest>::output_size(), write).into()
    })
}

fn sha2(signature: &Signature) -> Option<Function> {
    signature.require_types(&[Binary, Int], String)?;
    Some(match signature.literal_integer(1)? {
        224 => digest::<sha2::Sha224>(),
        0 | 256 => digest::<sha2::Sha256>(),
        384 => digest::<sha2::Sha384>(),
        512 => digest::<sha2::Sha512>(),
        _ => Function::null(&String),
    })
}
