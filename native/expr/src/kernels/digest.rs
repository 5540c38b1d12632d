//! Checksums and message digests.

use bellows_plan::DataType::{Binary, Int, Long, String};
use sha2::Digest;

use super::string::encode::append_hex;
use super::string::{build, bytes_reader};
use crate::descriptor::{Descriptor, function};
use crate::function::{Function, Signature};
use crate::rowwise::numbers;

pub const FUNCTIONS: &[Descriptor] = &[
    function("crc32", crc32),
    function("md5", |signature| signature.has_types(&[Binary], String).then(digest::<md5::Md5>)),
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

fn digest<D: Digest>() -> Function {
    Function::new(|args, rows| {
        let data = bytes_reader(&args[0]);
        build(rows, args[0].nulls(rows), |row, out| append_hex(&D::digest(data(row)), out)).into()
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
