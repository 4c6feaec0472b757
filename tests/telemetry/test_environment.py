"""No OTEL_* variable, whatever its value, keeps the controller from starting."""

import os
import subprocess
import sys

import pytest
from opentelemetry import environment_variables as api_variables
from opentelemetry.sdk import environment_variables as sdk_variables

from controller.telemetry.meters import Meters
from controller.telemetry.tracing import tracing

VARIABLES = sorted(
    {
        name
        for module in (api_variables, sdk_variables)
        for name in vars(module)
        if name.startswith("OTEL_")
    }
)


@pytest.mark.parametrize("value", ["nonsense", "-1"])
def test_each_variable_may_be_wrong(monkeypatch, value):
    assert "OTEL_METRICS_EXEMPLAR_FILTER" in VARIABLES
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")
    for name in VARIABLES:
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            with tracing(os.environ, "1"):
                assert isinstance(Meters().scrape(), bytes)


def test_so_may_those_that_are_read_on_import():
    start = "import controller.cli.run, controller.telemetry.meters as m; m.Meters().scrape()"
    wrong = os.environ | dict.fromkeys(VARIABLES, "nonsense")
    result = subprocess.run([sys.executable, "-c", start], env=wrong, capture_output=True)
    assert result.returncode == 0, result.stderr
