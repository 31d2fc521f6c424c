// What the plots share.

#pragma once

#include "runtime/Program/Program.h"

#include <fmt/core.h>

namespace sn::plot {

inline constexpr int margin = 24;

class Svg {
public:
  /// Markup, in which no text of the user's may appear.
  template <typename... Args>
  void add(fmt::format_string<Args...> format, Args &&...args) {
    body += fmt::format(format, std::forward<Args>(args)...);
    body += '\n';
  }
  /// `style` is `title`, `name`, `note` or empty. Text beyond `maxCharacters` is cut.
  void text(double x, double y, std::string_view style, std::string_view text,
            size_t maxCharacters = 120);
  std::string finish(int width, int height) const;

private:
  std::string body;
};

/// Neighbouring numbers get hues that are far apart.
std::string colourOf(int64_t number, double lightness = 0.5);

/// `linear ×3, softmax`, in the order of first use.
std::string summarize(std::span<const Operator> operators);

} // namespace sn::plot
