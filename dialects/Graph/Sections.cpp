#include "dialects/Graph/Sections.h"

#include "dialects/Graph/GraphOps.h"

using namespace mlir;

namespace sn::graph {

SectionType sectionTypeOf(Operation *op) {
  auto name = op->getAttrOfType<StringAttr>(sectionTypeAttrName);
  return parseSectionType(name ? name.getValue() : "").value_or(SectionType::Forward);
}

void setSectionType(Operation *op, SectionType type) {
  op->setDiscardableAttr(sectionTypeAttrName, StringAttr::get(op->getContext(), nameOf(type)));
}

bool mayShareSection(Operation *first, Operation *second) {
  return sectionTypeOf(first) == sectionTypeOf(second) &&
         first->getDiscardableAttr(groupAttrName) == second->getDiscardableAttr(groupAttrName);
}

} // namespace sn::graph
