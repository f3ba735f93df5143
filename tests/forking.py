"""Start `egm` commands by forking a process that has made their imports, which take seconds."""

import atexit
import json
import os
import signal
import subprocess
import sys
import time
from functools import cache
from importlib import import_module

_IMPORTS = (
    "egm_service.api.app",
    "egm_service.cli.serving",
    "egm_service.local.supervisor",
    "egm_worker.keeper",
    "egm_worker.running",
    "celery.apps.worker",
    "celery.concurrency.prefork",
    "celery.worker.consumer",
)


class Forked:
    """What the tests use of subprocess.Popen. It leads a session of its own."""

    def __init__(self, arguments, environment, log):
        self.returncode = None
        self.pid = _ask([arguments, environment, str(log)])

    def poll(self):
        if self.returncode is None:
            self.returncode = _ask(self.pid)
        return self.returncode

    def wait(self, seconds=60):
        deadline = time.monotonic() + seconds
        while self.poll() is None:
            assert time.monotonic() < deadline, f"Process {self.pid} has not ended"
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)


@cache
def _parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-P", __file__], text=True, **pipes)
    atexit.register(process.communicate)
    return process


def _ask(request):
    print(json.dumps(request), file=_parent().stdin, flush=True)
    return json.loads(_parent().stdout.readline())


def _serve():
    """A request is a command to start, or the id of one whose status is wanted."""
    for name in _IMPORTS:
        import_module(name)
    for request in map(json.loads, sys.stdin):
        if isinstance(request, int):
            ended, status = os.waitpid(request, os.WNOHANG)
            print(json.dumps(os.waitstatus_to_exitcode(status) if ended else None), flush=True)
        elif not os.fork():
            _become(*request)


def _become(arguments, environment, log):
    os.setsid()
    print(os.getpid(), flush=True)
    with open(os.devnull) as nothing, open(log, "a") as output:
        for number, file in enumerate((nothing, output, output)):
            os.dup2(file.fileno(), number)
    os.environ.clear()
    os.environ.update(environment)
    import_module("egm_service.cli").main(arguments, prog_name="egm")


if __name__ == "__main__":
    _serve()
