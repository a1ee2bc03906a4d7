"""Runs `zoo` commands in forks of a process that has loaded TensorFlow, which takes seconds.

`warm.py SOCKET` serves them, and `warm.py SOCKET WORDS...` runs one in the current folder.
"""

import importlib
import json
import os
import socket
import sys
from pathlib import Path


def ask(place, words):
    place.connect(sys.argv[1])
    socket.send_fds(place, [json.dumps([str(Path.cwd()), words]).encode()], [0, 1, 2])
    return int(place.recv(16))


def serve(place):
    place.bind(sys.argv[1])
    place.listen()
    from zoo.cli.main import main
    from zoo.core.runtime import leave_out_keras_3

    leave_out_keras_3()
    importlib.import_module("zoo.runs.samples")
    while True:
        with place.accept()[0] as caller:
            request, streams, *_ = socket.recv_fds(caller, 1 << 16, 3)
            if not (child := os.fork()):
                folder, sys.argv[1:] = json.loads(request)
                os.chdir(folder)
                for number, stream in enumerate(streams):
                    os.dup2(stream, number)
                return main()
            for stream in streams:
                os.close(stream)
            caller.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as place:
        sys.exit(ask(place, sys.argv[2:]) if sys.argv[2:] else serve(place))
