"""Run a job in a process of its own, so that it inherits no compiled code and no memory."""

import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory


def in_fresh_process(job, *, empty_cache=False, cpu_only=False, **arguments):
    """Call ``job``, named as "module.function" under jobs/. Arguments and result travel as JSON."""
    print(f"Running {job} {arguments}", file=sys.stderr, flush=True)
    with TemporaryDirectory() as scratch:
        result = Path(scratch) / "result.json"
        environment = os.environ | (_cache_variables(scratch) if empty_cache else {})
        environment |= {"JAX_PLATFORMS": "cpu"} if cpu_only else {}
        command = [sys.executable, __file__, job, json.dumps(arguments), result]
        # Whatever the job prints must stay out of the Markdown.
        subprocess.run(command, env=environment, stdout=sys.stderr, check=True)
        return json.loads(result.read_text())


def _cache_variables(folder):
    flags = [os.environ.get("PYTENSOR_FLAGS"), f"base_compiledir={folder}/pytensor"]
    return {"PYTENSOR_FLAGS": ",".join(filter(None, flags)), "NUMBA_CACHE_DIR": f"{folder}/numba"}


def _run_job(job, arguments, result):
    sys.path.append(str(Path(__file__).resolve().parents[1]))
    module, function = job.split(".")
    figures = getattr(import_module(f"jobs.{module}"), function)(**json.loads(arguments))
    Path(result).write_text(json.dumps(figures))


if __name__ == "__main__":
    _run_job(*sys.argv[1:])
