// The module `openrdu._native`: a `Session` for Python. `_native.pyi` documents it.

#include "python/native/Serving.h"
#include "runtime/Arch/ArchLoader.h"
#include "runtime/Arch/Limits.h"
#include "runtime/Base/Text.h"
#include "runtime/Cost/Prices.h"
#include "runtime/Profile/ReportFile.h"
#include "runtime/Profile/ReportSum.h"
#include "runtime/Profile/Scaling.h"
#include "runtime/Profile/Statistics.h"
#include "runtime/Session/Replicas.h"
#include "runtime/Session/Session.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <atomic>
#include <cstring>

namespace nb = nanobind;
using namespace nb::literals;

namespace sn {
namespace {

using Source = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Destination = nb::ndarray<nb::c_contig, nb::device::cpu>;
using Names = std::vector<std::string>;
using Replicas = std::optional<Replication>;
using Code = nb::dlpack::dtype_code;

// clang-format off
constexpr std::pair<DType, Code> dlpackCodes[] = {
    {DType::F32, Code::Float}, {DType::I64, Code::Int}, {DType::BF16, Code::Bfloat},
    {DType::I32, Code::Int}, {DType::Bool, Code::Bool}, {DType::I16, Code::Int},
    {DType::F16, Code::Float}, {DType::F64, Code::Float}, {DType::I8, Code::Int},
    {DType::U8, Code::UInt}, {DType::U16, Code::UInt}, {DType::U32, Code::UInt},
    {DType::I4, Code::Int}, {DType::U4, Code::UInt}, {DType::I2, Code::Int},
    {DType::U2, Code::UInt}, {DType::F8E4M3FN, Code::Float8_E4M3FN},
    {DType::F8E4M3FNUZ, Code::Float8_E4M3FNUZ}, {DType::F8E5M2, Code::Float8_E5M2},
    {DType::F8E5M2FNUZ, Code::Float8_E5M2FNUZ}, {DType::F8E8M0, Code::Float8_E8M0FNU},
    {DType::F4E2M1, Code::Float4_E2M1FN}};
// clang-format on
static_assert(std::ssize(dlpackCodes) == dtypeCount);

DType typeOf(nb::dlpack::dtype type) {
  for (const auto &[known, code] : dlpackCodes)
    if (type.code == static_cast<uint8_t>(code) && type.bits == bitWidth(known) && type.lanes == 1)
      return known;
  fail("an RDU has no type for this tensor's elements; convert it to float32 or int64");
}

/// Elements of under a byte come only from `withType`, and so have a byte each.
size_t sizeBytesOf(const auto &array) { return array.size() * byteWidth(typeOf(array.dtype())); }

TensorView viewOf(const auto &array) {
  return {typeOf(array.dtype()),
          Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
          {static_cast<const std::byte *>(array.data()), sizeBytesOf(array)}};
}

/// The same memory, which may be a source or a destination.
nb::object withType(nb::handle array, const std::string &name) {
  const auto bits = nb::cast<Source>(array, /*convert=*/false);
  const std::optional<DType> type = parseDType(name);
  if (!type || byteWidth(*type) != static_cast<int64_t>(bits.itemsize()))
    fail("an RDU has no type for {}; convert it to float32 or int64", name);
  const Code code = std::ranges::find(dlpackCodes, *type, &std::pair<DType, Code>::first)->second;
  const std::vector<size_t> shape(bits.shape_ptr(), bits.shape_ptr() + bits.ndim());
  return nb::cast(
      nb::ndarray<>(const_cast<void *>(bits.data()), shape.size(), shape.data(), array, nullptr,
                    {static_cast<uint8_t>(code), static_cast<uint8_t>(bitWidth(*type)), 1}));
}

void copyOut(const Session &session, const TensorView &tensor, const Destination &array) {
  if (sizeBytesOf(array) != tensor.bytes.size() || typeOf(array.dtype()) != tensor.type)
    fail("the destination's type or size is not the tensor's");
  // `std::ranges::copy` would go byte by byte, as this module is optimised for size.
  std::copy_n(tensor.bytes.data(), tensor.bytes.size(), static_cast<std::byte *>(array.data()));
  // A weight, and an output that is one, may have been copied straight from the PEF.
  for (const auto &source : session.sources())
    if (const Bytes file = source->bytes();
        file.data() <= tensor.bytes.data() && tensor.bytes.data() < file.data() + file.size())
      source->requireUnchanged();
}

StepOptions stepOf(const std::string &graph, const Names &sectionTypes, const Replicas &replicas) {
  StepOptions step{.graph = graph, .replication = replicas};
  for (const std::string &name : sectionTypes) {
    const std::optional<SectionType> type = parseSectionType(name);
    if (!type)
      fail("{} is no section type; choose among fwd, bckwd, gradnorm and opt", quote(name));
    step.sectionTypes.push_back(*type);
  }
  return step;
}

ErrorSite siteOf(std::string_view memory) {
  for (const ErrorSite site : {ErrorSite::Dram, ErrorSite::Scratchpad})
    if (nameOf(site) == memory)
      return site;
  fail("the memory is dram or scratchpad, not {}", quote(memory));
}

/// Lets Python's signal handlers run, so that Ctrl-C ends a step with `KeyboardInterrupt`.
bool checkSignals(double /*done*/) {
  const nb::gil_scoped_acquire interpreter;
  if (PyErr_CheckSignals() != 0)
    throw nb::python_error();
  return true;
}

void logWarning(const std::string &message) {
  const nb::gil_scoped_acquire interpreter;
  nb::module_::import_("logging").attr("getLogger")("openrdu").attr("warning")(message);
}

/// A sum for each kind of chip, and each number of chips and tiles. The GIL guards it.
struct Profile {
  std::vector<ReportSum> sums;
};

/// Without the GIL, a second thread or a signal handler could enter a session that is at work.
class SharedSession {
public:
  SharedSession(const Path &pef, int threads, bool timingOnly, Names archOverrides,
                bool borrowsResidents)
      : session(pef, {.threads = threads,
                      .timingOnly = timingOnly,
                      .borrowsResidents = borrowsResidents,
                      .archOverrides = std::move(archOverrides),
                      .progress = checkSignals,
                      .warn = logWarning}) {}

