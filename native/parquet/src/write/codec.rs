//! Compresses pages with the codec that a write asks for.

use std::io::Write;

use bellows_plan::proto::parquet_write::Codec as Kind;

/// A page compressor. The Snappy and Zstandard encoders are created on first use, and then reused.
pub struct Codec {
    kind: Kind,
    /// The compression level, which only Zstandard uses.
    level: i32,
    snappy: Option<Box<snap::raw::Encoder>>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Codec {
    pub fn new(kind: Kind, level: i32) -> Self {
        Self { kind, level, snappy: None, zstd: None }
    }

    pub fn compress(&mut self, page: Vec<u8>) -> Vec<u8> {
        const CANNOT_FAIL: &str = "a page is under 2 GiB, and is compressed into memory";
        match self.kind {
            Kind::Uncompressed => page,
            Kind::Snappy => {
                let encoder = self.snappy.get_or_insert_with(|| snap::raw::Encoder::new().into());
                encoder.compress_vec(&page).expect(CANNOT_FAIL)
            }
            Kind::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                encoder.write_all(&page).and_then(|()| encoder.finish()).expect(CANNOT_FAIL)
            }
            Kind::Zstd => {
                let create = || {
                    zstd::bulk::Compressor::new(self.level)
                        .expect("zstd clamps an out-of-range level")
                };
                self.zstd.get_or_insert_with(create).compress(&page).expect(CANNOT_FAIL)
            }
            Kind::Lz4Raw => lz4_flex::block::compress(&page),
        }
    }
}
