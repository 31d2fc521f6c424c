#include "dialects/Tile/TileOps.h"

#include "mlir/IR/DialectImplementation.h"

using namespace mlir;

llvm::hash_code sn::hash_value(Seat seat) {
  return llvm::hash_combine(seat.site.row, seat.site.column, seat.index);
}

llvm::hash_code sn::hash_value(const std::vector<SwitchSetting> &settings) {
  llvm::hash_code hash = llvm::hash_value(settings.size());
  // A few settings tell flows apart, and a flow may have thousands.
  for (const SwitchSetting &setting : ArrayRef(settings).take_front(4))
    hash = llvm::hash_combine(hash, setting.flow, setting.site.row, setting.site.column);
  return hash;
}

namespace sn::tile {
namespace {

/// In the order of `Direction`.
constexpr std::array<StringRef, 4> linkNames = {"N", "E", "S", "W"};

ParseResult parseSite(AsmParser &parser, Site &site) {
  return failure(parser.parseLParen() || parser.parseInteger(site.row) || parser.parseComma() ||
                 parser.parseInteger(site.column));
}

ParseResult parsePort(AsmParser &parser, SwitchPort &port) {
  if (StringRef name; succeeded(parser.parseOptionalKeyword(&name, linkNames))) {
    port.link = static_cast<Direction>(llvm::find(linkNames, name) - linkNames.begin());
    return success();
  }
  return failure(parser.parseInteger(port.seat) || parser.parseColon() ||
                 parser.parseInteger(port.port));
}

void printPort(AsmPrinter &printer, SwitchPort port) {
  if (port.link)
    printer << linkNames[static_cast<size_t>(*port.link)];
  else
    printer << port.seat << ':' << port.port;
}

} // namespace

Attribute SeatsAttr::parse(AsmParser &parser, Type /*type*/) {
  SmallVector<Seat> seats;
  const auto parseSeat = [&] {
    Seat &seat = seats.emplace_back();
    return failure(parseSite(parser, seat.site) ||
                   (succeeded(parser.parseOptionalComma()) && parser.parseInteger(seat.index)) ||
                   parser.parseRParen());
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, parseSeat))
    return {};
  return get(parser.getContext(), seats);
}

void SeatsAttr::print(AsmPrinter &printer) const {
  printer << '<';
  llvm::interleaveComma(getValue(), printer, [&](Seat seat) {
    printer << '(' << seat.site.row << ", " << seat.site.column;
    if (seat.index != 0)
      printer << ", " << seat.index;
    printer << ')';
  });
  printer << '>';
}

Attribute SettingsAttr::parse(AsmParser &parser, Type /*type*/) {
  int64_t flow = 0;
  std::vector<SwitchSetting> settings;
  const auto parseSetting = [&] {
    SwitchSetting &setting = settings.emplace_back(SwitchSetting{.flow = flow});
    return failure(parseSite(parser, setting.site) || parser.parseRParen() ||
                   parsePort(parser, setting.from) || parser.parseArrow() ||
                   parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
                     return parsePort(parser, setting.to.emplace_back());
                   }));
  };
  if (parser.parseLess() || parser.parseKeyword("flow") || parser.parseInteger(flow) ||
      parser.parseComma() || parser.parseCommaSeparatedList(parseSetting) || parser.parseGreater())
    return {};
  return get(parser.getContext(), std::move(settings));
}

void SettingsAttr::print(AsmPrinter &printer) const {
  printer << "<flow " << getValue().front().flow;
  for (const SwitchSetting &setting : getValue()) {
    printer << ", (" << setting.site.row << ", " << setting.site.column << ") ";
    printPort(printer, setting.from);
    printer << " -> [";
    llvm::interleaveComma(setting.to, printer, [&](SwitchPort to) { printPort(printer, to); });
    printer << ']';
  }
  printer << '>';
}

Attribute AddressAttr::parse(AsmParser &parser, Type /*type*/) {
  if (parser.parseLess())
    return {};
  const bool inHbm = succeeded(parser.parseOptionalKeyword("hbm"));
  int64_t offset = 0;
  if ((!inHbm && parser.parseKeyword("ddr", " or 'hbm'")) || parser.parseInteger(offset) ||
      parser.parseGreater())
    return {};
  return get(parser.getContext(), inHbm ? Memory::Hbm : Memory::Ddr, offset);
}

void AddressAttr::print(AsmPrinter &printer) const {
  printer << (getMemory() == Memory::Hbm ? "<hbm " : "<ddr ") << getOffsetBytes() << '>';
}

} // namespace sn::tile