  /// Exclusive use, for as long as it lives.
  class Turn {
  public:
    explicit Turn(SharedSession &owner) : owner(owner) {
      if (owner.busy.exchange(true))
        fail("the program is in the middle of a step; use it from one thread at a time");
    }
    Turn(const Turn &) = delete;
    Turn &operator=(const Turn &) = delete;
    ~Turn() { owner.busy = false; }
    Session *operator->() const { return &owner.session; }
    Session &operator*() const { return owner.session; }

  private:
    SharedSession &owner;
  };

  Turn use() { return Turn(*this); }
  const Program &program() const { return session.program(); }

  void run(const std::vector<Source> &inputs, const Names &sectionTypes, const std::string &graph,
           const Replicas &replicas) {
    const Turn turn = use();
    const StepOptions step = stepOf(graph, sectionTypes, replicas);
    const std::vector<DeviceTensor> &declared = turn->graph(graph).inputs;
    if (inputs.size() != declared.size())
      fail("the program takes {} inputs, but got {}", declared.size(), inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index) {
      turn->setInput(declared[index].name, viewOf(inputs[index]), graph);
      borrowed[&declared[index]] = inputs[index];
    }
    const nb::gil_scoped_release unlocked;
    turn->run(step);
  }

  void call(const std::vector<Source> &inputs, const Names &names,
            const std::vector<Destination> &residents, const std::vector<Destination> &outputs) {
    const Turn turn = use();
    if (names.size() != residents.size())
      fail("a call needs a tensor for each name");
    std::vector<TensorView> views;
    views.reserve(inputs.size());
    for (const Source &input : inputs)
      views.push_back(viewOf(input));
    const auto lend = [](const std::vector<Destination> &arrays, const Names &names) {
      std::vector<LentTensor> lent;
      lent.reserve(arrays.size());
      for (const Destination &array : arrays) {
        TensorView view = viewOf(array);
        lent.push_back({names.empty() ? std::string() : names[lent.size()],
                        view.type,
                        std::move(view.shape),
                        {static_cast<std::byte *>(array.data()), sizeBytesOf(array)}});
      }
      return lent;
    };
    const std::vector<LentTensor> lentResidents = lend(residents, names);
    const std::vector<LentTensor> lentOutputs = lend(outputs, {});
    const nb::gil_scoped_release unlocked;
    turn->call(views, lentResidents, lentOutputs);
  }

