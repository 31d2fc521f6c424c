#include "lib/Import/Aliases.h"

namespace sn::pt2 {

using catalog::Tensor;

Variable &Aliases::addOwner(Tensor value) {
  Variable &variable = variables.emplace_back();
  variable.value = value;
  variable.owner = &variable;
  return variable;
}

Variable &Aliases::addView(Variable &parent, catalog::View view, catalog::Origin origin,
                           Tensor value) {
  Variable &variable = addOwner(value);
  variable.owner = parent.owner;
  variable.parent = &parent;
  variable.view = std::move(view);
  variable.origin = std::move(origin);
  variable.writes = parent.owner->writes;
  return variable;
}

Tensor Aliases::read(Variable &variable) {
  const int64_t writes = variable.owner->writes;
  std::vector<Variable *> stale;
  for (Variable *each = &variable; each->writes != writes; each = each->parent)
    stale.push_back(each);
  for (; !stale.empty(); stale.pop_back()) {
    Variable &each = *stale.back();
    each.value = emitter.readView(each.origin, each.view, each.parent->value);
    each.writes = writes;
  }
  return variable.value;
}

void Aliases::write(Variable &variable, Tensor value, catalog::Origin origin) {
  read(variable);
  origin.type = "copy";
  const int64_t writes = variable.owner->writes + 1;
  for (Variable *each = &variable; each != nullptr; each = each->parent) {
    each->value = value;
    each->writes = writes;
    if (each->parent != nullptr)
      value = emitter.writeView(origin, each->view, each->parent->value, value);
  }
}

} // namespace sn::pt2
