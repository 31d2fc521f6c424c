#pragma once

namespace sn::kernels {

template <typename Signature>
class FunctionRef;

/// A borrowed callable. Unlike `std::function` it never allocates.
template <typename... Args>
class FunctionRef<void(Args...)> {
public:
  template <typename Callable>
  FunctionRef(const Callable &callable)
      : object(&callable), invoke([](const void *target, Args... args) {
          (*static_cast<const Callable *>(target))(args...);
        }) {}

  void operator()(Args... args) const { invoke(object, args...); }

private:
  const void *object;
  void (*invoke)(const void *, Args...);
};

} // namespace sn::kernels
