import asyncio

import pytest

from pupilserve.errors import UnavailableError
from pupilserve.inference.generators import run_inference, run_inference_async


def run_on_event_loop(generator, run_model):
    async def run_model_async(name, batch):
        return run_model(name, batch)

    return asyncio.run(run_inference_async(generator, run_model_async))


def yield_requests(*names):
    output = "input"
    for name in names:
        output = yield name, output
    return output


@pytest.mark.parametrize("run_generator", [run_inference, run_on_event_loop])
class TestDrivers:
    def test_each_output_is_sent_back(self, run_generator):
        result = run_generator(yield_requests("f", "g"), "{}({})".format)
        assert result == "g(f(input))"

    def test_generator_may_make_no_request(self, run_generator):
        assert run_generator(yield_requests(), None) == "input"

    def test_engine_error_propagates(self, run_generator):
        def raise_unavailable(name, batch):
            raise UnavailableError(name)

        with pytest.raises(UnavailableError, match="f"):
            run_generator(yield_requests("f"), raise_unavailable)
