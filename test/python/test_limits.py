"""The limits in docs/reference/limits.md are the code's, and input past them is refused cheaply."""

import ast
import json
import operator
import re
import shutil
import struct
import zipfile
import zlib

import onnx
import pytest

from harness import (
    DIGITS,
    ROOT,
    cheap_tool_error,
    rewrite_zip,
    run_tool,
    tool_error,
)

ROW = re.compile(r"^\| [^|]+ \| ([^|]+) \| (.+) \|$", re.MULTILINE)
CONSTANT = re.compile(r"\[`(\w+)`\]\(([^)]+)\)")
UNITS = {"": 1, "MB": 10**6, "MiB": 2**20, "GiB": 2**30}
OPERATORS = {ast.LShift: operator.lshift, ast.Mult: operator.mul, ast.Pow: operator.pow}


def value_of(expression):
    if isinstance(expression, ast.BinOp):
        return OPERATORS[type(expression.op)](value_of(expression.left), value_of(expression.right))
    return expression.value


def number(text):
    return value_of(ast.parse(text, mode="eval").body)


def test_the_documented_limits_are_the_constants_of_the_code():
    page = ROOT / "docs/reference/limits.md"
    rows = [row for row in ROW.findall(page.read_text(encoding="utf-8")) if row[0] != "At most"]
    assert rows
    for stated, links in rows:
        figure, _, unit = stated.replace(",", "").replace("^", "**").partition(" ")
        constants = CONSTANT.findall(links)
        assert constants, f"the limit of {stated} names no constant"
        for name, path in constants:
            source = (page.parent / path).read_text(encoding="utf-8")
            (definition,) = re.findall(rf"\b{name} = ([^;)\n]+)", source)
            actual = number(re.sub(r"\w+\{|[}']", "", definition))
            assert actual == number(figure) * UNITS[unit], f"{name} in {path}"


def chain(first, link, count):
    return "\n".join([first, *(link.format(n + 1, n) for n in range(count))])


def affine(result):
    return f"#map = affine_map // A comment.\n<(d0) -> ({result})>"


DEEP_IR = {
    "types": (f"// {'(' * 300}\n!deep = {'tuple<' * 50_000}{'>' * 50_000}", "2: brackets nest"),
    "signs": (affine("-" * 200_000 + "d0"), "2: an affine map or set has more than 200"),
    "sums": (affine("d0 floordiv 2 + " * 50_000 + "d0"), "more than 200 operators"),
    "sets": ("#a = " + "[affine_set<(d0): (d0 >= 0, d0 >= 0)>," * 50_000, "1: brackets nest"),
    "aliases": (chain("!t0 = i1", "!t{0} = tuple<!t{1}>", 50_000), "202: brackets nest"),
    "doubling": (chain("#a0 = 1", "#a{0} = [#a{1}, #a{1}]", 100), "an alias expands to more"),
}


@pytest.mark.parametrize("kind", DEEP_IR)
def test_ir_that_nests_too_deep_is_refused(kind, workspace):
    text, cause = DEEP_IR[kind]
    file = workspace.folder / "deep.mlir"
    file.write_text(text)
    for message in (workspace.compile_error(file), tool_error("sn-opt", file)):
        assert "deep.mlir:" in message
        assert cause in message


@pytest.mark.parametrize("text", ["module attributes {x.a = @} {}", '"x.op"() {a = @} : () -> ()'])
def test_bytecode_that_nests_too_deep_is_refused(text, workspace):
    from jaxlib.mlir import ir

    file = workspace.folder / "deep.mlirbc"
    with ir.Context() as context, file.open("wb") as stream:
        context.allow_unregistered_dialects = True
        deep = ir.Module.parse(text.replace("@", "[" * 300 + "]" * 300))
        deep.operation.write_bytecode(stream)
    for message in (workspace.compile_error(file), tool_error("sn-opt", file)):
        assert "deep.mlirbc: this bytecode is damaged, or nests more than 200 deep" in message


def test_ir_at_the_limits_is_read(tmp_path):
    uses = "module attributes {x.a = [#one], x.b = [-1, -1]} {}\n" * 300
    aliases = chain("!t0 = i1", "!t{0} = tuple<!t{1}>", 200)
    (tmp_path / "m.mlir").write_text(f"{affine('-' * 200 + 'd0')}\n{aliases}\n#one = [1]\n{uses}")
    assert run_tool("sn-opt", tmp_path / "m.mlir").stdout.count("x.b") == 300


