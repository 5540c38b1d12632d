//! The two ends of a shuffle or a broadcast.

mod decode;
mod partition;
mod partitionwise;

pub use decode::Decode;
pub use partition::Partition;
pub use partitionwise::Partitionwise;
