"""Compiles kernels for this CPU with LLVM, loads them, and runs them in a loop over examples."""

import ctypes
import hashlib
from collections.abc import Mapping
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from models.fused import store
from models.fused.instructions import Kernel
from models.fused.kernels import source
from models.fused.processor import CPU, FEATURES, PROCESSOR, TRIPLE

type MachineCode = tuple[str, bytes]
"""A function's name, and the object file that defines it."""

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

_STOP = "define void @kernel(ptr %memory, ptr %args, ptr %table) {\nret void\n}"

# Subnormal numbers can be a hundred times slower on x86, so they are taken as 0 during a run.
_FLUSH = """
    %saved = alloca i32
    %flushing = alloca i32
    call void @llvm.x86.sse.stmxcsr(ptr %saved)
    %modes = load i32, ptr %saved
    %new = or i32 %modes, 32832
    store i32 %new, ptr %flushing
    call void @llvm.x86.sse.ldmxcsr(ptr %flushing)
"""
_RESTORE = "call void @llvm.x86.sse.ldmxcsr(ptr %saved)"

STEP = np.dtype([("code", "i8"), ("table", "i8"), ("copies", "i8", (4, 3))])
"""Addresses of a routine's words and kernels. Then target, source and bytes of four copies, of
which three come before the routine and one after."""


def _copy(number: int) -> str:
    fields = "\n".join(
        f"%{name}{number}.at = getelementptr i64, ptr %step, i64 {2 + 3 * number + i}\n"
        f"%{name}{number} = load {kind}, ptr %{name}{number}.at"
        for i, (name, kind) in enumerate([("to", "ptr"), ("from", "ptr"), ("bytes", "i64")])
    )
    return f"{fields}\ncall ptr @memcpy(ptr %to{number}, ptr %from{number}, i64 %bytes{number})"


def _driver() -> str:
    x86 = TRIPLE.startswith("x86_64")
    return f"""
        declare ptr @memcpy(ptr, ptr, i64)
        define void @kernel(ptr %memory, ptr %steps, i64 %count) {{
        entry:
            {_FLUSH if x86 else ""}
            br label %loop
        loop:
            %i = phi i64 [0, %entry], [%next, %loop]
            %step = getelementptr [{STEP.itemsize} x i8], ptr %steps, i64 %i
            {_copy(0)}
            {_copy(1)}
            {_copy(2)}
            %code = load ptr, ptr %step
            %table.at = getelementptr ptr, ptr %step, i64 1
            %table = load ptr, ptr %table.at
            %number = load i32, ptr %code
            %first.at = getelementptr ptr, ptr %table, i32 %number
            %first = load ptr, ptr %first.at
            %args = getelementptr i32, ptr %code, i64 1
            call void %first(ptr %memory, ptr %args, ptr %table)
            {_copy(3)}
            %next = add i64 %i, 1
            %again = icmp ult i64 %next, %count
            br i1 %again, label %loop, label %done
        done:
            {_RESTORE if x86 else ""}
            ret void
        }}"""


def _new_target() -> Any:
    target = llvm.Target.from_triple(TRIPLE)
    return target.create_target_machine(cpu=CPU, features=FEATURES, opt=2, jit=True)


_target = cache(_new_target)


def _assemble(text: str) -> MachineCode:
    name = "k" + hashlib.sha256(repr((text, PROCESSOR)).encode()).hexdigest()[:24]
    code = store.read(name)
    if code is None:
        module = llvm.parse_assembly(text.replace("@kernel(", f"@{name}("))
        module.triple = TRIPLE
        store.write(name, code := _target().emit_object(module))
    return name, code


@cache
def compiled(kernel: Kernel | None) -> MachineCode:
    """A kernel's machine code. None stands for the one that ends a routine."""
    return _assemble(_STOP if kernel is None else source(kernel))


class _Loader:
    """Gives the address of each function, which stays valid as long as the process lives."""

    def __init__(self) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_target())
        self._addresses: dict[str, int] = {}

    def __call__(self, functions: Mapping[str, bytes]) -> Mapping[str, int]:
        if new := [name for name in functions if name not in self._addresses]:
            for name in new:
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(functions[name]))
            self._engine.finalize_object()
            self._addresses |= {name: self._engine.get_function_address(name) for name in new}
        return self._addresses


# This is done on import, so that processes which are forked later need not repeat it.
load = _Loader()
_name, _code = _assemble(_driver())
_loop = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)(
    load({_name: _code})[_name]
)


def run(memory: NDArray[np.float32], steps: NDArray[Any]) -> None:
    """Take one or more steps, each described by a `STEP`."""
    _loop(memory.ctypes.data, steps.ctypes.data, len(steps))