# From 16 GiB, which only the file's size refutes, to where counts of bytes overflow.
@pytest.mark.parametrize("count", [2**32, 2**40, 2**62])
class TestAClaimOfHugeTensors:
    @pytest.fixture
    def pef(self, workspace):
        return workspace.compile(DIGITS).path

    def test_pt2(self, count, tmp_path):
        sizes = '"sizes": [{"as_int": 10}]'
        file, huge = shutil.copy(DIGITS, tmp_path / "m.pt2"), sizes.replace("10", f"{count}")
        rewrite_zip(file, ".json", lambda data: data.decode().replace(sizes, huge))
        assert re.search("does not fit|from 0 to", cheap_tool_error("sn-compile", file))

    @pytest.mark.parametrize("external", [False, True])
    def test_onnx(self, count, external, tmp_path):
        model = onnx.parser.parse_model(
            '<ir_version: 9, opset_import: ["" : 18]> g () => (float y) { y = ReduceSum(w) }'
        )
        weight = model.graph.initializer.add(name="w", data_type=1, dims=[count], raw_data=bytes(4))
        if external:
            onnx.external_data_helper.set_external_data(weight, "w.data")
            (tmp_path / "w.data").write_bytes(bytes(4))
        (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
        message = cheap_tool_error("sn-compile", tmp_path / "m.onnx")
        assert re.search("but it has 4|cut short|past the limit", message)

    def test_safetensors(self, count, pef, tmp_path):
        entry = {"dtype": "U8", "shape": [count], "data_offsets": [0, count]}
        header = json.dumps({"images": entry}).encode()
        (tmp_path / "x").write_bytes(struct.pack("<Q", len(header)) + header + bytes(4))
        message = cheap_tool_error("sn-run", pef, "--inputs", tmp_path / "x")
        assert re.search("cut short|are not a tensor", message)

    @pytest.mark.parametrize("in_directory", [False, True])
    def test_npz(self, count, in_directory, pef, tmp_path):
        header = f"{{'descr': '|u1', 'fortran_order': True, 'shape': ({count},)}}".encode()
        array = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header
        with zipfile.ZipFile(tmp_path / "x", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("images.npy", array)
            if in_directory:
                archive.getinfo("images.npy").file_size += count
        message = cheap_tool_error("sn-run", pef, "--inputs", tmp_path / "x")
        assert ("claims" if in_directory else "are not an array") in message

    def test_pef(self, count, pef):
        # The edit keeps the length, so that only checksums need mending.
        with zipfile.ZipFile(pef) as archive:
            program = archive.getinfo("program.json")
            old = archive.read(program)
            entries = archive.infolist()
        document = json.loads(old)
        document["program"]["residents"][0]["tensor"]["shape"] = [count]
        new = json.dumps(document, separators=(",", ":")).encode().ljust(len(old))
        crcs = (struct.pack("<I", zlib.crc32(text)) for text in (old, new))
        data = pef.read_bytes().replace(old, new).replace(*crcs)[: -len("headers crc32 00000000")]
        headers = bytearray(data)
        for entry in reversed(entries):
            lengths = struct.unpack_from("<HH", data, entry.header_offset + 26)
            start = entry.header_offset + 30 + sum(lengths)
            del headers[start : start + entry.file_size]
        pef.write_bytes(data + b"headers crc32 %08x" % zlib.crc32(headers))
        assert "does not fit its" in cheap_tool_error("sn-run", pef, "--random-inputs")


def test_the_guards_of_kernels_are_no_brackets(tmp_path):
    stage = """%{} = flow.stage (%x) <map loops [9] reads tensor<8xf32>[d0] where [d0 < 8]
        writes tensor<9xf32>[d0]> : (tensor<8xf32>) -> tensor<9xf32>
        with (%v: f32) {{ graph.yield %v : f32 }}"""
    stages = "\n".join(map(stage.format, range(300)))
    path = tmp_path / "guards.mlir"
    path.write_text(f"func.func @main(%x: tensor<8xf32>) {{\n{stages}\nreturn\n}}")
    run_tool("sn-compile", "--check", path)
