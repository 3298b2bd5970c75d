"""Descriptors and containers through which an assignment to a parameter becomes an edit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ..units import Layer


class HasParameters(Protocol):
    @property
    def parameters(self) -> dict[str, np.ndarray]: ...

    @property
    def layers(self) -> tuple[Layer, ...]: ...

    def assign_parameters(self, values: Mapping[str, Any]) -> None: ...


class Parameter:
    """A model's parameter: a read-only snapshot, except in an edit."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, model: HasParameters | None, _: type) -> Any:
        if model is None:
            return self
        if self._name not in (parameters := model.parameters):
            raise AttributeError(self._name)
        return parameters[self._name]

    def __set__(self, model: HasParameters, values: Any) -> None:
        model.assign_parameters({self._name: values})


class ParametersByLayer:
    """A list of parameters, whose names follow from the model's layers."""

    def __init__(self, get_names: Callable[[Sequence[Layer]], list[str]]) -> None:
        self._get_names = get_names

    def __get__(self, model: HasParameters | None, _: type) -> Any:
        return self if model is None else _ParameterList(model, self._get_names(model.layers))

    def __set__(self, model: HasParameters, values: Iterable[Any]) -> None:
        if len(values := list(values)) != len(names := self._get_names(model.layers)):
            raise ValueError(f"Give {len(names)} arrays, bottom first, not {len(values)}.")
        model.assign_parameters(dict(zip(names, values, strict=True)))


class ParameterDict(dict[str, np.ndarray]):
    """Assigning to an entry edits the model, where a plain dict would lose the change."""

    def __init__(self, model: HasParameters, parameters: Mapping[str, np.ndarray]) -> None:
        super().__init__(parameters)
        self._model = model

    def __setitem__(self, name: str, values: Any) -> None:
        self._model.assign_parameters({name: values})
        super().__setitem__(name, self._model.parameters[name])

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _ParameterList(list[np.ndarray]):
    def __init__(self, model: HasParameters, names: list[str]) -> None:
        self._parameters, self._names = model.parameters, names
        super().__init__(self._parameters[name] for name in names)

    def __setitem__(self, index: Any, values: Any) -> None:
        self._parameters[self._names[index]] = values
        super().__setitem__(index, self._parameters[self._names[index]])

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def create_read_only_view(values: np.ndarray) -> np.ndarray:
    view = values.view()
    view.flags.writeable = False
    return view
