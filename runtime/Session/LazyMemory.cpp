#include "runtime/Session/LazyMemory.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include <sys/mman.h>

namespace sn {

LazyMemory::LazyMemory(int64_t bytes) {
  if (bytes <= 0)
    return;
  void *start = mmap(nullptr, static_cast<size_t>(bytes), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED)
    fail("this computer cannot provide {} of memory for the values; use --timing-only",
         formatBytes(bytes));
  // Only advice: huge pages spare the first step most of its page faults, and later ones TLB
  // misses.
  madvise(start, static_cast<size_t>(bytes), MADV_HUGEPAGE);
  mapping = {static_cast<std::byte *>(start), Unmap{bytes}};
}

void LazyMemory::Unmap::operator()(std::byte *start) const {
  munmap(start, static_cast<size_t>(bytes));
}

} // namespace sn
