#include "dialects/Tile/TileOps.h"

#include "dialects/Flow/KernelAttrs.h"
#include "dialects/Graph/RepeatOp.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace sn::tile {
namespace {

LogicalResult verifySeats(Operation *op, SeatsAttr seats, int64_t units) {
  if (seats && std::ssize(seats.getValue()) != units)
    return op->emitOpError() << "has " << seats.getValue().size() << " seats for " << units
                             << " units";
  return success();
}

LogicalResult verifyStage(Stage stage) {
  if (failed(flow::verifyKernel(stage, stage.getKernel(), stage.getBody(), stage.getCombiner())))
    return failure();
  const Kernel &kernel = stage.getKernel().getValue();
  if (runsOnPcu(kernel.kind) != isa<PcusOp>(*stage))
    return stage.emitOpError() << "cannot run a " << nameOf(kernel.kind);
  if (failed(flow::verifySplit(stage, kernel, stage.getSplit())))
    return failure();
  return verifySeats(stage, stage.getSeatsAttr(), elementCount(stage.getSplit()));
}

size_t onChipPorts(const Kernel &kernel) {
  return kernel.inputs.size() + kernel.outputs.size() - (usesMemory(kernel.kind) ? 1 : 0);
}

/// Checks that streams join each on-chip port to one buffer, and each buffer to one writer.
class StreamVerifier {
public:
  explicit StreamVerifier(SectionOp section) : section(section) {
    for (Operation &op : section.getOps())
      if (isa<Stage, PmusOp>(op))
        groups[SymbolTable::getSymbolName(&op)] = &op;
  }

  LogicalResult verify() {
    for (StreamOp stream : section.getOps<StreamOp>())
      if (failed(verifyStream(stream)))
        return failure();
    for (Stage stage : section.getOps<Stage>())
      if (ports[stage].size() != onChipPorts(stage.getKernel().getValue()))
        return stage.emitOpError() << "has a port without a stream";
    for (PmusOp buffer : section.getOps<PmusOp>())
      if (!written.contains(buffer))
        return buffer.emitOpError() << "has no writer";
    return success();
  }

private:
  LogicalResult verifyStream(StreamOp stream) {
    Operation *source = groups.lookup(stream.getSourceAttr().getAttr());
    Operation *sink = groups.lookup(stream.getSinkAttr().getAttr());
    const bool writes = isa_and_present<Stage>(source);
    auto stage = dyn_cast_if_present<Stage>(writes ? source : sink);
    auto pmus = dyn_cast_if_present<PmusOp>(writes ? sink : source);
    if (!stage || !pmus)
      return stream.emitOpError() << "must join a stage and a buffer of its section";
    const Kernel &kernel = stage.getKernel().getValue();
    const std::vector<Access> &accesses = writes ? kernel.outputs : kernel.inputs;
    const auto port = static_cast<size_t>(stream.getPort());
    if (port >= accesses.size() || (writes ? kernel.writesOffChip() : kernel.readsOffChip(port)))
      return stream.emitOpError() << "uses port " << port << ", which is not on the chip";
    if (!ports[stage].insert(2 * port + (writes ? 1 : 0)).second)
      return stream.emitOpError() << "uses a port that already has a stream";
    if (writes && !written.insert(pmus).second)
      return stream.emitOpError() << "writes a buffer that already has a writer";
    const flow::BufferType buffer = pmus.getBuffer();
    if (accesses[port].type != graph::dtypeOf(buffer.getElementType()) ||
        elementCount(accesses[port].shape) != buffer.getSlotElements())
      return stream.emitOpError() << "joins " << buffer << " to an access of another type or size";
    return success();
  }

