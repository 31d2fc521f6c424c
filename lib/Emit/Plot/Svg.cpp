#include "lib/Emit/Plot/Svg.h"

#include "runtime/Base/Escaping.h"
#include "runtime/Base/Text.h"

#include <algorithm>
#include <cmath>

namespace sn::plot {

void Svg::text(double x, double y, std::string_view style, std::string_view text,
               size_t maxCharacters) {
  size_t end = 0;
  for (size_t characters = 0; end < text.size(); ++end)
    if (const bool continues = (text[end] & 0xC0) == 0x80;
        !continues && ++characters > maxCharacters)
      break;
  add(R"(<text x="{:g}" y="{:g}" class="{}">{}{}</text>)", x, y, style,
      escapeXml(text.substr(0, end)), end < text.size() ? "…" : "");
}

std::string Svg::finish(int width, int height) const {
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}">
<style>
text {{ font-family: sans-serif; font-size: 12px; fill: #1f2328 }}
.title {{ font-size: 17px; font-weight: bold }}
.name {{ font-weight: bold }}
.note {{ fill: #59636e }}
</style>
<rect width="{0}" height="{1}" fill="#fff"/>
{2}</svg>
)",
      width, height, body);
}

std::string colourOf(int64_t number, double lightness) {
  constexpr double goldenAngleDegrees = 137.508;
  constexpr double saturation = 0.68;
  const double hue = 210 + goldenAngleDegrees * static_cast<double>(number);
  const auto channel = [&](double phase) {
    const double sector = std::fmod(phase + hue / 30, 12);
    const double swing = saturation * std::min(lightness, 1 - lightness);
    return std::lround(
        255 * (lightness - swing * std::clamp(std::min(sector - 3, 9 - sector), -1.0, 1.0)));
  };
  return fmt::format("#{:02x}{:02x}{:02x}", channel(0), channel(8), channel(4));
}

std::string summarize(std::span<const Operator> operators) {
  std::vector<std::string> types;
  std::map<std::string, int64_t> counts;
  for (const Operator &op : operators)
    if (counts[op.type]++ == 0)
      types.push_back(op.type);
  for (std::string &type : types)
    if (const int64_t count = counts[type]; count > 1)
      type += fmt::format(" ×{}", count);
  return join(types);
}

} // namespace sn::plot
