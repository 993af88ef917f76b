"""Numba's disk cache notices a change only in a compiled function's own file."""

import hashlib
import inspect

import pytest

from pipeline.learners import compiling
from pipeline.learners.kernel import fast as kernel
from pipeline.learners.linear import fast as linear
from pipeline.learners.linear import fast_sparse
from pipeline.learners.mlp import fast as mlp


@pytest.mark.parametrize("caller", [kernel, mlp])
def test_a_change_to_a_shared_subroutine_changes_the_files_that_call_it(caller):
    source = inspect.getsource(compiling)
    digest = hashlib.sha256(source[source.index("\nsubroutine:") :].encode()).hexdigest()[:8]
    assert f"digest is {digest}" in inspect.getsource(caller), f"Quote the digest {digest} there."


def test_a_change_to_the_dense_file_changes_the_sparse_file_that_calls_it():
    source = inspect.getsource(linear)
    shared = inspect.getsource(linear.needs_update) + source[source.index("def _emit_prefetch") :]
    digest = hashlib.sha256(shared.encode()).hexdigest()[:8]
    assert f"digest is {digest}" in inspect.getsource(fast_sparse), f"Quote {digest} there."
