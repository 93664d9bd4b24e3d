"""The Python values that a model's forward pass can read. A CUDA graph holds them fixed, so they are watched."""

from __future__ import annotations

import contextlib
import operator
import random
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from .switches import Unfit, is_users

_OWN_KEYS = frozenset(vars(torch.nn.Module())) - {"training"} | {"_compiled_call_impl"}
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_CLOCKS = frozenset(("global_step", "current_epoch", "time", "perf_counter", "print", "log_dict"))
_MOST_ENTRIES = 200  # Of a list or dictionary. A longer one is watched by its length.


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(it) for it in code.co_consts if isinstance(it, CodeType))
    return set(code.co_names).union(*inner)


class PythonState:
    def __init__(self, model: Any) -> None:
        self._owners: list[Any] = []
        self._keys: list[Any] = []
        self._cells: list[Any] = []
        self._sized: list[Any] = []
        self._host_tensors: list[Any] = []
        self._seen: set[int] = set()
        self._tensors = [*model.parameters(), *model.buffers()]
        for module in model.modules():
            self._add_module(module)
        self._objects, self._numbers = self._read()

    def has_changed(self) -> bool:
        objects, numbers = self._read()
        return numbers != self._numbers or not all(map(operator.is_, objects, self._objects))

    def _read(self) -> tuple[list[Any], list[Any]]:
        objects = [*map(dict.get, self._owners, self._keys), *(cell.cell_contents for cell in self._cells)]
        numbers = [
            *map(len, self._sized),
            *map(torch.Tensor.data_ptr, self._tensors),
            *map(operator.attrgetter("requires_grad"), self._tensors),
            *(tensor._version for tensor in self._host_tensors),
        ]
        return objects, numbers

    def _add_module(self, module: Any) -> None:
        own = vars(module)
        if any(own.get(hooks) for hooks in _HOOKS):
            raise Unfit(f"a {type(module).__name__} in the model has hooks")
        self._sized += [own[hooks] for hooks in _HOOKS]
        self._add_entries(own, [key for key in own if key not in _OWN_KEYS and key != "_trainer"], depth=2)
        for table in (module._parameters, module._buffers, module._modules):
            self._add_entries(table, list(table), depth=0)
        if id(type(module)) not in self._seen:
            self._seen.add(id(type(module)))
            self._add_function(type(module).forward, type(module))

    def _add_entries(self, owner: dict[Any, Any], keys: list[Any], depth: int) -> None:
        self._owners += [owner] * len(keys)
        self._keys += keys
        for key in keys if depth else ():
            self._add_value(owner[key], depth - 1)

    def _add_value(self, value: Any, depth: int) -> None:
        if id(value) in self._seen or isinstance(value, (torch.nn.Module, ModuleType, type)):
            return
        self._seen.add(id(value))
        if isinstance(value, torch.Tensor):
            self._host_tensors += [value] if value.is_cpu else []
        elif isinstance(value, FunctionType):
            self._add_function(value, None)
        elif isinstance(value, (random.Random, torch.Generator)) or type(value).__module__.startswith("numpy.random"):
            raise Unfit("the model has a random generator of its own")
        elif isinstance(value, (list, set, dict)):
            self._sized.append(value)
            if isinstance(value, dict) and len(value) <= _MOST_ENTRIES:
                self._add_entries(value, list(value), depth)
            if isinstance(value, list) and len(value) <= _MOST_ENTRIES:
                self._cells += [_Item(value, place) for place in range(len(value))]
        elif isinstance(getattr(value, "__dict__", None), dict):
            self._add_entries(vars(value), list(vars(value)), depth)

    def _add_function(self, function: Any, kind: type | None) -> None:
        """What the user's own code names: globals, variables of a closure, and the methods that it calls."""
        function = getattr(function, "fget", function)
        code = getattr(function, "__code__", None)
        if code is None or id(code) in self._seen or not is_users(code.co_filename):
            return
        self._seen.add(id(code))
        names = _names_in(code)
        for name in sorted(names & _CLOCKS):
            if name != "time" or isinstance(function.__globals__.get(name), ModuleType):
                raise Unfit(f"{code.co_name}() uses {name}")
        self._add_entries(function.__globals__, sorted(names & function.__globals__.keys()), depth=2)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # It is empty.
                self._add_value(cell.cell_contents, depth=1)
                self._cells.append(cell)
        for name in names if kind else ():
            self._add_function(getattr(kind, name, None), kind)


class _Item:
    """Reads a list's item as a closure's cell is read."""

    def __init__(self, items: list[Any], place: int) -> None:
        self._items, self._place = items, place

    @property
    def cell_contents(self) -> Any:
        return self._items[self._place] if self._place < len(self._items) else None
