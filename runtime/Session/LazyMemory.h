#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace sn {

/// Zeroed, page-aligned bytes, of which only the pages that are touched take up memory.
class LazyMemory {
public:
  LazyMemory() = default;
  /// Throws `Error` if the system refuses.
  explicit LazyMemory(int64_t bytes);

  std::byte *data() const { return mapping.get(); }
  int64_t size() const { return mapping ? mapping.get_deleter().bytes : 0; }

private:
  struct Unmap {
    int64_t bytes;
    void operator()(std::byte *start) const;
  };

  std::unique_ptr<std::byte, Unmap> mapping;
};

} // namespace sn
