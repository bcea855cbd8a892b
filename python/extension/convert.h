// C++ values and functions as Python's, and back. This file knows nothing of the DSL.
//
// pybind11 has no stable ABI, and nanobind's needs a second package for each Python before 3.12, so
// neither gives one wheel for every Python.
#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <optional>

#include "python/extension/objects.h"
#include "runtime/text.h"

namespace heddle::python {

/// Specializations have `from_python`, `to_python` or both.
template <typename T, typename = void>
struct Convert;

template <typename T>
decltype(auto) from(PyObject* object) {
  return Convert<std::decay_t<T>>::from_python(object);
}
template <typename T>
Owned to(const T& value) {
  return Convert<T>::to_python(value);
}
template <typename T>
T field(PyObject* object, const char* name) {
  return from<T>(owned(PyObject_GetAttrString(object, name)).get());
}

inline Owned tuple_of(std::vector<Owned> items) {
  Owned tuple = owned(PyTuple_New(static_cast<Py_ssize_t>(items.size())));
  for (size_t i = 0; i < items.size(); ++i)
    PyTuple_SetItem(tuple.get(), static_cast<Py_ssize_t>(i), items[i].release());
  return tuple;
}
template <typename... T>
Owned pack(const T&... values) {
  std::vector<Owned> items;
  (items.push_back(to(values)), ...);
  return tuple_of(std::move(items));
}

template <>
struct Convert<Owned> {
  static Owned to_python(const Owned& object) { return Owned(Py_NewRef(object.get())); }
};

template <>
struct Convert<bool> {
  static bool from_python(PyObject* object) {
    const int truth = PyObject_IsTrue(object);
    if (truth < 0) throw Raised();
    return truth != 0;
  }
  static Owned to_python(bool value) { return owned(PyBool_FromLong(value ? 1 : 0)); }
};

template <typename T>
struct Convert<T, std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>>> {
  static T from_python(PyObject* object) {
    const int64_t value = integer_of(owned(PyNumber_Index(object)).get());
    if (static_cast<int64_t>(static_cast<T>(value)) != value ||
        (std::is_unsigned_v<T> && value < 0))
      fail(HEDDLE_ERROR_ARGUMENT, "the integer ", value, " is out of range");
    return static_cast<T>(value);
  }
  static Owned to_python(T value) { return owned(PyLong_FromLongLong(value)); }
};

template <>
struct Convert<double> {
  static double from_python(PyObject* object) {
    const double value = PyFloat_AsDouble(object);
    if (value == -1 && PyErr_Occurred() != nullptr) throw Raised();
    return value;
  }
  static Owned to_python(double value) { return owned(PyFloat_FromDouble(value)); }
};

template <>
struct Convert<std::string> {
  static std::string from_python(PyObject* object) {
    if (PyUnicode_Check(object) == 0) refuse_object(object, "a str");
    const Owned bytes = owned(PyUnicode_EncodeFSDefault(object));
    return {PyBytes_AsString(bytes.get()), static_cast<size_t>(PyBytes_Size(bytes.get()))};
  }
  static Owned to_python(const std::string& text) {
    return owned(
        PyUnicode_DecodeFSDefaultAndSize(text.data(), static_cast<Py_ssize_t>(text.size())));
  }
};

template <typename T>
struct Convert<std::optional<T>> {
  static std::optional<T> from_python(PyObject* object) {
    return object == Py_None ? std::nullopt : std::optional<T>(from<T>(object));
  }
  static Owned to_python(const std::optional<T>& value) { return value ? to(*value) : none(); }
};

template <typename T>
struct Convert<std::vector<T>> {
  static std::vector<T> from_python(PyObject* object) {
    if (PyTuple_Check(object) == 0 && PyList_Check(object) == 0)
      refuse_object(object, "a tuple or a list");
    const Owned items = owned(PySequence_Tuple(object));
    std::vector<T> all;
    for (Py_ssize_t i = 0; i < PyTuple_Size(items.get()); ++i)
      all.push_back(from<T>(PyTuple_GetItem(items.get(), i)));
    return all;
  }
  static Owned to_python(const std::vector<T>& values) {
    std::vector<Owned> items;
    for (const T& value : values) items.push_back(to(value));
    return tuple_of(std::move(items));
  }
};

template <typename T>
struct Convert<std::map<std::string, T>> {
  static std::map<std::string, T> from_python(PyObject* object) {
    if (PyDict_Check(object) == 0) refuse_object(object, "a dict");
    std::map<std::string, T> all;
    PyObject *key = nullptr, *value = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(object, &at, &key, &value) != 0;)
      all.emplace(from<std::string>(key), from<T>(value));
    return all;
  }
  static Owned to_python(const std::map<std::string, T>& values) {
    Owned dict = owned(PyDict_New());
    for (const auto& [key, value] : values) {
      if (PyDict_SetItem(dict.get(), to(key).get(), to(value).get()) != 0) throw Raised();
    }
    return dict;
  }
};

/// An enum is the name of an enumerator. Specializations list them in order.
template <typename Enum>
constexpr std::nullptr_t kChoices = nullptr;

