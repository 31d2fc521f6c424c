#include "sn/Driver/Nesting.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "sn/Driver/Registration.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unordered_map>

namespace sn {
namespace {

/// Of brackets with aliases expanded, and of the operators in one affine map or set, which nest
/// without any.
constexpr int64_t deepestNesting = 200;
/// A few aliases that each use the last one twice would never be printed.
constexpr int64_t maxAliasBytes = int64_t{1} << 30;

constexpr std::string_view openings = "([{<";
constexpr std::string_view closings = ")]}>";

bool isWordLetter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '.' ||
         letter == '$';
}

/// Splits as MLIR's lexer does, as far as brackets, strings and names are concerned.
class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) {}

  /// Empty at the end.
  std::string_view next() {
    skipBlanks();
    const std::string_view token = rest.substr(0, tokenLength());
    rest.remove_prefix(token.size());
    return token;
  }

  bool isAt(char letter) {
    skipBlanks();
    return rest.starts_with(letter);
  }

private:
  void skipBlanks() {
    constexpr std::string_view blanks(" \t\r\n\0", 5);
    while (true) {
      rest.remove_prefix(std::min(rest.find_first_not_of(blanks), rest.size()));
      if (!rest.starts_with("//"))
        return;
      rest.remove_prefix(std::min(rest.find_first_of("\r\n"), rest.size()));
    }
  }

  size_t tokenLength() const {
    if (rest.starts_with("->") || rest.starts_with("<="))
      return 2;
    size_t length = 1;
    if (rest.starts_with('"')) {
      while (length < rest.size() && rest[length] != '"' && rest[length] != '\n')
        length += rest[length] == '\\' ? 2 : 1;
      return length + 1;
    }
    const bool isAlias = rest.starts_with('#') || rest.starts_with('!');
    if (isAlias || (!rest.empty() && isWordLetter(rest[0])))
      while (length < rest.size() &&
             (isWordLetter(rest[length]) || (isAlias && rest[length] == '-')))
        ++length;
    return length;
  }

  std::string_view rest;
};

class NestingChecker {
public:
  NestingChecker(std::string_view text, std::string_view file) : text(text), file(file) {}

  void run() {
    Lexer lexer(text);
    for (std::string_view previous; !(token = lexer.next()).empty(); previous = token) {
      if (awaited.empty() && startsOperation(previous))
        defined = nullptr;
      const bool isAlias = token[0] == '#' || token[0] == '!';
      if (isAlias && awaited.empty() && lexer.isAt('='))
        defined = &(aliases[token] = {});
      else if (const auto used = isAlias ? aliases.find(token) : aliases.end();
               used != aliases.end())
        account(used->second);
      else if (namesImpossibleResult())
        refuse(fmt::format("no operation has a result {}; correct the number", token));
      else
        readPlainToken();
    }
  }

private:
  struct Extent {
    int64_t depth = 0;
    int64_t bytes = 0;
  };

  /// Nothing marks the end of an alias's definition but a word that is not joined to it.
  bool startsOperation(std::string_view previous) const {
    const bool isJoined = previous == "->" || previous.find_first_of("=:@+-") == 0;
    return token == "%" || (!isJoined && (token[0] == '"' || isWordLetter(token[0])));
  }

  /// For `%x#N` the parser makes room for N results, though the text could not list their types.
  bool namesImpossibleResult() const {
    size_t number = 0;
    std::from_chars(token.data() + 1, token.data() + token.size(), number);
    return token[0] == '#' && number > text.size();
  }

  void readPlainToken() {
    // The guards of a kernel, as in `[d0 < 3]`, compare and open nothing.
    if (const size_t list = awaited.find_last_not_of('>');
        token == "]" && list != std::string::npos && awaited[list] == ']')
      awaited.resize(list + 1);
    if (token == "affine_map" || token == "affine_set") {
      affineLevel = affineLevel.value_or(awaited.size());
    } else if (const size_t kind = openings.find(token.back());
               token.size() == 1 && kind != std::string_view::npos) {
      awaited += closings[kind];
    } else if (token.size() == 1 && awaited.ends_with(token)) {
      awaited.pop_back();
      if (affineLevel >= awaited.size()) {
        affineLevel.reset();
        affineOperators = 0;
      }
    } else if (affineLevel && isAffineOperator() && ++affineOperators > deepestNesting) {
      refuse(fmt::format("an affine map or set has more than {} operators", deepestNesting));
    }
    account({0, std::ssize(token)});
  }

