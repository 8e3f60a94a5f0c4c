"""Reading and changing the limits of the process."""

import pytest

import tenon


@pytest.fixture(autouse=True)
def defaults():
    before = tenon.limits()
    yield before
    tenon.set_limits(**dict.fromkeys(before))
    assert tenon.limits() == before


def test_a_limit_refuses_work_until_it_is_lifted():
    graph = tenon.Graph()
    zeros = tenon.zeros(graph.input("size", "int32", ()))
    session = tenon.Session(graph)
    tenon.set_limits(tensor_bytes=2**20)
    with pytest.raises(MemoryError, match="tensor_bytes"):
        session.run(zeros, {"size": 2**20})
    tenon.set_limits(tensor_bytes=None)
    assert session.run(zeros, {"size": 2**20}).nbytes == 2**22


def test_a_change_leaves_the_other_limits_alone(defaults):
    tenon.set_limits(call_depth=7)
    tenon.set_limits(nesting=9)
    assert tenon.limits() == defaults | {"call_depth": 7, "nesting": 9}


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"depth": 1}, TypeError, "no limit 'depth', only .*call_depth"),
        ({"nesting": 1.5}, TypeError, "integer"),
        ({"nesting": 0}, ValueError, "nesting must be"),
        ({"nesting": 2**63}, ValueError, "nesting must be"),
    ],
)
def test_a_mistake_changes_nothing(defaults, change, error, message):
    with pytest.raises(error, match=message):
        tenon.set_limits(call_depth=7, **change)
    assert tenon.limits() == defaults
