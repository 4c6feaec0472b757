import pytest


@pytest.fixture
def autoscaler(autoscaler):
    """These tests count the nodes bought, so none may be given back unnoticed."""
    autoscaler.settings = autoscaler.settings.model_copy(update={"scale_down_enabled": False})
    return autoscaler
