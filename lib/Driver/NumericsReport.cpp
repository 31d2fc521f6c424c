// Runs the forward pass three times, with every operator's results as outputs: in the model's own
// types, in the chosen precisions, and in those with each operator fed from the first run. The last
// shows the error that an operator adds, apart from what it inherits.

#include "lib/Driver/PrecisionStudies.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Json.h"
#include "runtime/Base/Progress.h"
#include "runtime/Base/Text.h"
#include "runtime/Profile/Table.h"
#include "sn/Precision/Operators.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <nlohmann/json.hpp>

#include <cmath>

using namespace mlir;

namespace sn {
namespace {

using namespace precision;

constexpr int64_t numericsFormatVersion = 1;
constexpr size_t rowsShown = 10;

/// A float result of an operator that does arithmetic.
struct Probe {
  size_t position = 0;
  unsigned result = 0;
};

struct Row {
  OperatorFacts facts;
  Choice precision;
  double addedError = 0;
  double totalError = 0;
};

struct Sighting {
  OperatorFacts facts;
  bool alsoInModelTypes = false;
};

std::string probeName(size_t index) { return fmt::format("probe/{}", index); }

std::vector<Probe> chooseProbes(const Operators &operators) {
  std::vector<Probe> probes;
  for (size_t position = 0; position < operators.facts().size(); ++position)
    for (const OpResult result : operators.composites()[position]->getResults())
      if (operators.facts()[position].kind != Kind::Movement && holdsFloats(result) &&
          !result.use_empty())
        probes.push_back({position, result.getResultNumber()});
  return probes;
}

/// A copy whose outputs are the probes. If `isolates`, their readers read further inputs instead.
OwningOpRef<ModuleOp> instrument(ModuleOp model, ArrayRef<Probe> probes, bool isolates) {
  OwningOpRef<ModuleOp> copy = model.clone();
  const Operators operators(*copy);
  auto function = *copy->getOps<func::FuncOp>().begin();
  mlir::Builder builder(model.getContext());
  SmallVector<Value> outputs;
  SmallVector<DictionaryAttr> outputNames;
  SmallVector<DictionaryAttr> inputNames;
  function.getAllArgAttrs(inputNames);
  for (const auto &[index, probe] : llvm::enumerate(probes)) {
    Value value = operators.composites()[probe.position]->getResult(probe.result);
    outputs.push_back(value);
    outputNames.push_back(builder.getDictionaryAttr(
        builder.getNamedAttr(graph::nameAttrName, builder.getStringAttr(probeName(index)))));
    if (isolates) {
      value.replaceAllUsesWith(function.front().addArgument(value.getType(), value.getLoc()));
      inputNames.push_back(outputNames.back());
    }
  }
  function.front().getTerminator()->setOperands(outputs);
  function.setType(
      builder.getFunctionType(function.front().getArgumentTypes(), ValueRange(outputs).getTypes()));
  function.setAllArgAttrs(inputNames);
  function.setAllResultAttrs(outputNames);
  return copy;
}

class Numerics {
public:
  Numerics(ModuleOp model, const CompileOptions &given, const Sample &sample, Trials &trials)
      : operators(model), probes(chooseProbes(operators)) {
    if (probes.empty() || !llvm::hasSingleElement(model.getOps<func::FuncOp>()))
      fail("{}: a numerics report needs one function with operators that compute on floats",
           given.model);
    const CompileOptions options = pinPrecisions(given);
    Progress progress("measuring each operator's error", 3);
    LoadedTrial reference = trials.load(instrument(model, probes, false), withoutRounding(options));
    const std::vector<TensorView> expected = runStep(reference.session, sample);
    auto measure = [&](const Sample &inputs, bool isolates) {
      progress.advance();
      LoadedTrial trial = trials.load(instrument(model, probes, isolates), options);
      const std::vector<TensorView> actual = runStep(trial.session, inputs);
      for (const auto &[probe, got, want] : llvm::zip_equal(probes, actual, expected)) {
        Row &row = rows[probe.position];
        double &error = isolates ? row.addedError : row.totalError;
        error = std::max(error, relativeError(got, want));
        if (!isolates) {
          look(firstNan, row, got, want, [](double value) { return std::isnan(value); });
          look(firstInfinity, row, got, want, [](double value) { return std::isinf(value); });
        }
      }
    };
    measure(sample, false);
    Sample fed = sample;
    for (const auto &[index, view] : llvm::enumerate(expected))
      fed.views[probeName(index)] = view;
    measure(fed, true);

    std::erase_if(rows, [](const Row &row) { return row.facts.kind == Kind::Movement; });
    std::ranges::stable_sort(rows, std::greater(), &Row::addedError);
  }

