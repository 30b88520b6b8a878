"""Imports the modules named as arguments, then forks a rank for each line of input.

A line is JSON with argv, env and socket. The rank's output goes to that socket,
whose credentials give the test its pid. Ranks are not reaped, so that their status
stays in /proc.
"""

import importlib
import json
import os
import runpy
import socket
import sys

for module in sys.argv[1:]:
    importlib.import_module(module)

for line in sys.stdin:
    if os.fork() == 0:
        request = json.loads(line)
        os.setsid()
        output = socket.socket(socket.AF_UNIX)
        output.connect(request["socket"])
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.environ.update(request["env"])
        sys.argv = request["argv"]
        runpy.run_path(sys.argv[0], run_name="__main__")
        break