  SectionOp section;
  DenseMap<StringAttr, Operation *> groups;
  DenseMap<Operation *, llvm::SmallDenseSet<size_t, 8>> ports;
  DenseSet<Operation *> written;
};

/// Null if `storage` is not of this dialect's making.
RankedTensorType tensorTypeOf(Value storage) {
  while (isa_and_present<AlternateOp, PreviousOp>(storage.getDefiningOp()))
    storage = storage.getDefiningOp()->getOperand(0);
  if (auto part = storage.getDefiningOp<PartOp>())
    return part.getTensorType();
  if (auto share = storage.getDefiningOp<ShareOp>())
    return share.getTensorType();
  auto tensor = storage.getDefiningOp<Tensor>();
  return tensor ? tensor.getTensorType() : nullptr;
}

bool holdsSameElements(Value storage, DType type, int64_t count) {
  const RankedTensorType tensor = tensorTypeOf(storage);
  return tensor && graph::dtypeOf(tensor) == type && tensor.getNumElements() == count;
}

/// In every round.
bool isWritable(Value storage) {
  Operation *source = storage.getDefiningOp();
  if (auto resident = dyn_cast<ResidentOp>(source))
    return resident.getUpdated();
  return !isa<InputOp, MirrorOp>(source) && llvm::all_of(source->getOperands(), isWritable);
}

LogicalResult verifyArgument(LaunchOp launch, AddressGeneratorsOp transfer, Value argument) {
  const Kernel &kernel = transfer.getKernel().getValue();
  const Access &access = kernel.offChipAccess();
  if (!holdsSameElements(argument, access.type, elementCount(access.shape)))
    return launch.emitOpError() << "passes a tensor of another type or size than argument "
                                << transfer.getArgument() << " is accessed with";
  if (kernel.writesOffChip() && !isWritable(argument))
    return launch.emitOpError() << "writes argument " << transfer.getArgument()
                                << ", which the next step needs unchanged";
  return success();
}

/// For an operation that names one of its operands. The `outer` ones are the same in all rounds.
LogicalResult verifyChoice(Operation *op, ValueRange outer) {
  const RankedTensorType type = outer.empty() ? nullptr : tensorTypeOf(outer.front());
  if (!type || !llvm::all_of(op->getOperands(), [&](Value each) {
        return holdsSameElements(each, graph::dtypeOf(type), type.getNumElements());
      }))
    return op->emitOpError() << "needs tensors of one type and size";
  if (llvm::any_of(outer, [&](Value each) { return each.getParentBlock() == op->getBlock(); }))
    return op->emitOpError() << "needs a tensor that is declared before its repeat";
  return success();
}

template <typename... Allowed>
LogicalResult verifyContents(Operation *parent) {
  for (Operation &op : parent->getRegion(0).front())
    if (!isa<Allowed...>(op))
      return op.emitOpError() << "cannot be in a '" << parent->getName() << "'";
  return success();
}

} // namespace

int64_t heldBytesOf(Tensor tensor) {
  auto resident = dyn_cast<ResidentOp>(*tensor);
  return graph::sizeInBytes(tensor.getTensorType()) / (resident ? resident.getReplicaShares() : 1);
}

Region regionOf(Tensor tensor) {
  const AddressAttr address = tensor.getAddressAttr();
  return {address.getMemory(), address.getOffsetBytes(), heldBytesOf(tensor),
          tensor.getPipelineStage()};
}

Place placeOf(Value storage, int64_t round) {
  Operation *source = storage.getDefiningOp();
  if (auto alternate = dyn_cast<AlternateOp>(source))
    return placeOf(alternate.getTensors()[round % alternate.getNumOperands()]);
  if (auto previous = dyn_cast<PreviousOp>(source))
    return round == 0 ? placeOf(previous.getInitial()) : placeOf(previous.getNext(), round - 1);
  const int64_t bytes = graph::sizeInBytes(tensorTypeOf(storage));
  if (auto share = dyn_cast<ShareOp>(source))
    return {placeOf(share.getWhole()).tensor, 0, bytes};
  auto part = dyn_cast<PartOp>(source);
  if (!part)
    return {cast<Tensor>(source), 0, bytes};
  const Place whole = placeOf(part.getWhole());
  return {whole.tensor, whole.offsetBytes + (part.getStart() + round * part.getStep()) * bytes,
          bytes};
}

Region regionOf(const Place &place) {
  const Region whole = regionOf(place.tensor);
  return {whole.memory, whole.address + place.offsetBytes, place.bytes, whole.pipelineStage};
}

int64_t roundsOf(Operation *op) {
  auto repeat = dyn_cast<RepeatOp>(op->getParentOp());
  return repeat ? repeat.getRounds() : 1;
}

