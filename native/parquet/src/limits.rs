//! Refuses metadata that would make the `parquet` crate recurse or allocate without a bound.
//!
//! The crate trusts a schema's depth and a page's size. Both come first in their Thrift structs, so
//! only the start of each is read here.

/// Far above real schemas, and far below what overflows a stack of 1 MiB.
pub const MAX_SCHEMA_DEPTH: usize = 200;

/// Some writers misstate a column chunk's size, so a page up to this size is taken at its word.
pub const TRUSTED_PAGE_BYTES: u64 = 64 << 20;

/// The types of Thrift's compact protocol that a schema has.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

/// A logical type is a struct in a union, and its unit is another.
const MAX_STRUCT_DEPTH: usize = 8;

/// Reads an unsigned LEB128 number.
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

struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn unsigned(&mut self) -> Option<u64> {
        varint(&mut self.0)
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// The next field's type, or zero at the struct's end. Its number replaces `id`.
    fn field(&mut self, id: &mut i64) -> Option<u8> {
        let header = self.byte()?;
        if header & 15 != 0 {
            *id = if header >> 4 == 0 {
                self.signed()?
            } else {
                id.checked_add((header >> 4).into())?
            };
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

    /// Reads a `SchemaElement`, and gives its number of children.
    fn schema_element(&mut self) -> Option<i64> {
        let (mut id, mut children) = (0, 0);
        loop {
            match (self.field(&mut id)?, id) {
                (0, _) => return Some(children),
                (I32, 5) => children = self.signed()?,
                (kind @ I32, 1..=3 | 6..=9)
                | (kind @ BINARY, 4)
                | (kind @ STRUCT, 10)
                | (kind, 11..) => self.skip(kind, 0)?,
                _ => return None,
            }
        }
    }
}

/// Whether a `FileMetaData` starts with a version and a schema that is whole and not too deep.
pub fn has_shallow_schema(footer: &[u8]) -> bool {
    let check = |mut thrift: Thrift| {
        let mut id = 0;
        (thrift.field(&mut id)? == I32 && id == 1).then(|| thrift.unsigned())??;
        (thrift.field(&mut id)? == LIST && id == 2).then_some(())?;
        let count = match thrift.byte()? >> 4 {
            15 => thrift.unsigned()?,
            count => count.into(),
        };
        // For each group that has begun, how many of its children have not.
        let mut open: Vec<u64> = Vec::new();
        for later in (0..count).rev() {
            let children =
                u64::try_from(thrift.schema_element()?).ok().filter(|&own| own <= later)?;
            if let Some(left) = open.last_mut() {
                *left -= 1;
            }
            open.push(children);
            (open.len() <= MAX_SCHEMA_DEPTH).then_some(())?;
            while open.pop_if(|left| *left == 0).is_some() {}
        }
        Some(())
    };
    check(Thrift(footer)).is_some()
}

/// The size that a `PageHeader` gives its page once it is decompressed.
pub fn page_bytes(header: &[u8]) -> Option<u64> {
    let (mut thrift, mut id) = (Thrift(header), 0);
    thrift.field(&mut id).and_then(|_| thrift.unsigned())?;
    thrift.field(&mut id).filter(|_| id == 2)?;
    Some((thrift.signed()? as i32).unsigned_abs().into())
}
