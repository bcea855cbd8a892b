#include "python/extension/values.h"

#include <cstring>

#include "dsl/ir/types.h"
#include "runtime/tensor_view.h"

namespace heddle::python {

using algebra::Element;

template <>
constexpr const char* kHandle<Tensor> = "a Tensor";
template <>
constexpr const char* kHandle<Expr> = "an Expr";
HEDDLE_CHOICES(Target::Kind, "cuda", "cpu", "sim");

namespace {

template <typename T>
Owned instance(const char* kind, const T& value) {
  Owned object = owned(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(hook(kind)), 0));
  if (PyObject_SetAttrString(object.get(), "_handle", Handle<T>::to_python(value).get()) != 0)
    throw Raised();
  return object;
}

bool is_a(PyObject* object, const char* kind) {
  return PyObject_IsInstance(object, hook(kind)) == 1;
}

Expr integer_constant(PyObject* object) {
  const Owned integer = owned(PyNumber_Index(object));
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer.get(), &overflow);
  if (overflow == 0)
    return value == static_cast<int>(value) ? static_cast<int>(value) : Expr(value);
  const uint64_t wide = PyLong_AsUnsignedLongLong(integer.get());
  if (PyErr_Occurred() != nullptr) throw Raised();
  return Expr(wide);
}

}  // namespace

Type Convert<Type>::from_python(PyObject* object) {
  const std::string name = from<std::string>(object);
  for (const Type type :
       {bf16, f16, f32, f64, f8e4m3, f8e5m2, i8, i16, i32, i64, u8, u16, u32, u64, boolean}) {
    if (type_name(type) == name) return type;
  }
  refuse_object(object, "an element type");
}

Owned Convert<Type>::to_python(const Type& value) {
  return to(type_name(value));
}

Tensor Convert<Tensor>::from_python(PyObject* object) {
  return Handle<Tensor>::from_python(object);
}

Owned Convert<Tensor>::to_python(const Tensor& value) {
  return instance("Tensor", value);
}

Element Convert<Element>::from_python(PyObject* object) {
  if (const auto* expr = Handle<Expr>::find(object))
    return {**expr, is_a(object, "Number") ? Element::of_number : Element::of_tensor};
  if (PyBool_Check(object)) return {cast(boolean, object == Py_True ? 1 : 0), Element::of_number};
  if (is_a(object, "Integral")) return {integer_constant(object), Element::of_number};
  if (is_a(object, "Real")) return {Expr(from<double>(object)), Element::of_number};
  const auto* tensor = Handle<Tensor>::find(object);
  if (tensor == nullptr || (*tensor)->rank() > 0) refuse_object(object, "an Expr or a number");
  return {(**tensor)(Index()), Element::of_rank_0};
}

Owned Convert<Element>::to_python(const Element& value) {
  if (value.weight != Element::of_number) return to(value.value);
  const auto known = value.value.type().is_float() ? std::nullopt : known_value(value.value);
  if (!known) return instance("Number", value.value);
  return value.value.type().is_bool() ? to(*known != 0) : to(*known);
}

Expr Convert<Expr>::from_python(PyObject* object) {
  if (object == Py_None) return {};
  const auto [value, weight] = from<Element>(object);
  return weight == Element::of_number && value.type() == f64 ? heddle::cast(f32, value) : value;
}

Owned Convert<Expr>::to_python(const Expr& value) {
  return value.defined() ? instance("Expr", value) : none();
}

Tensor::Operand Convert<Tensor::Operand>::from_python(PyObject* object) {
  if (const auto* tensor = Handle<Tensor>::find(object)) return **tensor;
  if (!is_a(object, "Expr") && !is_a(object, "Real")) refuse_object(object, "a Tensor or a number");
  return from<Element>(object).value;
}

Grouping Convert<Grouping>::from_python(PyObject* object) {
  if (!is_a(object, "Grouping")) refuse_object(object, "a Grouping");
  return {field<Expr>(object, "key_count"), field<Tensor>(object, "keys"),
          field<Tensor>(object, "order"), field<Tensor>(object, "starts"),
          field<Tensor>(object, "count")};
}

Owned Convert<Grouping>::to_python(const Grouping& value) {
  const Owned fields = pack(Element{value.key_count, Element::of_number}, value.keys, value.order,
                            value.starts, value.count);
  return owned(into_python(PyObject_CallObject, hook("Grouping"), fields.get()));
}

Target Convert<Target>::from_python(PyObject* object) {
  if (!is_a(object, "Target")) refuse_object(object, "a Target");
  return {field<Target::Kind>(object, "kind"), field<int>(object, "arch"),
          field<std::vector<int>>(object, "cubins"), field<std::string>(object, "gpu_name")};
}

DLTensor Foreign::dl_tensor() {
  return {data,
          {kDLCPU, 0},
          static_cast<int32_t>(shape.size()),
          dl_type(type),
          shape.data(),
          strides.data(),
          0};
}

Foreign Convert<Foreign>::from_python(PyObject* object) {
  return {pointer_of(owned(PyObject_GetAttrString(object, "address")).get()),
          field<Type>(object, "dtype"), field<Array::Sizes>(object, "shape"),
          field<Array::Sizes>(object, "strides")};
}

Value Convert<Value>::from_python(PyObject* object) {
  if (PyLong_Check(object)) return static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(object));
  if (PyFloat_Check(object)) return from<double>(object);
  Foreign given = from<Foreign>(object);
  if (rt::is_empty(given.dl_tensor())) return Array(given.type, given.shape);
  // With the same strides, since they decide the variant.
  const auto [first, last] = rt::bytes_of(given.dl_tensor());
  const int64_t before = rt::address_of(given.dl_tensor()) - first;
  const Array span(given.type, {(last - first) / given.type.bytes()});
  std::memcpy(span.data(), static_cast<const char*>(given.data) - before, last - first);
  return span.view(given.shape, given.strides, before / given.type.bytes());
}

}  // namespace heddle::python
