//! Batches as `ArrowArray` structs of the C data interface, and memory for those that the JVM writes.

use arrow_array::ffi::{FFI_ArrowArray, from_ffi_and_data_type};
use arrow_array::{Array, StructArray, make_array};
use arrow_buffer::MutableBuffer;
use arrow_schema::{ArrowError, Field, Fields};
use bellows_plan::{DataType, Physical};
use bellows_vector::{Batch, arrow_type};

use super::Live;

/// The layouts of a batch's columns.
pub struct Shape {
    fields: Fields,
    /// As `dev.bellows.vector.Layout` names them.
    pub letters: String,
}

impl Shape {
    pub fn new(types: &[DataType]) -> Self {
        let letter = |data_type: &DataType| match data_type.physical() {
            Physical::Bool => 'b',
            Physical::I8 => 'c',
            Physical::I16 => 's',
            Physical::I32 => 'i',
            Physical::I64 => 'l',
            Physical::I128 => 'd',
            Physical::F32 => 'f',
            Physical::F64 => 'g',
            Physical::Bytes => 'v',
        };
        let fields = types.iter().map(|each| Field::new("", arrow_type(each.physical()), true));
        Self { fields: fields.collect(), letters: types.iter().map(letter).collect() }
    }

    pub fn export(&self, batch: Batch) -> FFI_ArrowArray {
        let array =
            StructArray::try_new_with_length(self.fields.clone(), batch.columns, None, batch.rows);
        FFI_ArrowArray::new(&array.expect("an operator yields its own types").into_data())
    }

    /// Moves a batch out of a struct.
    ///
    /// # Safety
    /// `array` must describe columns of this shape.
    pub unsafe fn import(self, array: *mut FFI_ArrowArray) -> Result<Batch, ArrowError> {
        let data_type = arrow_schema::DataType::Struct(self.fields);
        // SAFETY: as the caller promises.
        let data = unsafe { from_ffi_and_data_type(FFI_ArrowArray::from_raw(array), data_type) }?;
        Ok(Batch {
            columns: data.child_data().iter().cloned().map(make_array).collect(),
            rows: data.len(),
        })
    }
}

struct Allocations(Vec<MutableBuffer>, Live);

/// A struct that describes nothing yet, and frees on release whatever has been allocated for it.
pub fn new_owner() -> FFI_ArrowArray {
    /// The JVM gives children this callback too, with no data.
    unsafe extern "C" fn release(array: *mut FFI_ArrowArray) {
        // SAFETY: the interface passes a live struct, whose data is null or that of `new_owner`.
        unsafe {
            let allocations = (*array).set_private_data(std::ptr::null_mut()).cast::<Allocations>();
            (*array).set_release(None);
            if !allocations.is_null() {
                drop(Box::from_raw(allocations));
            }
        }
    }
    let mut array = FFI_ArrowArray::empty();
    // SAFETY: the struct is empty, and the callback matches the data.
    unsafe {
        array
            .set_private_data(Box::into_raw(Box::new(Allocations(Vec::new(), Live::new()))).cast());
        array.set_release(Some(release));
    }
    array
}

/// # Safety
/// `owner` must be from [`new_owner`], and in use by this thread alone.
pub unsafe fn allocate(owner: &FFI_ArrowArray, bytes: usize) -> *mut u8 {
    // SAFETY: as the caller promises.
    let allocations = unsafe { &mut *owner.private_data().cast::<Allocations>() };
    allocations.0.push_mut(MutableBuffer::with_capacity(bytes)).as_mut_ptr()
}
