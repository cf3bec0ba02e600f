from dataclasses import dataclass
from typing import Literal

import pytest

from gridfactor.options.declaring import Declared, option

type Schedule = Literal["fixed", "decay"]


def test_an_alias_of_a_literal_needs_no_kind():
    @dataclass(frozen=True, kw_only=True)
    class Aliased(Declared):
        schedule: Schedule = option("fixed", "")

    assert Aliased.declared()["schedule"].kind.describe == "fixed or decay"


def test_a_field_that_cannot_be_an_option_is_named():
    @dataclass(frozen=True, kw_only=True)
    class Plain(Declared):
        clip: bool = True

    @dataclass(frozen=True, kw_only=True)
    class Kindless(Declared):
        order: Literal[1, 2] = option(1, "")

    with pytest.raises(TypeError, match=r"Plain\.clip must be made by option"):
        Plain.declared()
    with pytest.raises(TypeError, match="order is neither"):
        Kindless.declared()
