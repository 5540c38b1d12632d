//! Verifies a local file against the `.crc` file that Hadoop wrote beside it.
//!
//! A `.crc` file holds `crc\0`, the chunk size in bytes, and then the CRC-32 of each chunk of the
//! data file. All numbers are big-endian.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

const HEADER_BYTES: u64 = 8;
/// The most data to read at once. This much stays in the CPU cache between the read and the check.
const STEP_BYTES: u64 = 128 << 10;

/// An open `.crc` file.
pub struct Checksums {
    crc_file: File,
    /// How many bytes of the data file each checksum covers.
    chunk_bytes: u64,
}

impl Checksums {
    /// Opens the `.crc` file of the data file at `path`. Returns `None` if there is no such file,
    /// as Hadoop then reads the data unchecked.
    pub fn open_for(path: &Path) -> io::Result<Option<Self>> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let crc_file = match File::open(path.with_file_name(format!(".{name}.crc"))) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        // The magic number, and then the chunk size.
        let mut header = [[0; 4]; 2];
        crc_file.read_exact_at(header.as_flattened_mut(), 0)?;
        let chunk_bytes = u32::from_be_bytes(header[1]).into();
        if header[0] != *b"crc\0" || !(1..=STEP_BYTES).contains(&chunk_bytes) {
            return Err(io::Error::other("its .crc file has an unusual header"));
        }
        Ok(Some(Self { crc_file, chunk_bytes }))
    }

    /// Verifies every chunk of `file` that overlaps one of `ranges`.
    pub fn verify(&self, file: &File, mut ranges: Vec<Range<u64>>) -> io::Result<()> {
        let file_size = file.metadata()?.len();
        let chunks_per_step = STEP_BYTES / self.chunk_bytes;
        let (mut data, mut expected) = (Vec::new(), Vec::new());
        // Ranges can overlap, so this marks the end of the chunks that are already verified.
        let mut verified_end = 0;
        ranges.sort_by_key(|range| range.start);
        for range in ranges {
            let end_chunk = range.end.min(file_size).div_ceil(self.chunk_bytes);
            let start_chunk = verified_end.max(range.start / self.chunk_bytes);
            for first in (start_chunk..end_chunk).step_by(chunks_per_step as usize) {
                verified_end = end_chunk.min(first + chunks_per_step);
                let offset = first * self.chunk_bytes;
                data.resize((file_size.min(verified_end * self.chunk_bytes) - offset) as usize, 0);
                expected.resize((verified_end - first) as usize, [0; 4]);
                file.read_exact_at(&mut data, offset)?;
                self.crc_file
                    .read_exact_at(expected.as_flattened_mut(), HEADER_BYTES + 4 * first)?;
                let actual = data.chunks(self.chunk_bytes as usize).map(crc32fast::hash);
                if !actual.eq(expected.iter().copied().map(u32::from_be_bytes)) {
                    return Err(io::Error::other(format!(
                        "its .crc file disagrees from byte {offset}"
                    )));
                }
            }
        }
        Ok(())
    }
}
