// Keeps a user's text from acting as markup, a formula or a command.

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sn {

/// For text and attributes of XML, SVG and HTML. What XML cannot hold becomes U+FFFD.
std::string escapeXml(std::string_view text);
/// One CSV field of text, quoted if need be, that a spreadsheet will not run as a formula.
std::string escapeCsv(std::string_view text);
/// A line that a shell splits into these words.
std::string quoteForShell(std::vector<std::string> words);

} // namespace sn