  /// Adds such a step to the sum for its chips. With `isBackward`, all its sections count as that.
  void addStep(Profile &profile, const Names &sectionTypes, const std::string &graph,
               const Replicas &replicas, double hostSeconds, bool isBackward) {
    const Turn turn = use();
    const StepOptions step = stepOf(graph, sectionTypes, replicas);
    std::optional<Report> &report = lastReports[{
        graph, sectionTypes, replicas ? replicas->replicas : 0, replicas && replicas->reduceOnRdu}];
    const bool isRagged = turn->isRagged(graph);
    if (!report || report->extents != turn->extents() || isRagged) {
      report = turn->explain(step);
      for (SectionReport &section : report->sections)
        section.type = isBackward ? SectionType::Backward : section.type;
    }
    auto sum =
        std::ranges::find_if(profile.sums, [&](auto &each) { return each.accepts(*report); });
    if (sum == profile.sums.end())
      sum = profile.sums.emplace(sum);
    sum->add(*report, number, hostSeconds);
    // A later step may have the same extents, and yet not these lengths.
    if (isRagged)
      report.reset();
  }

private:
  static inline std::atomic<int64_t> sessionCount = 0;

  Session session;
  int64_t number = sessionCount++;
  /// By graph, section types, replicas and where they reduce.
  std::map<std::tuple<std::string, Names, int64_t, bool>, std::optional<Report>> lastReports;
  /// An output may be an input's own memory, so each input lives until it is set again.
  std::map<const DeviceTensor *, Source> borrowed;
  std::atomic<bool> busy = false;
};

void translateError(const std::exception_ptr &thrown, void * /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error &error) {
    const std::string message = error.what();
    const nb::object text =
        nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace"));
    PyErr_SetObject(nb::module_::import_("openrdu.errors").attr("Error").ptr(), text.ptr());
  }
}

void bindProgram(nb::module_ &module) {
  nb::class_<DeviceTensor>(module, "DeviceTensor")
      .def_ro("name", &DeviceTensor::name)
      .def_ro("shape", &DeviceTensor::shape)
      .def_prop_ro("dtype", [](const DeviceTensor &tensor) { return nameOf(tensor.type); });
  nb::class_<Resident>(module, "Resident")
      .def_prop_ro("tensor", &Resident::forHost)
      .def_ro("aliases", &Resident::aliases)
      .def_ro("updated", &Resident::updated);
  nb::class_<Graph>(module, "Graph")
      .def_ro("name", &Graph::name)
      .def_ro("inputs", &Graph::inputs)
      .def_ro("outputs", &Graph::outputs)
      .def_ro("side_outputs", &Graph::sideOutputs);
  nb::class_<Program>(module, "Program")
      .def_prop_ro("arch", [](const Program &program) { return program.arch.name; })
      .def_ro("tiles", &Program::tiles)
      .def_prop_ro("chips", &Program::allChips)
      .def_ro("min_replicas", &Program::minReplicas)
      .def("check_replication", checkReplication)
      .def_ro("residents", &Program::residents)
      .def_ro("graphs", &Program::graphs);
}

void bindChips(nb::module_ &module) {
  module.def("arch_name", [](const std::string &nameOrFile) { return loadArch(nameOrFile).name; });
  module.def("inference_error_json", [](const std::string &nameOrFile, const Names &overrides) {
    return dumpJson(
        toJson(expectedErrorOf(loadArch(nameOrFile, overrides), WorkloadKind::Inference)));
  });
  module.def("describe_chip", [](const std::string &nameOrFile, const Names &overrides) {
    const Arch arch = loadArch(nameOrFile, overrides);
    return nb::make_tuple(printArch(arch), formatCost(arch));
  });
}

/// `sum` works on a copy, since Python may hold on to it.
Replication replicationOf(int64_t replicas, bool reduceOnRdu, int64_t rank,
                          const std::function<void(nb::bytearray)> &sum) {
  Replication replication{.replicas = replicas, .reduceOnRdu = reduceOnRdu, .rank = rank};
  if (sum)
    replication.sum = [sum](std::span<float> values) {
      const nb::gil_scoped_acquire interpreter;
      const nb::bytearray copy(values.data(), values.size_bytes());
      sum(copy);
      std::memcpy(values.data(), copy.data(), std::min(copy.size(), values.size_bytes()));
    };
  return replication;
}

void bindReplication(nb::module_ &module) {
  nb::class_<Replication>(module, "Replication")
      .def(nb::new_(&replicationOf), "replicas"_a, "reduce_on_rdu"_a = false, "rank"_a = 0,
           "sum"_a = nb::none())
      .def_ro("replicas", &Replication::replicas);
}

void bindProfile(nb::module_ &module) {
  nb::class_<Profile>(module, "Profile").def(nb::init()).def("reports_json", [](Profile &self) {
    Names reports;
    for (const ReportSum &sum : self.sums)
      reports.push_back(formatReportJson(sum.total()));
    return reports;
  });
  module.def("main_bound", [](const std::string &report) {
    return nameOf(mainBoundOf(parseReport(JsonDocument(report, "the report").root())));
  });
}

void bindValues(nb::class_<SharedSession> &session) {
  session
      .def("run", &SharedSession::run, "inputs"_a, "types"_a, "graph"_a,
           "replication"_a = nb::none())
      .def("call", &SharedSession::call)
      .def("read_output",
           [](SharedSession &self, std::string_view name, const Destination &into,
              std::string_view graph) {
             const auto turn = self.use();
             copyOut(*turn, turn->output(name, graph), into);
           })
      .def("read_resident",
           [](SharedSession &self, std::string_view name, const Destination &into) {
             const auto turn = self.use();
             copyOut(*turn, turn->resident(name), into);
           })
      .def("write_resident",
           [](SharedSession &self, std::string_view name, const Source &tensor) {
             self.use()->writeResident(name, viewOf(tensor));
           })
      .def("set_extent", [](SharedSession &self, std::string_view name,
                            int64_t value) { self.use()->setExtent(name, value); })
      .def("set_extent",
           [](SharedSession &self, std::string_view name, const std::vector<int64_t> &lengths) {
             self.use()->setExtent(name, lengths);
           })
      .def("set_expert_load",
           [](SharedSession &self, const std::string &load) { self.use()->setExpertLoad(load); })
      .def("expert_load", [](SharedSession &self, std::string_view graph) {
        return self.use()->expertLoad(graph);
      });
}

void bindTraining(nb::class_<SharedSession> &session) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  session
      .def("set_hyperparameter", [](SharedSession &self, std::string_view key,
                                    double value) { self.use()->setHyperparameter(key, value); })
      .def(
          "save_state", [](SharedSession &self, const Path &path) { self.use()->saveState(path); },
          unlocked)
      .def(
          "load_state", [](SharedSession &self, const Path &path) { self.use()->loadState(path); },
          unlocked)
      .def("enable_replay",
           [](SharedSession &self, std::string_view memory) {
             self.use()->enableReplay(siteOf(memory));
           })
      .def("inject_error", [](SharedSession &self, std::string_view memory, int64_t step) {
        self.use()->injectError(siteOf(memory), step);
      });
}

