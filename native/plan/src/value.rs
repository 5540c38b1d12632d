//! Single values: literals, partition values and the arguments of a failed call.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::proto::value::Kind;
use crate::{DataType, PhysicalType, PlanError, from_big_endian, malformed, proto};

/// A value whose [`DataType`] comes from its context. Equality compares bits, unlike SQL's `=`.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub enum Value {
    Null,
    Boolean(bool),
    /// A value of any type that is stored as an integer. For a decimal, this is the unscaled value.
    Integer(i128),
    Floating(f64),
    Bytes(Arc<[u8]>),
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn decode(message: &proto::Value, data_type: &DataType) -> Result<Self, PlanError> {
        let value = match &message.kind {
            None => Self::Null,
            Some(Kind::Boolean(value)) => Self::Boolean(*value),
            Some(Kind::Integer(value)) => Self::Integer((*value).into()),
            Some(Kind::Floating(value)) => Self::Floating(*value),
            Some(Kind::Binary(bytes)) => Self::Bytes(bytes.as_slice().into()),
            Some(Kind::Decimal(bytes)) if (1..=16).contains(&bytes.len()) => {
                Self::Integer(from_big_endian(bytes))
            }
            Some(Kind::Decimal(bytes)) => {
                return Err(malformed!("a decimal of {} bytes", bytes.len()));
            }
        };
        let fits = match &value {
            Self::Null => true,
            Self::Boolean(_) => *data_type == DataType::Boolean,
            Self::Integer(value) => {
                data_type.integer_range().is_some_and(|(min, max)| (min..=max).contains(value))
            }
            Self::Floating(_) => data_type.is_floating(),
            Self::Bytes(_) => data_type.physical() == PhysicalType::Bytes,
        };
        if fits { Ok(value) } else { Err(malformed!("{value} is not a value of type {data_type}")) }
    }

    pub fn encode(&self, data_type: &DataType) -> proto::Value {
        let kind = match self {
            Self::Null => None,
            Self::Boolean(value) => Some(Kind::Boolean(*value)),
            Self::Integer(value) if data_type.as_decimal().is_some() => {
                Some(Kind::Decimal(value.to_be_bytes().into()))
            }
            Self::Integer(value) => Some(Kind::Integer(*value as i64)),
            Self::Floating(value) => Some(Kind::Floating(*value)),
            Self::Bytes(bytes) => Some(Kind::Binary(bytes.to_vec())),
        };
        proto::Value { kind }
    }

    /// The variant's number, the numeric bits and the bytes, which together define equality and the
    /// hash.
    #[inline]
    fn equality_key(&self) -> (u8, i128, Option<&[u8]>) {
        match self {
            Self::Null => (0, 0, None),
            Self::Boolean(value) => (1, (*value).into(), None),
            Self::Integer(value) => (2, *value, None),
            Self::Floating(value) => (3, value.to_bits().into(), None),
            Self::Bytes(bytes) => (4, 0, Some(bytes)),
        }
    }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a == b,
            _ => self.equality_key() == other.equality_key(),
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.equality_key().hash(state);
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(value) => write!(f, "{value}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Floating(value) => write!(f, "{value:?}"),
            Self::Bytes(bytes) => write!(f, "'{}'", bytes.escape_ascii()),
        }
    }
}
