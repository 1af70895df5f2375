import os
from pathlib import Path

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device(request.param)


@pytest.fixture(scope="session")
def real_data():
    """A folder of public data that cannot be shipped; see docs/development.md."""
    if "ADAPTPOINT_TEST_DATA" not in os.environ:
        pytest.skip("ADAPTPOINT_TEST_DATA is not set")
    return Path(os.environ["ADAPTPOINT_TEST_DATA"])
