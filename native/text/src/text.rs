//! Spark's `text` format, whose only column is the line itself.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryViewArray};
use bellows_plan::{DataType, ScanColumn};

use crate::parser::LineParser;

pub struct TextParser {
    /// False if the query only counts the lines.
    has_column: bool,
}

impl TextParser {
    pub fn new(columns: &[ScanColumn]) -> Option<Self> {
        match columns {
            [] => Some(Self { has_column: false }),
            [line] if line.data_type == DataType::String => Some(Self { has_column: true }),
            _ => None,
        }
    }
}

impl LineParser for TextParser {
    fn is_skipped(&self, _: &[u8]) -> bool {
        false
    }

    fn parse(&self, lines: &BinaryViewArray, _: &mut [bool]) -> Vec<ArrayRef> {
        if self.has_column { vec![Arc::new(lines.clone())] } else { Vec::new() }
    }
}
