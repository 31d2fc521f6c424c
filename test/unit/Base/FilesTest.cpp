#include "runtime/Base/TensorFiles.h"
#include "runtime/Base/Zip.h"
#include "test/unit/Base/Scratch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>

namespace sn::test {
namespace {

using namespace std::literals;
using testing::ElementsAre;

TEST(TemporaryFolder, GoesWithAllThatItHolds) {
  Path path;
  {
    const TemporaryFolder folder("openrdu");
    writeFile(folder / "below/file", "");
    path = folder.path();
    EXPECT_TRUE(std::filesystem::exists(path));
  }
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(AtomicFile, ReplacesAnEarlierFileOnlyOnCommit) {
  const Scratch scratch;
  const Path path = scratch.write("result", "old");
  AtomicFile(path).write("abandoned");
  AtomicFile file(path);
  file.write("new");
  EXPECT_EQ(contentsOf(path), "old");
  file.commit();
  EXPECT_EQ(contentsOf(path), "new");
  EXPECT_EQ(scratch.fileCount(), 1);
}

TEST(AtomicFile, KeepsTheEarlierFileWhenKilledOrOutOfSpace) {
  const Scratch scratch;
  const Path path = scratch.write("result", "old");
  const std::string large(1 << 20, 'x');
  auto runOutOfSpace = [&] {
    const rlimit limit{4096, 4096};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
    std::fputs(errorOf([&] { writeFile(path, large); }).c_str(), stderr);
    std::_Exit(0);
  };
  EXPECT_EXIT(runOutOfSpace(), testing::ExitedWithCode(0), "result: cannot write");
  EXPECT_EQ(scratch.fileCount(), 1);
  auto die = [&] {
    AtomicFile file(path);
    file.write(large);
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(die(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(contentsOf(path), "old");
}

TEST(AtomicFile, CreatesFoldersAndKeepsLinks) {
  const Scratch scratch;
  const Path path = scratch.write("a/b/result", "old");
  std::filesystem::create_symlink(path, scratch / "link");
  writeFile(scratch / "link", "new");
  EXPECT_EQ(contentsOf(path), "new");
  EXPECT_ERROR(writeFile(scratch / "a", ""), "it is a folder");
  EXPECT_ERROR(writeFile(path / "below", ""), "cannot create its folder");
}

TEST(AtomicFile, KeepsPermissions) {
  const Scratch scratch;
  const Path path = scratch.write("result", "old");
  for (const int mode : {0600, 0640, 0777}) {
    permissions(path, static_cast<std::filesystem::perms>(mode));
    writeFile(path, "new");
    EXPECT_EQ(static_cast<int>(status(path).permissions()), mode);
  }
}

TEST(AtomicFile, RemovesAKilledWritersFileButNotALivingOnes) {
  const Scratch scratch;
  std::ofstream(scratch / ".openrdu-killed.partial") << "half";
  const int living = creat((scratch / ".openrdu-living.partial").c_str(), 0600);
  ASSERT_EQ(flock(living, LOCK_EX), 0);
  writeFile(scratch / "result", "new");
  close(living);
  EXPECT_FALSE(exists(scratch / ".openrdu-killed.partial"));
  EXPECT_EQ(scratch.fileCount(), 2);
}

TEST(MappedFile, NoticesBeingOverwrittenAndStaysReadable) {
  const Scratch scratch;
  const std::string old(1 << 16, 'x');
  for (const bool isMoved : {false, true})
    for (const std::string &other : {std::string(old.size(), 'y'), "short"s}) {
      const Path path = scratch.write("data", old);
      const auto written = last_write_time(path);
      const MappedFile file(path);
      const Path place = scratch / (isMoved ? "moved" : "data");
      rename(path, place);
      const auto overwriteAndRead = [&] {
        std::ofstream(place) << other;
        last_write_time(place, written);
        EXPECT_EQ(std::ranges::count(asText(file.bytes()), 'x'), 0);
      };
      EXPECT_ERROR(file.whileUnchanged(overwriteAndRead), "data: the file was overwritten");
      std::ofstream(place) << old;
      last_write_time(place, written);
      EXPECT_ERROR(file.requireUnchanged(), "overwritten");
    }
}

TEST(MappedFile, NoticesOneChangedByte) {
  const Scratch scratch;
  const Path path = scratch.write("data", std::string(1 << 16, 'x'));
  last_write_time(path, last_write_time(path) - 1s);
  const MappedFile file(path);
  std::fstream(path) << 'y';
  EXPECT_ERROR(file.requireUnchanged(), "overwritten");
}

TEST(MappedFile, OutlivesItsName) {
  const Scratch scratch;
  const Path path = scratch.write("data", "old");
  const MappedFile file(path);
  permissions(path, std::filesystem::perms::owner_read);
  file.requireUnchanged();
  writeFile(path, "new");
  file.requireUnchanged();
  remove(path);
  file.requireUnchanged();
  EXPECT_EQ(asText(file.bytes()), "old");
}

TEST(MappedFile, LeavesOtherBusErrorsFatal) {
  const Scratch scratch;
  const MappedFile file(scratch.write("data", "x"));
  const auto readPastTheEnd = [&] {
    const int empty = open(scratch.write("empty", "").c_str(), O_RDONLY);
    return *static_cast<volatile char *>(mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, empty, 0));
  };
  EXPECT_DEATH(readPastTheEnd(), "");
}

TEST(TextFile, ReadsWindowsTextAsCleanAndNamesTheRest) {
  const Scratch scratch;
  EXPECT_EQ(readTextFile(scratch.write("t", "\xEF\xBB\xBFx\r\ny\rz\r\n")), "x\ny\nz\n");
  for (const std::string_view text : {"\xFF\xFEx\0"sv, "x\0y\0"sv, "\xED\xA0\x80"sv, "\xC3"sv})
    EXPECT_ERROR(readTextFile(scratch.write("t", text)), "t:1: this is not UTF-8 text");
  EXPECT_ERROR(readTextFile(scratch.write("t", "\xC3\xA9\r\ncaf\xE9\n")), "t:2: this is not UTF-8");
  EXPECT_ERROR(readTextFile(scratch.write("t", "12345"), 4), "limit of 4 B");
  EXPECT_ERROR(readTextFile(scratch / "absent"), "absent: cannot read: no such file");
}

TEST(Zip, AlignsEntriesAndReadsThemInPlace) {
  const Scratch scratch;
  // The second is larger than the writer's buffer, so its header is mended on the disk.
  const std::map<std::string, std::string> contents = {
      {"a", "123456789"}, {"large", std::string(3'000'001, 'x')}, {"none", ""}};
  ZipWriter writer(scratch / "z");
  for (const auto &[name, text] : contents)
    writer.add(name, asBytes(text));
  writer.commit();

  const ZipReader reader(scratch / "z");
  reader.verifySeal();
  EXPECT_EQ(reader.at("a").crc, 0xCBF43926) << "the check value of CRC-32";
  for (const auto &[name, text] : contents) {
    const ZipEntry &entry = reader.at(name);
    EXPECT_EQ(entry.offset % ZipWriter::alignment, 0);
    EXPECT_EQ(reader.read(entry).bytes.data(), reader.file()->bytes().data() + entry.offset);
    EXPECT_TRUE(asText(reader.read(entry).bytes) == text);
  }
  EXPECT_ERROR(reader.at("b"), "lacks 'b'");
}

TEST(Zip, InflatesAndDistrustsSizes) {
  // Made by Python's zipfile: the entry `a` holds `ab` 50 times.
  constexpr std::string_view deflated =
      "\x50\x4b\x03\x04\x14\x00\x00\x00\x08\x00\x00\x00\x21\x00\x2c\x2f\xf4\x5d\x07\x00\x00\x00"
      "\x64\x00\x00\x00\x01\x00\x00\x00\x61\x4b\x4c\x4a\xa4\x39\x04\x00\x50\x4b\x01\x02\x14\x03"
      "\x14\x00\x00\x00\x08\x00\x00\x00\x21\x00\x2c\x2f\xf4\x5d\x07\x00\x00\x00\x64\x00\x00\x00"
      "\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80\x01\x00\x00\x00\x00\x61\x50\x4b\x05"
      "\x06\x00\x00\x00\x00\x01\x00\x01\x00\x2f\x00\x00\x00\x26\x00\x00\x00\x00\x00"sv;
  const Scratch scratch;
  auto inflate = [&](std::string_view archive) {
    const ZipReader reader(scratch.write("z", archive));
    return std::string(asText(reader.read(reader.at("a")).bytes));
  };
  EXPECT_THAT(inflate(deflated), testing::MatchesRegex("(ab){50}"));

  std::string changed(deflated);
  const size_t sizeField = changed.find("PK\1\2") + 24;
  changed[sizeField] = 99;
  EXPECT_ERROR(inflate(changed), "does not match its checksum");
  changed[sizeField + 3] = 0x7F;
  EXPECT_ERROR(inflate(changed), "claims");
}

TensorFile tensorsOfEveryType() {
  TensorFile file;
  for (int code = 0; code <= static_cast<int>(DType::F64); ++code) {
    const auto type = static_cast<DType>(code);
    Tensor tensor = Tensor::zeros(type, {1, 3});
    tensor.set(1, {1.5F, -7});
    file.tensors.emplace(nameOf(type), tensor);
  }
  file.tensors.emplace("a \"scalar\"", Tensor::zeros(DType::F32, {}));
  file.tensors.emplace("empty", Tensor::zeros(DType::I64, {0, 4}));
  file.metadata = {{"step", "3"}};
  return file;
}

TEST(TensorFiles, KeepEveryType) {
  const Scratch scratch;
  const TensorFile written = tensorsOfEveryType();
  for (const std::string_view name : {"t.safetensors", "t.npz"}) {
    writeTensorFile(scratch / name, written);
    const TensorFile read = readTensorFile(scratch / name);
    ASSERT_EQ(read.tensors.size(), written.tensors.size());
    for (const auto &[key, want] : written.tensors) {
      const Tensor &got = read.tensors.at(key);
      EXPECT_EQ(got.type(), name == "t.npz" && key == "bfloat16" ? DType::F32 : want.type());
      ASSERT_EQ(got.shape(), want.shape());
      for (int64_t index = 0; index < want.elementCount(); ++index)
        EXPECT_EQ(got.at(index), want.at(index)) << name << " " << key;
    }
  }
  EXPECT_EQ(readTensorFile(scratch / "t.safetensors").metadata, written.metadata);
  EXPECT_ERROR(writeTensorFile(scratch / "t.pt", written), ".safetensors or .npz");
}

TEST(TensorFiles, AreNotWrittenFromAnOverwrittenSource) {
  const Scratch scratch;
  writeTensorFile(scratch / "in.npz", tensorsOfEveryType());
  const TensorFile read = readTensorFile(scratch / "in.npz");
  std::ofstream(scratch / "in.npz") << "other";
  for (const std::string_view name : {"t.safetensors", "t.npz"})
    EXPECT_ERROR(writeTensorFile(scratch / name, read), "in.npz: the file was overwritten");
  EXPECT_EQ(scratch.fileCount(), 1);
}

TEST(TensorFiles, RefuseEveryCut) {
  const Scratch scratch;
  for (const std::string_view name : {"t.safetensors", "t.npz"}) {
    writeTensorFile(scratch / name, {{{"x", Tensor::zeros(DType::F32, {5})}}, {}});
    const std::string whole = contentsOf(scratch / name);
    for (size_t size = 0; size < whole.size(); ++size)
      EXPECT_ERROR(readTensorFile(scratch.write("cut", whole.substr(0, size))), "cut:");
  }
}

Tensor readNpy(std::string_view type, std::string_view order, std::string_view shape,
               std::string_view data) {
  const Scratch scratch;
  const std::string header =
      fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n", type, order, shape);
  ZipWriter writer(scratch / "t.npz");
  writer.add("x.npy", asBytes("\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header +
                              std::string(data)));
  writer.commit();
  return readTensorFile(scratch / "t.npz").tensors.at("x");
}

TEST(TensorFiles, ReadBigEndianColumnMajorArrays) {
  const Tensor tensor = readNpy("'>i2'", "True", "(2, 3)", "\0\1\0\4\0\2\0\5\0\3\1\0"sv);
  std::vector<int64_t> values(6);
  for (int index = 0; index < 6; ++index)
    values[index] = tensor.at(index).integer;
  EXPECT_THAT(values, ElementsAre(1, 2, 3, 4, 5, 256));
  EXPECT_EQ(asText(readNpy("'|b1'", "False", "(2,)", "\0\7"sv).bytes()), "\0\1"sv);
}

TEST(TensorFiles, RefuseArraysThatAreNotPlainNumbers) {
  EXPECT_ERROR(readNpy("'|O'", "False", "(1,)", "x"), "pickled");
  EXPECT_ERROR(readNpy("[('a', '<f4')]", "False", "(1,)", "1234"), "structured");
  EXPECT_ERROR(readNpy("'<c8'", "False", "()", "12345678"), "'<c8', which is not supported");
  EXPECT_ERROR(readNpy("'<f4'", "True", "(4294967296, 4294967296)", ""), "0 bytes are not");
}

TEST(TensorFiles, RefuseSafetensorsWhoseHeaderLies) {
  const Scratch scratch;
  auto read = [&](std::string_view shape, std::string_view offsets) {
    const std::string header =
        fmt::format(R"({{"x":{{"dtype":"F32","shape":{},"data_offsets":{}}}}})", shape, offsets);
    return readTensorFile(scratch.write("t", static_cast<char>(header.size()) +
                                                 std::string(7, '\0') + header + "12345678"));
  };
  const Tensor tensor = read("[2]", "[0,8]").tensors.at("x");
  EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.bytes().data()) % 4, 0U);
  EXPECT_ERROR(read("[4611686018427387906]", "[0,8]"), "x: the file is damaged");
  EXPECT_ERROR(read("[1000000000]", "[0,4000000000]"), "cut short");
  EXPECT_ERROR(read("[1]", "[4,8]"), "leave gaps");
}

} // namespace
} // namespace sn::test