  /// The lexer would split `2mod` in two.
  bool isAffineOperator() const {
    return token == "+" || token == "-" || token == "*" || token.ends_with("mod") ||
           token.ends_with("div");
  }

  void account(Extent part) {
    const int64_t depth = std::ssize(awaited) + part.depth;
    if (depth > deepestNesting)
      refuse(fmt::format("brackets nest more than {} deep{}", deepestNesting,
                         part.depth > 0 ? " once aliases are expanded" : ""));
    if (defined == nullptr)
      return;
    *defined = {std::max(defined->depth, depth), defined->bytes + part.bytes};
    if (defined->bytes > maxAliasBytes)
      refuse(fmt::format("an alias expands to more than {}", formatBytes(maxAliasBytes)));
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    const std::string_view before = text.substr(0, static_cast<size_t>(token.data() - text.data()));
    fail("{}:{}: {}", file, std::ranges::count(before, '\n') + 1, reason);
  }

  std::string_view text;
  std::string_view file;
  std::string_view token;
  /// The brackets that would close the open ones.
  std::string awaited;
  /// How many were open outside the affine map or set, while in one.
  std::optional<size_t> affineLevel;
  int64_t affineOperators = 0;
  std::unordered_map<std::string_view, Extent> aliases;
  /// The alias whose definition is being read.
  Extent *defined = nullptr;
};

/// Whether the IR could be printed and read back. If it cannot be read at all, the caller's own
/// attempt says why.
bool printsWithinLimits(std::string_view bytecode) try {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  // The caller may read on past an unknown operation, so this check must too.
  context.allowUnregisteredDialects();
  const mlir::ScopedDiagnosticHandler silence(&context, [](mlir::Diagnostic &) {});
  mlir::Block block;
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (succeeded(mlir::readBytecodeFile({bytecode, ""}, &block, mlir::ParserConfig(&context))))
    for (mlir::Operation &op : block)
      op.print(stream, mlir::OpPrintingFlags()
                           .printGenericOpForm()
                           .enableDebugInfo()
                           .elideLargeElementsAttrs()
                           .elideLargeResourceString(0));
  NestingChecker(text, "").run();
  return true;
} catch (const std::exception &) {
  return false;
}

/// Only reading bytecode shows its depth, and MLIR's reader trusts its input. So a child process
/// reads it first, with so much time and memory as an honest file of this size needs.
void checkBytecode(std::string_view bytecode, std::string_view file) {
  const pid_t child = fork();
  if (child == 0) {
    const rlimit seconds{20 + (bytecode.size() >> 20), 20 + (bytecode.size() >> 20)};
    const rlimit bytes{(rlim_t{1} << 30) + 64 * bytecode.size(), RLIM_INFINITY};
    const rlimit none{};
    setrlimit(RLIMIT_CPU, &seconds);
    setrlimit(RLIMIT_CORE, &none);
    // A sanitizer has reserved far more already.
    if (!LLVM_ADDRESS_SANITIZER_BUILD)
      setrlimit(RLIMIT_DATA, &bytes);
    close(STDERR_FILENO);
    _exit(printsWithinLimits(bytecode) ? 0 : 1);
  }
  int status = 0;
  if (child < 0 || llvm::sys::RetryAfterSignal(-1, waitpid, child, &status, 0) < 0)
    fail("{}: cannot start a process to check it: {}", file, llvm::sys::StrError());
  if (status != 0)
    fail("{}: this bytecode is damaged, or nests more than {} deep; write it again, or as text",
         file, deepestNesting);
}

} // namespace

void checkNesting(std::string_view content, std::string_view file) {
  if (mlir::isBytecode({content, file}))
    checkBytecode(content, file);
  else
    NestingChecker(content, file).run();
}

} // namespace sn
