//! One leaf's unfinished page and its dictionary, which it gives up where Spark's writer would.

use arrow_array::{Array, ArrayRef};
use bellows_hash::{KeyLayout, KeyTable};
use bellows_plan::proto::written_leaf::Stored;
use bellows_plan::proto::{Page, WrittenLeaf};
use bellows_plan::{Physical, PlanError, Value, malformed};
use bellows_vector::{Extremes, from_values, gather, pack_bits};

use super::codec::Codec;
use super::shred::{Found, Levels};
use super::{Ancient, Pages, hybrid, plain};

pub struct Leaf {
    index: usize,
    physical: Physical,
    depths: [u8; 2],
    spec: WrittenLeaf,
    max_dictionary: usize,
    page: Unfinished,
    dictionary: Dictionary,
}

#[derive(Default)]
struct Unfinished {
    rows: usize,
    values: usize,
    levels: Levels,
    plain: Vec<u8>,
    ids: Vec<u32>,
    /// By id.
    seen: Vec<bool>,
    extremes: Extremes,
}

#[derive(Default)]
struct Dictionary {
    /// Made for the chunk's first value.
    table: Option<KeyTable>,
    is_given_up: bool,
    plain: Vec<u8>,
    /// The entries, and their bytes, that finished pages refer to.
    used: (usize, usize),
}

impl Leaf {
    pub fn new(
        index: usize,
        (physical, depths): Found,
        spec: &WrittenLeaf,
        max_dictionary: usize,
    ) -> Result<Self, PlanError> {
        if !plain::is_storable(physical, spec) || spec.definition != depths[0].into() {
            return Err(malformed!("leaf {index} of a write cannot hold its column"));
        }
        let is_coded = physical != Physical::Bool && spec.stored() != Stored::BigEndian;
        let max_dictionary = if is_coded { max_dictionary } else { 0 };
        let (page, dictionary) = Default::default();
        Ok(Self { index, physical, depths, spec: *spec, max_dictionary, page, dictionary })
    }

    pub fn page_bytes(&self) -> usize {
        self.page.plain.len() + self.page.levels.repetition.len() / 4
    }

    pub fn memory(&self) -> usize {
        let (page, dictionary) = (&self.page, &self.dictionary);
        let levels = page.levels.definition.capacity() + page.levels.repetition.capacity();
        let table = dictionary.table.as_ref().map_or(0, |table| table.bytes_with(0));
        levels
            + page.plain.capacity()
            + 4 * page.ids.capacity()
            + table
            + dictionary.plain.capacity()
    }

    pub fn add(&mut self, rows: usize, levels: &Levels, values: &ArrayRef) -> Result<(), Ancient> {
        let page = &mut self.page;
        page.rows += rows;
        page.values += values.len();
        page.levels.definition.extend(&levels.definition);
        page.levels.repetition.extend(&levels.repetition);
        plain::append(values, self.physical, &self.spec, &mut page.plain);
        let is_coded = self.max_dictionary > 0 && !self.dictionary.is_given_up;
        let distinct = (is_coded && !values.is_empty()).then(|| self.code(values)).flatten();
        let page = &mut self.page;
        page.extremes.add(distinct.as_ref().unwrap_or(values), self.physical);
        if let (Some([Value::Integer(min), _]), Some(least)) =
            (&page.extremes.bounds, self.spec.least)
            && *min < least.into()
        {
            return Err(Ancient(self.index));
        }
        Ok(())
    }

    /// Of strings, which are slow to compare, it gives those that are new to the page.
    fn code(&mut self, values: &ArrayRef) -> Option<ArrayRef> {
        let Dictionary { table, plain, .. } = &mut self.dictionary;
        let new = || KeyTable::new(KeyLayout::new(&[self.physical], false), Vec::new());
        let table = table.get_or_insert_with(new);
        let known = table.len();
        let ids = table.insert(std::slice::from_ref(values), values.len());
        if table.len() > known {
            let mut firsts = Vec::with_capacity(table.len() - known);
            for (row, &id) in ids.iter().enumerate() {
                if id as usize == known + firsts.len() {
                    firsts.push(row as u32);
                }
            }
            plain::append(&gather(values, &firsts), self.physical, &self.spec, plain);
        }
        let distinct = (self.physical == Physical::Bytes).then(|| {
            let seen = &mut self.page.seen;
            seen.resize(table.len(), false);
            let is_new =
                |&row: &u32| !std::mem::replace(&mut seen[ids[row as usize] as usize], true);
            gather(values, &(0..ids.len() as u32).filter(is_new).collect::<Vec<_>>())
        });
        self.page.ids.extend(ids);
        if plain.len() > self.max_dictionary {
            self.dictionary.give_up();
        }
        distinct
    }

