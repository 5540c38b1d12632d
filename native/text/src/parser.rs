//! The interface between reading lines and parsing them.

use arrow_array::{ArrayRef, BinaryViewArray};

/// Parses the lines of one format.
pub trait LineParser: Send {
    /// Whether Spark's reader skips the line.
    fn is_skipped(&self, line: &[u8]) -> bool;

    /// Whether the line is the header, given that no earlier line of the file is. `None` if the file
    /// has no header.
    fn is_header(&self, _line: &[u8]) -> Option<bool> {
        None
    }

    /// Returns the columns, with one row for each line. Sets `is_deferred` for the lines that Spark
    /// must parse, whose rows may hold anything.
    fn parse(&self, lines: &BinaryViewArray, is_deferred: &mut [bool]) -> Vec<ArrayRef>;
}
