"""Properties of every public callable."""

import inspect

import pytest

import fastw2v

MEMBERS = [(fastw2v, name) for name in fastw2v.__all__] + [
    (fastw2v.Vectors, name) for name in dir(fastw2v.Vectors) if not name.startswith("_")
]
FUNCTIONS = {
    name: member for owner, name in MEMBERS if inspect.isfunction(member := getattr(owner, name))
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_signature_has_a_return_annotation(name):
    """Editors and `mock.create_autospec` evaluate annotations, which must not raise NameError."""
    assert inspect.signature(FUNCTIONS[name]).return_annotation is not inspect.Signature.empty
