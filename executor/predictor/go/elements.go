package oarlock

// #include <oarlock.h>
import "C"

import (
	"fmt"
	"unsafe"
)

// Float16Bits holds the bits of IEEE's binary16.
type Float16Bits uint16

// Bfloat16Bits holds the upper half of a float32's bits.
type Bfloat16Bits uint16

// Element is a type that tensors hold. A tensor of float32, float16 or bfloat16 takes and gives
// slices of any of the three, rounded to nearest.
type Element interface {
	float32 | float64 | int32 | int64 | uint8 | bool | int8 | int16 | Float16Bits | Bfloat16Bits
}

// DataType names the type of a tensor's elements.
type DataType int32

// The data types, each of the Element that it is named after.
const (
	Float32  DataType = C.OAR_FLOAT32
	Float64  DataType = C.OAR_FLOAT64
	Int32    DataType = C.OAR_INT32
	Int64    DataType = C.OAR_INT64
	Uint8    DataType = C.OAR_UINT8
	Bool     DataType = C.OAR_BOOL
	Int8     DataType = C.OAR_INT8
	Int16    DataType = C.OAR_INT16
	Float16  DataType = C.OAR_FLOAT16
	Bfloat16 DataType = C.OAR_BFLOAT16
)

var typeNames = map[DataType]string{
	Float32: "float32", Float64: "float64", Int32: "int32", Int64: "int64", Uint8: "uint8", Bool: "bool",
	Int8: "int8", Int16: "int16", Float16: "float16", Bfloat16: "bfloat16",
}

func (t DataType) String() string {
	if name, known := typeNames[t]; known {
		return name
	}
	return fmt.Sprintf("DataType(%d)", int32(t))
}

// buffer is a slice as C takes it.
type buffer struct {
	dataType C.OAR_DataType
	data     unsafe.Pointer
	length   C.size_t
}

// first returns the address of a slice's elements, or nil if it has none.
func first[T any](slice []T) *T {
	if len(slice) == 0 {
		return nil
	}
	return &slice[0]
}

func typedBuffer[T Element](dataType DataType, slice []T) (buffer, error) {
	return buffer{C.OAR_DataType(dataType), unsafe.Pointer(first(slice)), C.size_t(len(slice))}, nil
}

func bufferOf(data any) (buffer, error) {
	switch slice := data.(type) {
	case []float32:
		return typedBuffer(Float32, slice)
	case []float64:
		return typedBuffer(Float64, slice)
	case []int32:
		return typedBuffer(Int32, slice)
	case []int64:
		return typedBuffer(Int64, slice)
	case []uint8:
		return typedBuffer(Uint8, slice)
	case []bool:
		return typedBuffer(Bool, slice)
	case []int8:
		return typedBuffer(Int8, slice)
	case []int16:
		return typedBuffer(Int16, slice)
	case []Float16Bits:
		return typedBuffer(Float16, slice)
	case []Bfloat16Bits:
		return typedBuffer(Bfloat16, slice)
	}
	return buffer{}, fail(ErrWrongType,
		"a flat slice of float32, float64, int8, int16, int32, int64, uint8, bool, Float16Bits or "+
			"Bfloat16Bits is needed, not %T", data)
}