bool SectionOp::isRouted() { return !getOps<RouteOp>().empty(); }

LogicalResult SectionOp::verifyRegions() {
  if (!parseSectionType(getType()))
    return emitOpError() << "has type '" << getType()
                         << "', not 'fwd', 'bckwd', 'gradnorm' or 'opt'";
  if (failed(verifyContents<Stage, PmusOp, StreamOp, RouteOp>(*this)))
    return failure();
  if (!isRouted())
    return StreamVerifier(*this).verify();
  DenseSet<int64_t> flows;
  for (Operation &op : getOps()) {
    auto route = dyn_cast<RouteOp>(op);
    if (!route && (isa<StreamOp>(op) || !op.hasAttr("seats")))
      return op.emitOpError() << "is not placed or not routed, but its section has routes";
    const int64_t flow = route ? route.getSettings().getValue().front().flow : 0;
    if (route && (flow < 0 || flow > INT32_MAX || !flows.insert(flow).second))
      return op.emitOpError() << "needs a flow id of its own, from 0 to " << INT32_MAX;
  }
  return success();
}

LogicalResult PcusOp::verifyRegions() { return verifyStage(*this); }

LogicalResult AddressGeneratorsOp::verifyRegions() {
  if (const int64_t count = getParentOp().getArgumentCount(); getArgument() >= count)
    return emitOpError() << "uses argument " << getArgument() << ", but its section has " << count;
  return verifyStage(*this);
}

LogicalResult PmusOp::verify() {
  if (getSeats() && llvm::any_of(getSeats()->getValue(), [](Seat seat) { return seat.index != 0; }))
    return emitOpError() << "cannot take the seat of an address generator";
  return verifySeats(*this, getSeatsAttr(), getBuffer().getPmus());
}

LogicalResult ProgramOp::verifyRegions() {
  if (*getParentOp().getOps<ProgramOp>().begin() != *this)
    return emitOpError() << "is not the module's only program";
  llvm::StringSet<> names;
  for (ResidentOp resident : getOps<ResidentOp>())
    for (StringRef name : resident.getNames().getAsValueRange<StringAttr>())
      if (!names.insert(name).second)
        return resident.emitOpError() << "repeats the name '" << name << "'";
  return verifyContents<ResidentOp, MirrorOp, GraphOp>(*this);
}

LogicalResult GraphOp::verifyRegions() {
  return verifyContents<InputOp, TemporaryOp, PartOp, ShareOp, LaunchOp, CopyOp, RepeatOp,
                        OutputOp>(*this);
}

LogicalResult RepeatOp::verifyRegions() {
  if (getRounds() > graph::maxTrips)
    return emitOpError() << "has more than " << graph::maxTrips << " rounds";
  return verifyContents<TemporaryOp, PartOp, AlternateOp, PreviousOp, LaunchOp>(*this);
}

LogicalResult PartOp::verify() {
  const RankedTensorType whole = tensorTypeOf(getWhole());
  const int64_t size = getTensorType().getNumElements();
  if (!whole || whole.getElementType() != getTensorType().getElementType() || size == 0)
    return emitOpError() << "needs some elements of its tensor's type";
  if (isa<RepeatOp>(getWhole().getParentRegion()->getParentOp()))
    return emitOpError() << "needs a tensor that is declared before its repeat";
  if (size % spreadOf(graph::dtypeOf(whole)) != 0)
    return emitOpError() << "needs whole bytes; pad the steps of a " << whole.getElementType()
                         << " tensor";
  const int64_t count = whole.getNumElements() / size;
  const int64_t steps = roundsOf(*this) - 1;
  const auto last = llvm::checkedMulAdd(getStep(), steps, getStart());
  if (!last || std::min(getStart(), *last) < 0 || std::max(getStart(), *last) >= count)
    return emitOpError() << "leaves its tensor, which has " << count << " such parts";
  if (!isa<RepeatOp>((*this)->getParentOp()) && getStep() != 0)
    return emitOpError() << "needs a step of 0 outside a repeat";
  return success();
}

LogicalResult AlternateOp::verify() { return verifyChoice(*this, getTensors()); }

