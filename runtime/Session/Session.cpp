#include "runtime/Session/Session.h"

#include "runtime/Arch/ArchLoader.h"
#include "runtime/Base/Computer.h"
#include "runtime/Base/Random.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Tensor.h"
#include "runtime/Base/Text.h"
#include "runtime/Program/Legality.h"
#include "runtime/Program/Pef.h"
#include "runtime/Program/Structure.h"
#include "runtime/Program/Training.h"
#include "runtime/Session/ErrorReplay.h"
#include "runtime/Session/Explainer.h"
#include "runtime/Session/NodePresence.h"
#include "runtime/Session/Replicas.h"
#include "runtime/Session/Reporter.h"
#include "runtime/Session/StepOrder.h"

namespace sn {
namespace {

constexpr size_t maxNamesListed = 12;

std::string describeUnknown(std::string_view what, std::string_view name,
                            const std::vector<std::string> &known) {
  std::string hint = didYouMean(name, known);
  if (hint.empty() && known.size() <= maxNamesListed)
    hint = "; it has " + (known.empty() ? "none" : join(known));
  return fmt::format("the program has no {} {}{}", what, quote(name), hint);
}

template <typename Item>
std::vector<std::string> namesOf(const std::vector<Item> &items) {
  std::vector<std::string> names(items.size());
  std::ranges::transform(items, names.begin(), &Item::name);
  return names;
}

template <typename Item>
size_t indexOf(std::string_view what, std::string_view name, const std::vector<Item> &items) {
  const auto found = std::ranges::find(items, name, &Item::name);
  if (found == items.end())
    throw Error(describeUnknown(what, name, namesOf(items)));
  return static_cast<size_t>(found - items.begin());
}

std::optional<std::string> findMismatch(std::string_view what, const DeviceTensor &expected,
                                        const TensorView &given) {
  if (given.type != expected.type || given.shape != expected.shape)
    return fmt::format("{} {} is {}, but the program expects {}", what, quote(expected.name),
                       formatTensorType(given.type, given.shape),
                       formatTensorType(expected.type, expected.shape));
  if (std::ssize(given.bytes) != hostByteSize(expected))
    return fmt::format("{} {} has {} bytes, but its type and shape need {}", what,
                       quote(expected.name), given.bytes.size(), hostByteSize(expected));
  return std::nullopt;
}

void requireMatch(std::string_view what, const DeviceTensor &expected, const TensorView &given) {
  if (const std::optional<std::string> mismatch = findMismatch(what, expected, given))
    throw Error(*mismatch);
}

std::vector<Bytes> valuesOf(const Pef &pef) {
  std::vector<Bytes> values(pef.program().residents.size());
  for (size_t resident = 0; resident < values.size(); ++resident)
    values[resident] = pef.values(resident);
  return values;
}

/// The program as the options want it run.
Program prepare(Program program, const SessionOptions &options) {
  if (options.checkLegality)
    if (const std::vector<std::string> violations = findViolations(program); !violations.empty())
      fail("the program does not fit its chip; compile the model again:\n  {}",
           join(violations, "\n  "));
  if (!options.archOverrides.empty())
    program.arch = overrideTiming(std::move(program.arch), options.archOverrides);
  return program;
}

/// Gives the caller's memory back, however a call ends.
struct Loans {
  explicit Loans(ValueEngine &engine) : engine(engine) {}
  Loans(const Loans &) = delete;
  Loans &operator=(const Loans &) = delete;
  ~Loans() { engine.returnLoans(residents); }

