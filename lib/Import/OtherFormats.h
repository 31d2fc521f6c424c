// Files that people take for a model, and that no importer reads.

#pragma once

#include "runtime/Base/Files.h"

namespace sn {

inline constexpr std::string_view exportCall =
    "torch.export.save(torch.export.export(model, example_inputs), 'model.pt2')";

/// How the file starts that Git LFS leaves in place of one that it has not fetched.
inline constexpr std::string_view lfsPointerStart = "version https://git-lfs";

/// Throws `Error`, with the cause and the cure, if the first bytes are those of such a file.
void refuseOtherFormats(const MappedFile &file);

} // namespace sn
