// A program loaded on simulated chips: the runtime's public interface.

#pragma once

#include "runtime/Profile/Report.h"
#include "runtime/Sim/Errors.h"

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>

namespace sn {

class MappedFile;

struct SessionOptions {
  /// Host threads, or 0 for one per core. Their number never changes a bit of a result.
  int threads = 0;
  /// Predicts time, and neither computes nor stores values.
  bool timingOnly = false;
  /// The residents that have no values in the PEF get them from `writeResident` or each `call`.
  bool borrowsResidents = false;
  /// Without the check, an illegal program shows by its effects where it safely can.
  bool checkLegality = true;
  /// Goes on past the model's checks that fail, as for inputs that are made up.
  bool skipsChecks = false;
  /// `KEY=VALUE` changes to the chip's rates and latencies.
  std::vector<std::string> archOverrides;
  /// An extent that is not named has its full size.
  std::map<std::string, int64_t> extents;
  /// Called now and then during long work, on the caller's thread, with the part that is done.
  /// To stop the work it throws, or returns false, which throws `Cancelled`.
  std::function<bool(double done)> progress;
  /// Is told of each replay.
  std::function<void(const std::string &message)> warn;
};

/// Where an uncorrectable error strikes.
enum class ErrorSite : uint8_t { Dram, Scratchpad };

inline std::string_view nameOf(ErrorSite site) {
  return site == ErrorSite::Dram ? "dram" : "scratchpad";
}

/// A memory error that was not recovered from. The session then neither runs nor saves.
class UncorrectableError : public Error {
public:
  using Error::Error;
};

/// One of the model's own checks stopped a step. Later steps may run, from the state that the
/// launches up to the check left.
class FailedCheck : public Error {
public:
  using Error::Error;
};

/// A row-major tensor in memory that someone else owns.
struct TensorView {
  DType type = DType::F32;
  Shape shape;
  std::span<const std::byte> bytes;
};

/// The memory of a resident for one step, which may write to it.
struct LentTensor {
  std::string name;
  DType type = DType::F32;
  Shape shape;
  std::span<std::byte> bytes;
};

/// Copies of the program that average their weight gradients after the backward pass.
struct Replication {
  int64_t replicas = 1;
  /// Rather than on the host. It changes the time, and no value.
  bool reduceOnRdu = false;
  /// Which of them this session is.
  int64_t rank = 0;
  /// Replaces each element by its sum over all replicas. Timing does without it.
  std::function<void(std::span<float>)> sum;
};

/// Which launches make a step.
struct StepOptions {
  /// Empty for the program's first graph.
  std::string graph;
  /// Empty for all.
  std::vector<SectionType> sectionTypes;
  /// Nothing for a program on its own.
  std::optional<Replication> replication;
};

/// Bad input throws `Error`, and a program that cannot finish throws `Deadlock`. Wherever a graph
/// is named, an empty name means the first. One thread at a time may use a session.
class Session {
public:
  explicit Session(const std::filesystem::path &pef, SessionOptions options = {});
  /// `weights` has the bytes of each resident, which must outlive the session. It may be empty for
  /// timing only.
  Session(Program program, const std::vector<std::span<const std::byte>> &weights,
          SessionOptions options = {});
  Session(Session &&) noexcept;
  Session &operator=(Session &&) noexcept;
  ~Session();

  /// With the overrides applied to its chip.
  const Program &program() const;
  const Graph &graph(std::string_view name = {}) const;

  void setExtent(std::string_view name, int64_t value);
  /// Makes it ragged, with a length for each sequence.
  void setExtent(std::string_view name, std::span<const int64_t> lengths);
  /// Of a ragged one, the greatest length.
  const std::map<std::string, int64_t> &extents() const;

  /// How rows fall on experts until a step has run with values: `uniform`, as at first, `zipf:S`,
  /// or the path of a file with the text of `expertLoad`.
  void setExpertLoad(const std::string &load);
  /// The rows of each expert in the graph's last step, as JSON. Throws `Error` if it groups none.
  std::string expertLoad(std::string_view graph = {});
  /// Whether the time of the graph's steps depends on more than `extents` shows.
  bool isRagged(std::string_view graph = {}) const;

  /// Borrows the tensor, which must stay valid until the input is set again or the last step has
  /// run. It is never written.
  void setInput(std::string_view name, const TensorView &tensor, std::string_view graph = {});
  /// Borrows all inputs at once. The error lists every wrong, missing and unknown tensor.
  void setInputs(const std::map<std::string, TensorView> &tensors, std::string_view graph = {});
  /// Floats lie between -1 and 1. Integers are 0 or 1, so that they are valid indices.
  void setRandomInputs(uint64_t seed, std::string_view graph = {});

  /// Computes one step's values. With `timingOnly` it simulates the step's time instead.
  void run(const StepOptions &step = {});
  /// Runs the first graph as a function of its caller's memory, and keeps none of that. `inputs`
  /// are in the graph's order, and `residents` has all that lack values and were not written. It
  /// fills `outputs`, which overlap nothing else, and whose names do not matter.
  void call(std::span<const TensorView> inputs, std::span<const LentTensor> residents,
            std::span<const LentTensor> outputs);
  /// The predicted time and figures of one step, which need no inputs and no `run`. It lists at
  /// most `maxFirings` firings.
  Report report(const StepOptions &step = {}, int64_t maxFirings = 0);
  /// The same with the bound and the gap, and on request the what-if. Each simulates the sections
  /// a few times more.
  Report explain(const StepOptions &step = {}, int64_t maxFirings = 0, bool whatIf = false);

  /// An output or a side output. Valid until the next step of any graph.
  TensorView output(std::string_view name, std::string_view graph = {}) const;
  /// By name or alias. Valid until the next step, write or read of it. It has the type and shape of
  /// `Resident::forHost`.
  TensorView resident(std::string_view name) const;
  /// The PEF, if there is one, in which those tensors may lie. Once another process has overwritten
  /// it, steps and reads throw `Error`; whoever copies a tensor checks it again afterwards.
  std::vector<std::shared_ptr<const MappedFile>> sources() const;
  /// Copies the tensor. A quantised resident takes floats of any type.
  void writeResident(std::string_view name, const TensorView &tensor);

  /// The keys that `setHyperparameter` takes, such as `lr`.
  std::vector<std::string> hyperparameters() const;
  /// Sets all of that key, or with a key such as `1/lr` only that of one optimizer.
  void setHyperparameter(std::string_view key, double value);

  /// Weights and buffers under all their names, and the optimizer's and the random state.
  void saveState(const std::filesystem::path &path) const;
  /// Also takes a plain `state_dict`. Changes nothing unless the whole file fits.
  void loadState(const std::filesystem::path &path);

  /// Corrupts memory during that call of `run`, counted from 1 over the session's life.
  void injectError(ErrorSite site, int64_t step);
  /// After such an error, `run` restores the state and starts again, five times at most.
  void enableReplay(ErrorSite site);

private:
  void requireIntact() const;
  /// Renews the BF16 copy of a resident, if it has one.
  void writeRoundedCopy(size_t index, const TensorView &tensor);
  void writeQuantized(size_t index, const TensorView &tensor);
  /// Until a state has been loaded whole, the session neither runs nor saves.
  void setHalfLoaded(bool isHalfLoaded);

  struct State;
  std::unique_ptr<State> state;
};

} // namespace sn