  ValueEngine &engine;
  std::vector<size_t> residents;
};

} // namespace

struct Session::State {
  State(Program source, std::span<const Bytes> weights, SessionOptions options)
      : program(prepare(std::move(source), options)), loaded(program), order(program),
        progress(std::move(options.progress)) {
    replay.warn = std::move(options.warn);
    for (const auto &[name, value] : options.extents)
      loaded.setExtent(name, {&value, 1});
    for (size_t index = 0; index < program.residents.size(); ++index) {
      residentIndex.emplace(program.residents[index].tensor.name, index);
      for (const std::string &alias : program.residents[index].aliases)
        residentIndex.emplace(alias, index);
    }
    for (const Resident &resident : program.residents)
      if (!resident.hasValues && !options.timingOnly && !options.borrowsResidents)
        fail("the program has no values for {}, as its model was on the meta device or it was "
             "compiled for timing only; run it with --timing-only",
             quote(resident.tensor.name));
    if (!options.timingOnly)
      engine.emplace(loaded, weights, options.threads > 0 ? options.threads : availableCores(),
                     options.skipsChecks);
  }

  size_t graphIndex(std::string_view name) const {
    return name.empty() && !program.graphs.empty() ? 0 : indexOf("graph", name, program.graphs);
  }

  size_t findResident(std::string_view name) const {
    if (const auto found = residentIndex.find(name); found != residentIndex.end())
      return found->second;
    std::vector<std::string> names;
    for (const auto &[known, index] : residentIndex)
      names.push_back(known);
    throw Error(describeUnknown("parameter or buffer", name, names));
  }

  ValueEngine &values() {
    if (!engine)
      fail("a timing-only run has no values");
    return *engine;
  }

  /// For a PEF that computes values. The compiler's trials, which have no file, take no tiles.
  void joinNode() {
    node.emplace(loaded, Lease::Hooks{progress.poll(), replay.warn});
    replay.onError = std::bind_front(&NodePresence::reportFault, &*node);
  }

  /// Calls `work`, which computes the step, on the session's tiles if it has any.
  template <typename Work>
  void onTiles(const StepOptions &step, const Work &work) {
    requireWholeState();
    const auto checked = [&] { pef ? pef->file()->whileUnchanged(work) : work(); };
    node ? node->run(program.graphs[graphIndex(step.graph)], step, std::cref(checked)) : checked();
  }

  void requireWholeState() const {
    if (isHalfLoaded)
      fail("a state was loaded only in part; load it again");
  }

  /// Of a tensor that is about to be read.
  TensorView viewOf(const DeviceTensor &tensor, Bytes bytes) const {
    if (pef)
      pef->file()->requireUnchanged();
    requireWholeState();
    return {tensor.type, tensor.shape, bytes};
  }