  std::string text() const {
    Table table({">adds", ">in all", "precision", "operator", "source", "module"});
    for (const Row &row : ArrayRef(rows).take_front(rowsShown))
      table.addRow({fmt::format("{:.2e}", row.addedError), fmt::format("{:.2e}", row.totalError),
                    nameOf(row.precision), row.facts.type, row.facts.source(), row.facts.module});
    return "The operators that add the most relative error:\n" + table.render() +
           describe("NaN", firstNan) + describe("infinity", firstInfinity);
  }

  Json json() const {
    Json list = Json::array();
    for (const Row &row : rows) {
      Json entry = jsonOf(row.facts);
      entry["precision"] = nameOf(row.precision.precision);
      entry["weight_type"] =
          row.precision.weightType ? Json(formatNameOf(*row.precision.weightType)) : Json();
      entry["added_error"] = row.addedError;
      entry["total_error"] = row.totalError;
      list.push_back(std::move(entry));
    }
    return {{"format_version", numericsFormatVersion},
            {"first_nan", jsonOf(firstNan)},
            {"first_infinity", jsonOf(firstInfinity)},
            {"operators", list}};
  }

private:
  /// Cutting the graph changes the kinds that depend on an operator's neighbours.
  CompileOptions pinPrecisions(CompileOptions options) {
    const std::vector<Choice> chosen = resolve(options.precision.policy, operators.facts());
    Policy &policy = options.precision.policy;
    policy.preset = Preset::Mp0;
    policy.overrides.clear();
    // The instrumented graphs have no loss, and operators other than those that a file names.
    options.training.reset();
    options.mapping = {};
    for (const auto &[facts, precision] : llvm::zip_equal(operators.facts(), chosen)) {
      rows.push_back({facts, precision});
      if (precision != Choice() || policy.weightType)
        pin(policy, facts, precision);
    }
    return options;
  }

  static void look(std::optional<Sighting> &first, const Row &row, const TensorView &actual,
                   const TensorView &expected, bool (*test)(double)) {
    if (!first && findElement(actual, test))
      first = {row.facts, findElement(expected, test).has_value()};
  }

  static std::string describe(std::string_view what, const std::optional<Sighting> &first) {
    if (!first)
      return fmt::format("No operator yields any {}\n", what);
    const OperatorFacts &facts = first->facts;
    return printable(fmt::format("The first {} comes from {}{}{}{}{}, {} in the model's own types",
                                 what, facts.type, facts.module.empty() ? "" : " in ", facts.module,
                                 facts.file.empty() ? "" : " at ", facts.source(),
                                 first->alsoInModelTypes ? "as it does" : "but not")) +
           "\n";
  }

  static Json jsonOf(const OperatorFacts &facts) {
    return {{"index", facts.index},
            {"op_type", facts.type},
            {"kind", nameOf(facts.kind)},
            {"module", facts.module},
            {"source", facts.source()}};
  }

  static Json jsonOf(const std::optional<Sighting> &first) {
    if (!first)
      return nullptr;
    Json entry = jsonOf(first->facts);
    entry["also_in_model_types"] = first->alsoInModelTypes;
    return entry;
  }

  Operators operators;
  std::vector<Probe> probes;
  std::vector<Row> rows;
  std::optional<Sighting> firstNan;
  std::optional<Sighting> firstInfinity;
};

} // namespace

void reportNumerics(ModuleOp model, const CompileOptions &options, const Sample &sample,
                    Trials &trials, Findings &findings) {
  const Numerics numerics(model, options, sample, trials);
  findings.text += numerics.text();
  findings.files[".numerics.json"] = dumpJson(numerics.json()) + "\n";
}

} // namespace sn
