import errno
import multiprocessing
import sys

import pytest
import torch

from pupilserve.training import loop
from tests.unit.training.support import create_network, create_sampler

SCHEDULE = loop.Schedule(step_count=3, batch_size=4, learning_rate=0.01, seed=0)


def fit_lstm(sampler, checkpoint_path, worker_count=0):
    torch.manual_seed(0)
    network = create_network("lstm")
    loop.fit_network(network, sampler, SCHEDULE, checkpoint_path, torch.device("cpu"), worker_count)
    return network.state_dict()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_workers_inherit_the_sampler_and_do_not_change_the_weights(tmp_path):
    sampler = create_sampler("lstm")
    # A lambda cannot be pickled, so it reaches a worker only by a fork.
    actual = fit_lstm(lambda rng: sampler(rng), tmp_path / "workers.checkpoint", worker_count=2)
    expected = fit_lstm(sampler, tmp_path / "serial.checkpoint")
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("platform", "methods"), [("win32", ["spawn"]), ("darwin", ["spawn", "fork", "forkserver"])]
)
def test_workers_are_spawned_where_fork_is_absent_or_unsafe(monkeypatch, platform, methods):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: methods)
    assert loop._select_start_method() == "spawn"


def test_an_unreadable_checkpoint_is_an_error_and_is_not_replaced(tmp_path):
    path = tmp_path / "lstm.checkpoint"
    path.symlink_to(path)  # ELOOP, which `Path.exists` reports as False
    with pytest.raises(OSError) as error:
        fit_lstm(create_sampler("lstm"), path)
    assert error.value.errno == errno.ELOOP
    assert path.is_symlink()
