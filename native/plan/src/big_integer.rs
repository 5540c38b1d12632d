//! The byte format of Java's `BigInteger`, in which Spark stores and hashes decimals of more than
//! 18 digits.

/// Parses big-endian two's complement bytes.
#[inline]
pub fn from_big_endian(bytes: &[u8]) -> i128 {
    let sign = bytes.first().map_or(0, |&first| i128::from(first as i8 >> 7));
    bytes.iter().fold(sign, |value, &byte| value << 8 | i128::from(byte))
}

/// Returns the shortest suffix of `big_endian` that still holds the value and its sign bit, as
/// `BigInteger.toByteArray` does.
#[inline]
pub fn significant_bytes(big_endian: &[u8; 16]) -> &[u8] {
    let value = i128::from_be_bytes(*big_endian);
    // The XOR turns leading sign bits into zeros. One sign bit must stay, hence the `- 1`.
    &big_endian[((value ^ (value >> 127)).leading_zeros() as usize - 1) / 8..]
}
