//! Matches a wanted column to a file's fields, through structs, lists and maps in all their layouts.

use std::collections::HashMap;

use bellows_plan::{DataType, ScanColumn};
use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::{SchemaDescriptor, Type};

use crate::plain::Conversion;

/// A wanted value, and the levels that tell where one is.
#[derive(Clone)]
pub struct Shape {
    pub data_type: DataType,
    pub place: Place,
    /// The definition level from which it is not null.
    pub defined: i16,
    pub content: Content,
}

/// An entry begins a value if it repeats no deeper than this, and is defined at least this far.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub repetition: i16,
    pub definition: i16,
}

#[derive(Clone)]
pub enum Content {
    Leaf(usize, Conversion),
    /// One for each of the type's children, unless the file lacks it. It has at least one.
    Children(Vec<Option<Shape>>),
}

impl Shape {
    pub fn leaves(&self) -> Vec<(usize, Conversion, &DataType)> {
        match &self.content {
            Content::Leaf(leaf, conversion) => vec![(*leaf, *conversion, &self.data_type)],
            Content::Children(children) => {
                children.iter().flatten().flat_map(Self::leaves).collect()
            }
        }
    }
}

/// Why Spark's reader must take the file.
type Result<T> = std::result::Result<T, String>;

pub struct Matcher<'a> {
    schema: &'a SchemaDescriptor,
    case_sensitive: bool,
    root: Members<'a>,
    /// Each leaf's number, by its field's address.
    leaves: HashMap<*const Type, usize>,
}

/// A group's fields by name and by id. There can be thousands.
struct Members<'a>(HashMap<MemberKey, Vec<&'a Type>>);

#[derive(PartialEq, Eq, Hash)]
enum MemberKey {
    Name(String),
    Id(i32),
}

impl MemberKey {
    fn name(name: &str, case_sensitive: bool) -> Self {
        Self::Name(if case_sensitive { name.to_owned() } else { name.to_lowercase() })
    }
}

impl<'a> Members<'a> {
    fn of(group: &'a Type, case_sensitive: bool) -> Self {
        let mut members: HashMap<_, Vec<&Type>> = HashMap::new();
        for field in group.get_fields() {
            let info = field.get_basic_info();
            let id = info.has_id().then(|| MemberKey::Id(info.id()));
            for key in id.into_iter().chain([MemberKey::name(info.name(), case_sensitive)]) {
                members.entry(key).or_default().push(field);
            }
        }
        Self(members)
    }
}

impl<'a> Matcher<'a> {
    pub fn new(schema: &'a SchemaDescriptor, case_sensitive: bool) -> Self {
        let leaves = schema.columns().iter().map(|column| std::ptr::from_ref(column.self_type()));
        let root = Members::of(schema.root_schema(), case_sensitive);
        Self { schema, case_sensitive, root, leaves: leaves.zip(0..).collect() }
    }

    /// `None` if the file lacks it.
    pub fn column(&self, wanted: &ScanColumn) -> Result<Option<Shape>> {
        self.member(&self.root, wanted, Place::default(), 0)
    }

    /// `level` is the definition level of `group`.
    fn member(
        &self,
        group: &Members,
        wanted: &ScanColumn,
        place: Place,
        level: i16,
    ) -> Result<Option<Shape>> {
        let key = wanted
            .field_id
            .map_or_else(|| MemberKey::name(&wanted.name, self.case_sensitive), MemberKey::Id);
        let mut found = group.0.get(&key).into_iter().flatten();
        match (found.next(), found.next()) {
            (Some(field), None) => self.field(field, wanted, place, level).map(Some),
            (None, _) if wanted.field_id.is_none() => Ok(None),
            _ => Err("is there twice, or its field id is not".into()),
        }
    }

    fn field(&self, field: &Type, wanted: &ScanColumn, place: Place, level: i16) -> Result<Shape> {
        match repetition(field) {
            Repetition::REQUIRED => self.value(field, wanted, place, level),
            Repetition::OPTIONAL => self.value(field, wanted, place, level + 1),
            // With no annotation around it, this is a list that is never null.
            Repetition::REPEATED => match (&wanted.data_type, wanted.children.first()) {
                (DataType::Array(_), Some(element)) => {
                    let element = self.value(field, element, inside(place, level), level + 1)?;
                    Ok(nested(wanted, place, level, vec![Some(element)]))
                }
                _ => Err("is repeated".into()),
            },
        }
    }

    /// `level` counts the field's own repetition.
    fn value(&self, field: &Type, wanted: &ScanColumn, place: Place, level: i16) -> Result<Shape> {
        use ConvertedType::{LIST, MAP, MAP_KEY_VALUE, NONE};
        let mismatch = || format!("is not stored as {}", wanted.data_type);
        if field.is_primitive() {
            let leaf = *self.leaves.get(&std::ptr::from_ref(field)).ok_or_else(mismatch)?;
            let conversion = Conversion::new(&self.schema.column(leaf), &wanted.data_type)
                .ok_or_else(mismatch)?;
            let content = Content::Leaf(leaf, conversion);
            return Ok(Shape {
                data_type: wanted.data_type.clone(),
                place,
                defined: level,
                content,
            });
        }
        let (inner, info) = (inside(place, level), field.get_basic_info());
        let children = match (&wanted.data_type, info.converted_type(), field.get_fields()) {
            (DataType::Struct(_), NONE, _) if info.logical_type_ref().is_none() => {
                let members = Members::of(field, self.case_sensitive);
                wanted
                    .children
                    .iter()
                    .map(|child| self.member(&members, child, place, level))
                    .collect::<Result<_>>()?
            }
            (DataType::Array(_), LIST, [repeated])
                if repetition(repeated) == Repetition::REPEATED =>
            {
                // Older writers have no group between the list and its element.
                let is_element = repeated.is_primitive()
                    || repeated.get_fields().len() != 1
                    || ["array", &format!("{}_tuple", field.name())].contains(&repeated.name());
                vec![Some(match is_element {
                    true => self.value(repeated, &wanted.children[0], inner, level + 1)?,
                    false => self.field(
                        &repeated.get_fields()[0],
                        &wanted.children[0],
                        inner,
                        level + 1,
                    )?,
                })]
            }
            (DataType::Map(_), MAP | MAP_KEY_VALUE, [entry])
                if repetition(entry) == Repetition::REPEATED
                    && entry.is_group()
                    && entry.get_fields().len() == 2 =>
            {
                let sides = entry.get_fields().iter().zip(&wanted.children);
                sides
                    .map(|(side, wanted)| self.field(side, wanted, inner, level + 1).map(Some))
                    .collect::<Result<_>>()?
            }
            _ => return Err(mismatch()),
        };
        // Whether such a struct is null depends on Spark's version and a setting.
        if children.iter().all(Option::is_none) {
            return Err("has none of the wanted fields".into());
        }
        Ok(nested(wanted, place, level, children))
    }
}

fn repetition(field: &Type) -> Repetition {
    let info = field.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

/// The place of the elements of a list that is defined from `level`.
fn inside(place: Place, level: i16) -> Place {
    Place { repetition: place.repetition + 1, definition: level + 1 }
}

fn nested(wanted: &ScanColumn, place: Place, defined: i16, children: Vec<Option<Shape>>) -> Shape {
    Shape {
        data_type: wanted.data_type.clone(),
        place,
        defined,
        content: Content::Children(children),
    }
}