    /// Gives the compressed size of the page, if it has rows.
    pub fn end_page(&mut self, codec: &mut Codec, pages: &mut Pages) -> usize {
        let page = std::mem::take(&mut self.page);
        if page.rows == 0 {
            return 0;
        }
        let (mut bytes, levels) = (Vec::new(), &page.levels);
        for (levels, max) in
            [(&levels.repetition, self.depths[1]), (&levels.definition, self.depths[0])]
        {
            if max > 0 {
                let mut encoded = Vec::new();
                hybrid::encode(levels, hybrid::width(max.into()), &mut encoded);
                bytes.extend((encoded.len() as u32).to_le_bytes().iter().chain(&encoded));
            }
        }
        let coded = self.dictionary.encode(&page);
        match (&coded, self.physical) {
            (Some(ids), _) => bytes.extend(ids),
            (None, Physical::Bool) => {
                bytes.extend(&pack_bits(&page.plain).values()[..page.values.div_ceil(8)])
            }
            (None, _) => bytes.extend(&page.plain),
        }
        let header = Page {
            leaf: self.index as u32,
            entries: levels.definition.len() as u32,
            raw_bytes: bytes.len() as u32,
            is_dictionary: false,
            is_coded: coded.is_some(),
            rows: page.rows as u32,
            nulls: (levels.definition.len() - page.values) as u32,
            nans: page.extremes.nans as u32,
            bounds: page.extremes.bounds.iter().flatten().map(|bound| self.stored(bound)).collect(),
        };
        let bytes = codec.compress(bytes);
        let size = bytes.len();
        pages.push((header, bytes));
        size
    }

    fn stored(&self, value: &Value) -> Vec<u8> {
        if let Value::Bytes(bytes) = value {
            return bytes.to_vec();
        }
        let (array, mut bytes) =
            (from_values(std::slice::from_ref(value), self.physical), Vec::new());
        plain::append(&array, self.physical, &self.spec, &mut bytes);
        bytes
    }

    pub fn end_chunk(&mut self, codec: &mut Codec, pages: &mut Pages) {
        self.end_page(codec, pages);
        let Dictionary { mut plain, used: (entries, bytes), .. } =
            std::mem::take(&mut self.dictionary);
        if entries > 0 {
            plain.truncate(bytes);
            let header = Page {
                leaf: self.index as u32,
                entries: entries as u32,
                raw_bytes: bytes as u32,
                is_dictionary: true,
                ..Page::default()
            };
            pages.push((header, codec.compress(plain)));
        }
    }
}

impl Dictionary {
    fn give_up(&mut self) {
        (self.table, self.is_given_up) = (None, true);
        self.plain.truncate(self.used.1);
        self.plain.shrink_to_fit();
    }

    /// The page's ids, unless it is the first and they would save nothing.
    fn encode(&mut self, page: &Unfinished) -> Option<Vec<u8>> {
        let coded = self.table.as_ref().map(|table| {
            let width = hybrid::width(table.len() - 1);
            let mut ids = vec![width as u8];
            hybrid::encode(&page.ids, width, &mut ids);
            (table.len(), ids)
        });
        let pays = |ids: &[u8]| self.used.0 > 0 || ids.len() + self.plain.len() < page.plain.len();
        let Some((entries, ids)) = coded.filter(|(_, ids)| pays(ids)) else {
            self.give_up();
            return None;
        };
        self.used = (entries, self.plain.len());
        Some(ids)
    }
}
