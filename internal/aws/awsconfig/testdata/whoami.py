"""Runs `aws sts get-caller-identity` for many set-ups in one process, as the CLI is slow to start.

Reads a JSON list of {"Env": {...}, "Args": [...]}, and prints a list of {"ARN", "Host", "Authorization"}.
The ARN is "" for a failure, and the other two are those of the last request.
"""

import contextlib
import functools
import gc
import io
import ipaddress
import json
import os
import sys
from urllib.parse import urlsplit


def allow_only_loopback(event, args):
    """Ends the process before any other lookup or connection. The CLI would swallow an exception."""
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = args[0]
    elif event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        host = args[1][0]
    else:
        return
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback:
            return
    print(f"stopped before {event} for {host}, which is not loopback", file=sys.__stderr__, flush=True)
    os._exit(1)


sys.addaudithook(allow_only_loopback)

from awscli.clidriver import create_clidriver
from botocore.loaders import JSONFileLoader

# Most of a run goes on reading the API models, which are the same each time.
JSONFileLoader.load_file = staticmethod(functools.cache(JSONFileLoader().load_file))
gc.disable()

data_path = os.environ["AWS_DATA_PATH"]  # Importing the CLI sets it.
answers = []


def note(request, **_):
    answers[-1].update(Host=urlsplit(request.url).netloc, Authorization=request.headers["Authorization"].decode())


for run in json.load(sys.stdin):
    os.environ.clear()
    os.environ.update(run["Env"], AWS_DATA_PATH=data_path)
    args = ["sts", "get-caller-identity", "--query", "Arn", "--output", "text", *run["Args"]]
    output = io.TextIOWrapper(io.BytesIO(), write_through=True)
    answers.append({})
    try:
        with contextlib.redirect_stdout(output):
            driver = create_clidriver(args)
            driver.session.register("before-send.sts.GetCallerIdentity", note)
            failed = driver.main(args)
    except Exception as error:
        print(error, file=sys.stderr)
        failed = True
    answers[-1]["ARN"] = "" if failed else output.buffer.getvalue().decode().strip()
print(json.dumps(answers))
