//! Passes batches to and from the JVM as `ArrowArray` structs of the Arrow C data interface, and
//! allocates the memory for batches that the JVM writes.

use arrow_array::ffi::{FFI_ArrowArray, from_ffi_and_data_type};
use arrow_array::{Array, StructArray, make_array};
use arrow_buffer::MutableBuffer;
use arrow_schema::{ArrowError, Field, Fields};
use bellows_plan::{DataType, PhysicalType};
use bellows_vector::{Batch, arrow_type};

use super::LiveToken;

/// The physical layouts of a batch's columns.
pub struct BatchLayout {
    fields: Fields,
    /// One letter for each column's layout, as `dev.bellows.vector.Layout` defines them. The two
    /// sides compare these to check that they agree.
    pub letters: String,
}

impl BatchLayout {
    pub fn new(types: &[DataType]) -> Self {
        let letter = |data_type: &DataType| match data_type.physical() {
            PhysicalType::Bool => 'b',
            PhysicalType::I8 => 'c',
            PhysicalType::I16 => 's',
            PhysicalType::I32 => 'i',
            PhysicalType::I64 => 'l',
            PhysicalType::I128 => 'd',
            PhysicalType::F32 => 'f',
            PhysicalType::F64 => 'g',
            PhysicalType::Bytes => 'v',
        };
        let fields =
            types.iter().map(|data_type| Field::new("", arrow_type(data_type.physical()), true));
        Self { fields: fields.collect(), letters: types.iter().map(letter).collect() }
    }

    pub fn export(&self, batch: Batch) -> FFI_ArrowArray {
        let array =
            StructArray::try_new_with_length(self.fields.clone(), batch.columns, None, batch.rows);
        FFI_ArrowArray::new(&array.expect("an operator yields its own types").into_data())
    }

    /// Takes ownership of the batch in an `ArrowArray` struct, and leaves the struct empty.
    ///
    /// # Safety
    /// `array` must describe columns with these layouts.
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

/// The private data of a struct from [`new_owner`]: the buffers allocated for it.
struct Allocations(Vec<MutableBuffer>, LiveToken);

/// Creates an `ArrowArray` struct for the JVM to fill in. Releasing the struct frees all the memory
/// that [`allocate`] has allocated for it.
pub fn new_owner() -> FFI_ArrowArray {
    /// The JVM also sets this callback on child arrays, whose private data is null.
    unsafe extern "C" fn release(array: *mut FFI_ArrowArray) {
        // SAFETY: the C data interface passes a live struct, whose private data is null or was set
        // by `new_owner`.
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
        array.set_private_data(
            Box::into_raw(Box::new(Allocations(Vec::new(), LiveToken::new()))).cast(),
        );
        array.set_release(Some(release));
    }
    array
}

/// Allocates uninitialised memory that lives until `owner` is released.
///
/// # Safety
/// `owner` must come from [`new_owner`], and no other thread may be using it.
pub unsafe fn allocate(owner: &FFI_ArrowArray, bytes: usize) -> *mut u8 {
    // SAFETY: as the caller promises.
    let Allocations(buffers, _) = unsafe { &mut *owner.private_data().cast::<Allocations>() };
    buffers.push_mut(MutableBuffer::with_capacity(bytes)).as_mut_ptr()
}
