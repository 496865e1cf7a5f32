"""scikit-learn's estimator protocol, without the second that its import costs."""

import dataclasses
from typing import Any, Self

from densemble.errors import InputError
from densemble.statistics.tabular import Tabular


@dataclasses.dataclass(eq=False)
class Estimator(Tabular):
    """Parameters are the dataclass's fields, kept as given; what `fit` learns ends in an underscore."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(f"{type(self).__name__} has no parameter {', '.join(sorted(unknown))}")
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return any(name.endswith("_") for name in vars(self))

    def __repr__(self) -> str:
        if self.__sklearn_is_fitted__():
            return super().__repr__()
        given = (f"{name}={value!r}" for name, value in self.get_params().items() if name in vars(self))
        return f"{type(self).__name__}({', '.join(given)})"

    def _repr_html_(self) -> str | None:
        return super()._repr_html_() if self.__sklearn_is_fitted__() else None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))
