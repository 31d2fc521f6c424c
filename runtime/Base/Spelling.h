// Guesses what a misspelt name was meant to be.

#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sn {

/// The candidate that `name` is most likely a misspelling of, if any is close.
std::optional<std::string> nearestName(std::string_view name,
                                       std::span<const std::string> candidates);
/// `; did you mean 'x'?` or nothing, for the end of a message.
std::string didYouMean(std::string_view name, std::span<const std::string> candidates);

} // namespace sn
