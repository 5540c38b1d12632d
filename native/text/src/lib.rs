//! Reads the formats that have one record on each line: CSV, JSON lines and plain text.
//!
//! A parser here accepts only the lines whose meaning it is sure of. It defers any other line to
//! Spark's own parser, which applies the parse mode and fills the corrupt-record column. The rows of
//! both parsers are merged in the order of their lines.
#![forbid(unsafe_code)]

mod csv;
mod json;
mod lines;
mod merge;
mod parser;
mod source;
mod split;
mod text;

pub use split::TextReader;
