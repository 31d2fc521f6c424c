# The presets `sanitizers` and `thread-sanitizer`.

set(OPENRDU_SANITIZE "" CACHE STRING "address (with UBSan and the fuzzer), thread, or nothing")
if(NOT OPENRDU_SANITIZE)
  return()
elseif(OPENRDU_SANITIZE STREQUAL "address")
  set(sanitizers -fsanitize=address,undefined)
  # A mapped file has no red zones, so reading past a part of one shows only in a checked span.
  set(checks -fsanitize=fuzzer-no-link -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  # LLVM's inline allocators would poison slabs that its uninstrumented library then hands out.
  list(APPEND checks -D__asan_poison_memory_region=__asan_unpoison_memory_region)
elseif(OPENRDU_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "OPENRDU_SANITIZE is '${OPENRDU_SANITIZE}'; give address or thread")
endif()

# A target with this property is compiled as in the default build.
set(isSanitized "$<NOT:$<BOOL:$<TARGET_PROPERTY:SN_UNSANITIZED>>>")
set(sanitizerOptions -O1 -g1 ${sanitizers} ${checks})
add_compile_options("$<${isSanitized}:${sanitizerOptions}>")
add_link_options(${sanitizers})
