//! Rejects metadata that would make the `parquet` crate recurse or allocate without bound.
//!
//! That crate trusts the depth of a schema and the uncompressed size of a page, so this module
//! parses them first. The crate reads a known field as its declared type, whatever type the bytes
//! give it. This module therefore rejects such a mismatch, so that both parsers see the same fields.

/// Far deeper than real schemas, and far shallower than a schema that overflows a 1 MiB stack.
pub const MAX_SCHEMA_DEPTH: usize = 200;

/// A page may always claim an uncompressed size up to this, even if that exceeds the size of its
/// column chunk. Some writers misstate the chunk's size.
pub const TRUSTED_PAGE_BYTES: u64 = 64 << 20;

// The type ids of Thrift's compact protocol that occur in a Parquet schema or page header.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

/// The limit on nested Thrift structs in one schema element. Some nesting is normal: a logical type
/// is a struct inside a union, and a time unit is another such struct inside that.
const MAX_STRUCT_DEPTH: usize = 8;

/// Reads an unsigned LEB128 number from the front of `rest`.
pub fn varint(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// A minimal reader of Thrift's compact protocol. Its methods return `None` for malformed input.
struct ThriftReader<'a>(&'a [u8]);

impl ThriftReader<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn unsigned(&mut self) -> Option<u64> {
        varint(&mut self.0)
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Reads a field header, and returns the field's type, or zero at the end of the struct. `id`
    /// must hold the previous field's id, and is updated to this field's id.
    fn field(&mut self, id: &mut i64) -> Option<u8> {
        let header = self.byte()?;
        // The low four bits are the type. The high four bits are the increase in the field id, or
        // zero if the id follows in full.
        if header & 15 != 0 {
            *id = if header >> 4 == 0 {
                self.signed()?
            } else {
                id.checked_add((header >> 4).into())?
            };
            // The `parquet` crate would truncate a larger id to 16 bits.
            i16::try_from(*id).ok()?;
        }
        Some(header & 15)
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            TRUE | FALSE => Some(()),
            BYTE => self.byte().map(drop),
            I16 | I32 | I64 => self.unsigned().map(drop),
            BINARY => {
                self.unsigned().and_then(|length| self.0.split_off(..length as usize)).map(drop)
            }
            STRUCT if depth < MAX_STRUCT_DEPTH => {
                while let kind @ 1.. = self.field(&mut 0)? {
                    self.skip(kind, depth + 1)?;
                }
                Some(())
            }
            _ => None,
        }
    }

    /// Reads a `SchemaElement`, and returns its `num_children`, which is field 5.
    fn schema_element(&mut self) -> Option<i64> {
        let (mut id, mut children) = (0, 0);
        loop {
            match (self.field(&mut id)?, id) {
                (0, _) => return Some(children),
                (I32, 5) => children = self.signed()?,
                // The other known fields must have their declared types: 4 is `name`, 10 is
                // `logicalType`, and the rest are 32-bit integers. Ids from 11 are unknown.
                (kind @ I32, 1..=3 | 6..=9)
                | (kind @ BINARY, 4)
                | (kind @ STRUCT, 10)
                | (kind, 11..) => self.skip(kind, 0)?,
                _ => return None,
            }
        }
    }

    /// Skips the header that is particular to one type of page. Its first `integers` fields are
    /// 32-bit integers. The later fields are flags and statistics.
    fn page_type_header(&mut self, integers: i64) -> Option<()> {
        let mut id = 0;
        while let kind @ 1.. = self.field(&mut id)? {
            let is_flag_or_statistics = matches!(kind, TRUE | FALSE | STRUCT);
            (if id <= integers { kind == I32 } else { is_flag_or_statistics || id > integers + 2 })
                .then(|| self.skip(kind, 0))??;
        }
        Some(())
    }
}

/// Whether a serialised `FileMetaData` starts with a version and a well-formed schema that is at
/// most [`MAX_SCHEMA_DEPTH`] levels deep.
pub fn has_shallow_schema(footer: &[u8]) -> bool {
    let check = |mut thrift: ThriftReader| {
        let mut id = 0;
        // Field 1 is the version, and field 2 is the list of schema elements.
        (thrift.field(&mut id)? == I32 && id == 1).then(|| thrift.unsigned())??;
        (thrift.field(&mut id)? == LIST && id == 2).then_some(())?;
        // A list header holds a length below 15 in its high four bits. A longer length follows as a
        // varint.
        let count = match thrift.byte()? >> 4 {
            15 => thrift.unsigned()?,
            count => count.into(),
        };
        // The schema lists its elements depth first. For each group that is still open, this stack
        // holds the number of children that have yet to start.
        let mut open_groups: Vec<u64> = Vec::new();
        for elements_left in (0..count).rev() {
            let children = u64::try_from(thrift.schema_element()?)
                .ok()
                .filter(|&children| children <= elements_left)?;
            if let Some(children_left) = open_groups.last_mut() {
                *children_left -= 1;
            }
            open_groups.push(children);
            (open_groups.len() <= MAX_SCHEMA_DEPTH).then_some(())?;
            while open_groups.pop_if(|children_left| *children_left == 0).is_some() {}
        }
        Some(())
    };
    check(ThriftReader(footer)).is_some()
}

/// Returns the uncompressed page size from a serialised `PageHeader`, or `None` if the header is
/// malformed or `header` ends too early. The whole header is parsed, as a field may occur twice.
pub fn uncompressed_page_size(header: &[u8]) -> Option<u64> {
    let (mut thrift, mut id, mut size) = (ThriftReader(header), 0, None);
    loop {
        match (thrift.field(&mut id)?, id) {
            (0, _) => return size,
            (I32, 2) => size = Some((thrift.signed()? as i32).unsigned_abs().into()),
            // The headers of a data page, an index page, a dictionary and a version 2 data page.
            (STRUCT, 5) => thrift.page_type_header(4)?,
            (STRUCT, 6) => thrift.page_type_header(0)?,
            (STRUCT, 7) => thrift.page_type_header(2)?,
            (STRUCT, 8) => thrift.page_type_header(6)?,
            // The page's type, compressed size and checksum. Ids from 9 are unknown.
            (kind @ I32, 1 | 3 | 4) | (kind, 9..) => thrift.skip(kind, 0)?,
            _ => return None,
        }
    }
}