  /// Keeps the weights mapped.
  std::optional<Pef> pef;
  Program program;
  LoadedProgram loaded;
  StepOrder order;
  StepProgress progress;
  std::map<std::string, size_t, std::less<>> residentIndex;
  std::optional<ValueEngine> engine;
  ErrorReplay replay;
  std::optional<NodePresence> node;
  bool isHalfLoaded = false;
  /// The residents that have been read since the last step, if the host sees them in another type.
  std::map<size_t, Tensor> converted;
};

Session::Session(const std::filesystem::path &pef, SessionOptions options) {
  Pef file = Pef::open(pef);
  try {
    state = std::make_unique<State>(file.program(), valuesOf(file), std::move(options));
    if (state->engine) {
      state->engine->packWeightsOf(file.file());
      state->joinNode();
    }
  } catch (const Error &error) {
    fail("{}: {}", pef.string(), error.what());
  }
  state->pef = std::move(file);
}

Session::Session(Program program, const std::vector<Bytes> &weights, SessionOptions options) {
  if (const std::optional<std::string> defect = findDefect(program))
    fail("the program is ill-formed: {}", *defect);
  state = std::make_unique<State>(std::move(program), weights, std::move(options));
}

Session::Session(Session &&) noexcept = default;
Session &Session::operator=(Session &&) noexcept = default;
Session::~Session() = default;

const Program &Session::program() const { return state->program; }

const Graph &Session::graph(std::string_view name) const {
  return state->program.graphs[state->graphIndex(name)];
}

void Session::setExtent(std::string_view name, int64_t value) { setExtent(name, {&value, 1}); }

void Session::setExtent(std::string_view name, std::span<const int64_t> lengths) {
  state->loaded.setExtent(name, lengths);
  if (state->engine)
    state->engine->forgetExecutors();
}

const std::map<std::string, int64_t> &Session::extents() const { return state->loaded.extents(); }

void Session::setExpertLoad(const std::string &load) { state->loaded.setLoad(GroupLoad(load)); }

std::string Session::expertLoad(std::string_view graph) {
  std::vector<GroupSizes> step;
  for (size_t number = 0; number < state->loaded.routings().size(); ++number)
    if (state->loaded.routings()[number].graph == state->graphIndex(graph))
      step.push_back(state->loaded.sizesOf(number));
  if (step.empty())
    fail("graph {} groups no rows by expert, so it has no load to save; a step does that only if "
         "its rows often share an expert",
         quote(this->graph(graph).name));
  return GroupLoad::format(step);
}

bool Session::isRagged(std::string_view graph) const {
  return !state->loaded.lengths().empty() ||
         std::ranges::count(state->loaded.routings(), state->graphIndex(graph), &Routing::graph) >
             0;
}

void Session::setInput(std::string_view name, const TensorView &tensor, std::string_view graph) {
  const std::vector<DeviceTensor> &inputs = this->graph(graph).inputs;
  const size_t index = indexOf("input", name, inputs);
  requireMatch("input", inputs[index], tensor);
  if (state->engine)
    state->engine->borrowInput(state->graphIndex(graph), index, tensor.bytes);
}

void Session::setInputs(const std::map<std::string, TensorView> &tensors, std::string_view graph) {
  const std::vector<DeviceTensor> &inputs = this->graph(graph).inputs;
  std::vector<std::string> problems;
  for (const DeviceTensor &input : inputs) {
    const auto given = tensors.find(input.name);
    if (given == tensors.end())
      problems.push_back(fmt::format("input {} is missing; expected {}", quote(input.name),
                                     formatTensorType(input.type, input.shape)));
    else if (std::optional<std::string> mismatch = findMismatch("input", input, given->second))
      problems.push_back(std::move(*mismatch));
  }
  size_t unknown = 0;
  for (const auto &[name, tensor] : tensors)
    if (std::ranges::find(inputs, name, &DeviceTensor::name) == inputs.end() &&
        ++unknown <= maxNamesListed)
      problems.push_back(describeUnknown("input", name, namesOf(inputs)));
  if (unknown > maxNamesListed)
    problems.push_back(fmt::format("{} more tensors are no inputs", unknown - maxNamesListed));
  if (!problems.empty())
    throw Error(join(problems, "\n  "));
  for (const auto &[name, tensor] : tensors)
    setInput(name, tensor, graph);
}

void Session::setRandomInputs(uint64_t seed, std::string_view graph) {
  const std::vector<DeviceTensor> &inputs = this->graph(graph).inputs;
  Random random(seed);
  for (size_t index = 0; index < inputs.size() && state->engine; ++index) {
    const DType type = inputs[index].type;
    std::byte *bytes = state->engine->allocateInput(state->graphIndex(graph), index);
    const int64_t size = hostByteSize(inputs[index]);
    for (int64_t offset = 0; offset < size; offset += byteWidth(type))
      storeScalar(type,
                  isFloat(type) ? Scalar::ofReal(static_cast<float>(2 * random.uniform() - 1))
                                : Scalar::ofInteger(random.below(2)),
                  bytes + offset);
  }
}

void Session::run(const StepOptions &wanted) {
  if (!state->engine) {
    report(wanted);
    return;
  }
  requireIntact();
  state->converted.clear();
  const StepOptions step = state->order.complete(wanted);
  const size_t graph = state->graphIndex(step.graph);
  const auto begin = [&](const StepOptions &part) {
    state->onTiles(part, [&] { state->replay.run(*state->engine, graph, part, state->progress); });
  };
  // Only the first part counts as a step, and may be replayed: the others have gone on since.
  const auto finish = [&](const StepOptions &part) {
    state->onTiles(part, [&] { state->engine->run(graph, part, state->progress); });
  };
  const auto average = [&] { state->engine->average(graph, *step.replication); };
  step.replication ? runReplica(*this, step, begin, average, finish) : begin(step);
  state->order.noteRun(step);
}

void Session::call(std::span<const TensorView> inputs, std::span<const LentTensor> residents,
                   std::span<const LentTensor> outputs) {
  const Graph &first = graph();
  if (inputs.size() != first.inputs.size())
    fail("the program takes {} inputs, but got {}", first.inputs.size(), inputs.size());
  if (outputs.size() != first.outputs.size())
    fail("the program gives {} outputs, not {}", first.outputs.size(), outputs.size());
  ValueEngine &engine = state->values();
  Loans loans(engine);
  for (size_t index = 0; index < inputs.size(); ++index) {
    requireMatch("input", first.inputs[index], inputs[index]);
    engine.borrowInput(0, index, inputs[index].bytes);
  }
  std::vector<std::pair<size_t, std::span<std::byte>>> updated;
  std::vector<const LentTensor *> converted;
  for (const LentTensor &lent : residents) {
    const size_t index = loans.residents.emplace_back(state->findResident(lent.name));
    const Resident &resident = state->program.residents[index];
    const TensorView tensor{lent.type, lent.shape, lent.bytes};
    if (resident.forHost() != resident.tensor) {
      writeResident(lent.name, tensor);
      if (resident.updated)
        converted.push_back(&lent);
      continue;
    }
    requireMatch("tensor", resident.tensor, tensor);
    if (resident.hasValues)
      engine.writeResident(index, tensor.bytes);
    else
      engine.lendResident(index, tensor.bytes);
    writeRoundedCopy(index, tensor);
    if (resident.updated)
      updated.emplace_back(index, lent.bytes);
  }
  for (size_t index = 0; const LentTensor &output : outputs) {
    requireMatch("output", first.outputs[index], {output.type, output.shape, output.bytes});
    engine.lendOutput(0, index++, output.bytes.data());
  }
  run();
  bool hasCopied = false;
  const auto fill = [&](std::span<std::byte> bytes, Bytes now) {
    if (now.data() == bytes.data())
      return;
    std::copy_n(now.data(), now.size(), bytes.data());
    hasCopied = true;
  };
  for (size_t index = 0; index < outputs.size(); ++index)
    fill(outputs[index].bytes, engine.output(0, index));
  for (const auto &[index, bytes] : updated)
    fill(bytes, engine.resident(index));
  for (const LentTensor *lent : converted) {
    const TensorView now = resident(lent->name);
    fill(lent->bytes,
         Tensor::borrow(now.type, now.shape, now.bytes).convertedTo(lent->type).bytes());
  }
  // An output that is a weight comes straight from the PEF.
  if (hasCopied && state->pef)
    state->pef->file()->requireUnchanged();
}

void Session::injectError(ErrorSite site, int64_t step) {
  state->values(); // Refuses a timing-only run.
  state->replay.inject(site, step);
}

void Session::enableReplay(ErrorSite site) { state->replay.enable(site); }
void Session::requireIntact() const { state->replay.requireIntact(); }
void Session::setHalfLoaded(bool isHalfLoaded) { state->isHalfLoaded = isHalfLoaded; }

Report Session::report(const StepOptions &step, int64_t maxFirings) {
  return reportStep(state->loaded, graph(step.graph), step, maxFirings, state->progress);
}

Report Session::explain(const StepOptions &step, int64_t maxFirings, bool whatIf) {
  Report explained = report(step, maxFirings);
  addGap(explained, state->loaded, graph(step.graph), step, state->progress);
  if (whatIf)
    addWhatIf(explained, state->loaded, graph(step.graph), step, state->progress);
  return explained;
}

TensorView Session::output(std::string_view name, std::string_view graph) const {
  const Graph &its = this->graph(graph);
  const bool isSide = std::ranges::count(its.sideOutputs, name, &DeviceTensor::name) > 0;
  const std::vector<DeviceTensor> &outputs = isSide ? its.sideOutputs : its.outputs;
  const size_t index = indexOf("output", name, outputs);
  return state->viewOf(
      outputs[index],
      state->values().output(state->graphIndex(graph), (isSide ? its.outputs.size() : 0) + index));
}

TensorView Session::resident(std::string_view name) const {
  const size_t index = state->findResident(name);
  state->order.noteRead(state->program.residents[index]);
  const Resident &resident = state->program.residents[index];
  TensorView held = state->viewOf(resident.tensor, state->values().resident(index));
  const DeviceTensor seen = resident.forHost();
  if (seen == resident.tensor)
    return held;
  Tensor &converted = state->converted[index];
  if (!resident.quantization) {
    converted = Tensor::zeros(seen.type, seen.shape);
    packElements(held.type, held.bytes, converted.mutableBytes().data());
    return {seen.type, seen.shape, converted.bytes()};
  }
  QuantizedTensor parts{Tensor::borrow(held.type, held.shape, held.bytes)};
  if (resident.quantization.hasScales()) {
    const TensorView scales = this->resident(resident.tensor.name + std::string(scalesSuffix));
    parts.scales = Tensor::borrow(scales.type, scales.shape, scales.bytes);
  }
  converted = dequantize(parts, resident.quantization);
  return {seen.type, seen.shape, converted.bytes()};
}

std::vector<std::shared_ptr<const MappedFile>> Session::sources() const {
  if (!state->pef)
    return {};
  return {state->pef->file()};
}

void Session::writeResident(std::string_view name, const TensorView &tensor) {
  const size_t index = state->findResident(name);
  const Resident &resident = state->program.residents[index];
  if (resident.quantization) {
    writeQuantized(index, tensor);
  } else if (resident.forHost() != resident.tensor) {
    requireMatch("tensor", resident.forHost(), tensor);
    std::vector<std::byte> elements(static_cast<size_t>(hostByteSize(resident.tensor)));
    unpackElements(resident.tensor.type, tensor.bytes.data(), elements);
    state->values().writeResident(index, elements);
  } else {
    requireMatch("tensor", resident.tensor, tensor);
    state->values().writeResident(index, tensor.bytes);
    writeRoundedCopy(index, tensor);
  }
  state->order.noteWrite(resident);
}

void Session::writeQuantized(size_t index, const TensorView &tensor) {
  const Resident &resident = state->program.residents[index];
  const DeviceTensor &codes = resident.tensor;
  requireMatch("tensor", {codes.name, isFloat(tensor.type) ? tensor.type : DType::F32, codes.shape},
               tensor);
  const QuantizedTensor parts = quantize(Tensor::borrow(tensor.type, tensor.shape, tensor.bytes),
                                         codes.type, resident.quantization);
  state->values().writeResident(index, parts.codes.bytes());
  if (resident.quantization.hasScales())
    state->values().writeResident(state->findResident(codes.name + std::string(scalesSuffix)),
                                  parts.scales.bytes());
}

void Session::writeRoundedCopy(size_t index, const TensorView &tensor) {
  const auto copy = state->residentIndex.find(std::string(roundedCopyFolder) +
                                              state->program.residents[index].tensor.name);
  if (copy == state->residentIndex.end())
    return;
  const Tensor rounded =
      Tensor::borrow(tensor.type, tensor.shape, tensor.bytes).convertedTo(DType::BF16);
  writeResident(copy->first, {DType::BF16, tensor.shape, rounded.bytes()});
}

} // namespace sn