void bindReports(nb::class_<SharedSession> &session) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  session
      .def("add_step", &SharedSession::addStep, "profile"_a, "types"_a, "graph"_a,
           "replication"_a.none(), "host_seconds"_a, "is_backward"_a)
      .def(
          "report_json",
          [](SharedSession &self, const Names &sectionTypes, const std::string &graph,
             const Replicas &replicas) {
            return formatReportJson(self.use()->explain(stepOf(graph, sectionTypes, replicas)));
          },
          "types"_a, "graph"_a, "replication"_a = nb::none(), unlocked)
      .def(
          "section_table",
          [](SharedSession &self, const Names &sectionTypes, const std::string &graph) {
            return formatSectionTable(self.use()->explain(stepOf(graph, sectionTypes, {})));
          },
          unlocked)
      .def(
          "scaling_table",
          [](SharedSession &self, const Names &sectionTypes, const Replication &replication) {
            return formatScaling(
                predictScaling(*self.use(), stepOf("", sectionTypes, replication)));
          },
          unlocked);
}

} // namespace
} // namespace sn

NB_MODULE(_native, module) {
  // A script's globals may hold a session until the process ends, which is no leak to warn of.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(sn::translateError);
  module.attr("DEFAULT_ARCH") = sn::defaultArch;
  module.attr("MOST_CHIPS") = sn::mostChipsPerProgram;
  module.def("format_seconds", sn::formatSeconds);
  module.def("format_joules", sn::formatJoules);
  module.def("format_bytes", [](double bytes) { return sn::formatBytes(bytes); });
  module.def("with_type", sn::withType);
  sn::bindReplication(module);
  sn::bindProgram(module);
  sn::bindChips(module);
  sn::bindProfile(module);
  sn::bindServing(module);
  nb::class_<sn::SharedSession> session(module, "Session");
  session
      .def(nb::init<const sn::Path &, int, bool, sn::Names, bool>(), "pef"_a, "threads"_a,
           "timing_only"_a, "arch_overrides"_a, "borrows_residents"_a = false,
           nb::call_guard<nb::gil_scoped_release>())
      .def_prop_ro("program", &sn::SharedSession::program);
  sn::bindValues(session);
  sn::bindTraining(session);
  sn::bindReports(session);
}