LogicalResult PreviousOp::verify() {
  if (!isa_and_present<PartOp, AlternateOp>(getNext().getDefiningOp()))
    return emitOpError() << "needs a part or an alternation, which the next round leaves alone";
  return verifyChoice(*this, getInitial());
}

LogicalResult ResidentOp::verify() {
  if (getNames().empty())
    return emitOpError() << "needs a name";
  if (const ElementsAttr value = getValueAttr();
      value &&
      (getSource() || !isa<DenseElementsAttr>(value) || value.getType() != getTensorType()))
    return emitOpError() << "needs either a source or dense values of its own type";
  if (const graph::SourceAttr source = getSourceAttr();
      source && (source.getStrides().size() != getTensorType().getRank() ||
                 !graph::toDType(source.getStoredType())))
    return emitOpError() << "needs a source with a storable type and a stride per dimension";
  for (Operation *user : getStorage().getUsers())
    if (auto share = dyn_cast<ShareOp>(user);
        getReplicaShares() > 1 &&
        (!share || share.getTensorType().getNumElements() * getReplicaShares() !=
                       getTensorType().getNumElements()))
      return user->emitOpError() << "needs more of a resident than a replica's share";
  return success();
}

LogicalResult MirrorOp::verify() {
  auto resident = getResident().getDefiningOp<ResidentOp>();
  if (!resident || resident.getUpdated() || resident.getTensorType() != getTensorType())
    return emitOpError() << "needs a resident of its type that is not updated";
  return success();
}

int64_t ShareOp::getCount() {
  return tensorTypeOf(getWhole()).getNumElements() / getTensorType().getNumElements();
}

LogicalResult ShareOp::verify() {
  auto whole = getWhole().getDefiningOp<Tensor>();
  const int64_t size = getTensorType().getNumElements();
  if (!isa_and_present<ResidentOp, MirrorOp>(getWhole().getDefiningOp()) || size == 0 ||
      !holdsSameElements(getWhole(), graph::dtypeOf(getTensorType()),
                         whole.getTensorType().getNumElements() / size * size))
    return emitOpError() << "needs a resident that is made of such parts";
  return success();
}

LogicalResult CopyOp::verify() {
  if (!parseSectionType(getType()))
    return emitOpError() << "needs the type 'fwd', 'bckwd', 'gradnorm' or 'opt'";
  const RankedTensorType type = tensorTypeOf(getFrom());
  if (!type || !holdsSameElements(getTo(), graph::dtypeOf(type), type.getNumElements()))
    return emitOpError() << "needs tensors of one type and size";
  if (!isWritable(getTo()))
    return emitOpError() << "writes a tensor that the next step needs unchanged";
  if (getFrom().getDefiningOp<ShareOp>() || getTo().getDefiningOp<ShareOp>())
    return emitOpError() << "cannot move a replica's share";
  return success();
}

LogicalResult OutputOp::verify() {
  if (!holdsSameElements(getStorage(), graph::dtypeOf(getTensorType()),
                         getTensorType().getNumElements()))
    return emitOpError() << "has another type or size than the tensor that it names";
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto section = symbols.lookupNearestSymbolFrom<SectionOp>(*this, getSectionAttr());
  if (!section)
    return emitOpError() << "launches " << getSectionAttr() << ", which is not a section";
  if (getIterations().empty())
    return emitOpError() << "needs a list of arguments";
  const auto transfers = llvm::to_vector(section.getOps<AddressGeneratorsOp>());
  for (OperandRange arguments : getIterations()) {
    if (std::ssize(arguments) != section.getArgumentCount())
      return emitOpError() << "passes " << arguments.size() << " arguments, but "
                           << getSectionAttr() << " takes " << section.getArgumentCount();
    for (AddressGeneratorsOp transfer : transfers)
      if (usesMemory(transfer.getKernel().getValue().kind) &&
          failed(verifyArgument(*this, transfer, arguments[transfer.getArgument()])))
        return failure();
  }
  if (!llvm::all_equal(llvm::map_range(getOperands(), [](Value argument) {
        return placeOf(argument).tensor.getPipelineStage();
      })))
    return emitOpError() << "passes tensors of several pipeline stages";
  return success();
}

} // namespace sn::tile
