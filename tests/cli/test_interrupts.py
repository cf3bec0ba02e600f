"""Ctrl-C, with and without a checkpoint."""

import signal

import pytest
from support import after, launch, power_law

from gridfactor import Stopped
from gridfactor.families import configure
from gridfactor.grid import alarm
from gridfactor.jobs.fit import Watchers, fit


@pytest.fixture(autouse=True)
def in_the_foreground():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def fit_until_ctrl_c(**given):
    watchers = Watchers([lambda *_: signal.raise_signal(signal.SIGINT)])
    fit(configure("als", {"k": 3} | given), power_law(47, 31), None, watchers=watchers)


def test_ctrl_c_writes_the_checkpoint(tmp_path):
    with pytest.raises(Stopped, match="on SIGINT, after iteration 1"):
        fit_until_ctrl_c(checkpoint=tmp_path / "c")
    assert (tmp_path / "c").exists()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_without_a_checkpoint_is_a_keyboard_interrupt():
    with pytest.raises(KeyboardInterrupt):
        fit_until_ctrl_c()


def test_a_second_ctrl_c_does_not_wait_but_an_echo_of_the_first_does(monkeypatch):
    with alarm.listening():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        monkeypatch.setattr(alarm, "_ECHO", 0)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_a_background_job_goes_on_ignoring_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with alarm.listening() as listener:
        signal.raise_signal(signal.SIGINT)
    assert not listener.heard


@pytest.mark.parametrize(
    ("raised", "last_line"),
    [("KeyboardInterrupt", "gridfactor: interrupted"), ("EOFError", "EOFError")],
)
def test_only_an_interrupt_is_called_one(raised, last_line):
    text = f"import gridfactor.cli.info as i\ndef fail(**_): raise {raised}\ni.info.callback = fail"
    errors = launch(*after(text), "info", "m.h5", status=1).stderr
    assert errors.strip().splitlines()[-1] == last_line