template <typename Enum>
struct Convert<Enum, std::enable_if_t<std::is_enum_v<Enum>>> {
  static Enum from_python(PyObject* object) {
    const std::string name = from<std::string>(object);
    const auto& choices = kChoices<Enum>;
    const auto found = std::find(choices.begin(), choices.end(), name);
    if (found == choices.end())
      fail(HEDDLE_ERROR_ARGUMENT, "'", name, "' is not one of ", join(choices, ", "));
    return static_cast<Enum>(found - choices.begin());
  }
  static Owned to_python(Enum value) {
    return to<std::string>(kChoices<Enum>.at(static_cast<size_t>(value)));
  }
};

/// A type that Python holds in a capsule, itself or as the attribute `_handle` of an object.
/// Specializations say what it is, with its article.
template <typename T>
constexpr const char* kHandle = nullptr;

template <typename T>
struct Handle {
  using Pointer = std::shared_ptr<T>;

  static Pointer* find(PyObject* object) {
    const Owned capsule(PyCapsule_CheckExact(object) ? Py_NewRef(object)
                                                     : PyObject_GetAttrString(object, "_handle"));
    void* pointer = capsule ? PyCapsule_GetPointer(capsule.get(), kHandle<T>) : nullptr;
    PyErr_Clear();
    return static_cast<Pointer*>(pointer);
  }
  static const Pointer& pointer(PyObject* object) {
    const Pointer* found = find(object);
    if (found == nullptr) refuse_object(object, kHandle<T>);
    return *found;
  }
  static Owned capsule(Pointer pointer) {
    return owned(PyCapsule_New(new Pointer(std::move(pointer)), kHandle<T>, [](PyObject* self) {
      delete static_cast<Pointer*>(PyCapsule_GetPointer(self, kHandle<T>));
    }));
  }
  static T& from_python(PyObject* object) { return *pointer(object); }
  static Owned to_python(const T& value) { return capsule(std::make_shared<T>(value)); }
};

template <typename T>
struct Convert<std::shared_ptr<T>> {
  static std::shared_ptr<T> from_python(PyObject* object) { return Handle<T>::pointer(object); }
  static Owned to_python(const std::shared_ptr<T>& pointer) { return Handle<T>::capsule(pointer); }
};

/// Calls a Python function from any thread, with the tuple that `arguments` makes.
template <typename Result, typename Arguments>
Result call_back(const Shared& function, const Arguments& arguments) {
  const WithTheGil held;
  try {
    const Owned result = owned(into_python(PyObject_CallObject, function.get(), arguments().get()));
    if constexpr (!std::is_void_v<Result>) return from<Result>(result.get());
  } catch (const Raised&) {
    throw_python_exception();
  }
}

inline Shared callable(PyObject* object) {
  if (PyCallable_Check(object) == 0) refuse_object(object, "a function");
  return shared(object);
}

/// Whether other Python threads run meanwhile.
enum class Takes { a_moment, long_time };

template <typename Result, typename... Parameters>
struct Convert<std::function<Result(Parameters...)>> {
  using Function = std::function<Result(Parameters...)>;

  static Function from_python(PyObject* object) {
    if (object == Py_None) return {};
    return [function = callable(object)](Parameters... values) {
      return call_back<Result>(function, [&] { return pack(values...); });
    };
  }
  static Owned to_python(const Function& function, const char* name = "function",
                         Takes takes = Takes::a_moment) {
    return python_function(name, sizeof...(Parameters), [=](PyObject* const* arguments) {
      return call(function, takes, arguments, std::index_sequence_for<Parameters...>());
    });
  }

 private:
  template <size_t... I>
  static Owned call(const Function& function, Takes takes, [[maybe_unused]] PyObject* const* given,
                    std::index_sequence<I...> /*places*/) {
    std::tuple<decltype(from<Parameters>(given[I]))...> values{from<Parameters>(given[I])...};
    const auto run = [&]() -> Result {
      std::optional<LongWork> work;
      if (takes == Takes::long_time) work.emplace();
      return std::apply(function, values);
    };
    if constexpr (std::is_void_v<Result>) {
      run();
      return none();
    } else {
      return to(run());
    }
  }
};

/// The extension module, while it is filled.
class Functions {
 public:
  explicit Functions(PyObject* module) : module_(module) {}

  template <typename F>
  void add(const char* name, const F& function, Takes takes = Takes::a_moment) const {
    const auto typed = with_signature(function);
    const Owned object = Convert<std::decay_t<decltype(typed)>>::to_python(typed, name, takes);
    if (PyModule_AddObjectRef(module_, name, object.get()) != 0) throw Raised();
  }

 private:
  template <typename F>
  static auto with_signature(const F& function) {
    return std::function(function);
  }
  // A method takes its object first.
  template <typename Result, typename Class, typename... Parameters>
  static auto with_signature(Result (Class::*method)(Parameters...)) {
    return std::function<Result(Class&, Parameters...)>(method);
  }
  template <typename Result, typename Class, typename... Parameters>
  static auto with_signature(Result (Class::*method)(Parameters...) const) {
    return std::function<Result(const Class&, Parameters...)>(method);
  }

  PyObject* module_;
};

}  // namespace heddle::python
