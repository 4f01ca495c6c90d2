import os
import socket
import subprocess
import sys
from functools import partial
from operator import call

import pytest

from gabora.jobs import cluster
from gabora.jobs.cluster import run_all


def name_of(_, error):
    return type(error).__name__


def test_little_work_stays_in_this_process(monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 8)
    assert list(run_all(call, [os.getpid] * 5)) == [os.getpid()] * 5


def test_much_work_spreads_over_the_cores(monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    monkeypatch.setattr(cluster, "_START_SECONDS", 0)
    processes = list(run_all(call, [os.getpid] * 7))
    assert len(processes) == 7
    assert os.getpid() not in processes


def test_an_error_is_raised_unless_it_is_given_a_summary():
    assert list(run_all(int, ["1", "x", "3"], on_error=name_of)) == [1, "ValueError", 3]
    with pytest.raises(ValueError, match="invalid literal"):
        list(run_all(int, ["x"]))


def test_an_input_that_kills_its_process_takes_no_other_with_it():
    inputs = [partial(str, "a"), partial(int, "x"), partial(os._exit, 1), partial(str, "b")]
    assert sorted(run_all(call, inputs, workers=2, on_error=name_of)) == ["ChildProcessError", "ValueError", "a", "b"]


INTERRUPTED = """
import multiprocessing, os, signal, time

if multiprocessing.current_process().name == "SpawnProcess-1":  # it has yet to import torch
    os.killpg(0, signal.SIGINT)
if __name__ == "__main__":
    from gabora.jobs.cluster import run_all

    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        list(run_all(time.sleep, [600, 600], workers=2))
    except KeyboardInterrupt:
        print("stopped")
"""


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_ctrl_c_while_workers_start_stops_them_silently(tmp_path):
    (script := tmp_path / "script.py").write_text(INTERRUPTED)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, start_new_session=True, timeout=200)
    assert (done.stdout, done.stderr) == ("stopped\n", "")


def test_a_scheduler_without_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ValueError, match=r"gabora\[cluster\]"):
        list(run_all(int, ["1"], scheduler="unused"))


def test_a_scheduler_that_does_not_answer_is_reported(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="No Dask scheduler answers"):
            list(run_all(int, ["1"], scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}"))
