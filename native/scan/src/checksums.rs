//! Checks a local file against the `.crc` file that Hadoop wrote beside it.
//!
//! That file holds `crc\0`, the size of a chunk, and then the CRC-32 of each chunk, all big-endian.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

const HEADER_BYTES: u64 = 8;
/// Small enough to stay in the cache between the read and the check.
const STEP_BYTES: u64 = 128 << 10;

pub struct Checksums {
    sums: File,
    chunk_bytes: u64,
}

impl Checksums {
    /// `None` if the file has none, as Hadoop then reads it unchecked.
    pub fn beside(path: &Path) -> io::Result<Option<Self>> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let sums = match File::open(path.with_file_name(format!(".{name}.crc"))) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let mut header = [[0; 4]; 2];
        sums.read_exact_at(header.as_flattened_mut(), 0)?;
        let chunk_bytes = u32::from_be_bytes(header[1]).into();
        if header[0] != *b"crc\0" || !(1..=STEP_BYTES).contains(&chunk_bytes) {
            return Err(io::Error::other("its .crc file has an unusual header"));
        }
        Ok(Some(Self { sums, chunk_bytes }))
    }

    /// Checks every chunk of `file` that one of `ranges` touches.
    pub fn verify(&self, file: &File, mut ranges: Vec<Range<u64>>) -> io::Result<()> {
        let (size, step) = (file.metadata()?.len(), STEP_BYTES / self.chunk_bytes);
        let (mut data, mut sums, mut checked) = (Vec::new(), Vec::new(), 0);
        ranges.sort_by_key(|range| range.start);
        for range in ranges {
            let end = range.end.min(size).div_ceil(self.chunk_bytes);
            for first in (checked.max(range.start / self.chunk_bytes)..end).step_by(step as usize) {
                checked = end.min(first + step);
                let offset = first * self.chunk_bytes;
                data.resize((size.min(checked * self.chunk_bytes) - offset) as usize, 0);
                sums.resize((checked - first) as usize, [0; 4]);
                file.read_exact_at(&mut data, offset)?;
                self.sums.read_exact_at(sums.as_flattened_mut(), HEADER_BYTES + 4 * first)?;
                let found = data.chunks(self.chunk_bytes as usize).map(crc32fast::hash);
                if !found.eq(sums.iter().copied().map(u32::from_be_bytes)) {
                    return Err(io::Error::other(format!(
                        "its .crc file disagrees from byte {offset}"
                    )));
                }
            }
        }
        Ok(())
    }
}
