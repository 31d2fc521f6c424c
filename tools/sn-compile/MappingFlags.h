// The flags that steer the mapper. `docs/mapping.md` explains them.

#pragma once

#include "runtime/Base/CommandLine.h"
#include "sn/Driver/Options.h"

namespace sn {

class MappingFlags {
public:
  void declare(CommandLine &line, MappingOptions &options);
  void interpret(MappingOptions &options) const;

private:
  std::string effort = "normal";
  std::string mapping = "section";
  std::string scalingFactors;
};

/// Rewrites the vendor's spellings that the parser lacks: long flags with one dash, and three
/// values after `--resources-scaling-factors`.
std::vector<std::string> respellVendorFlags(std::vector<std::string> words);

} // namespace sn
