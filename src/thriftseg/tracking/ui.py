"""MLflow's pages on loopback, and links into them."""

import os
import sys
from urllib.parse import urlencode

from thriftseg.errors import ThriftsegError
from thriftseg.runtime.console import say
from thriftseg.tracking.contact import public_cause, why_unreachable
from thriftseg.tracking.store import public_uri, tracking_uri
from thriftseg.tracking.uploader import upload_all


def comparison_links(server: str) -> dict[str, str]:
    """For each experiment, latest first, the charts of its finished fine-tunings on the latest test set, best first."""
    from thriftseg.tracking.mlflow_writer import connect

    links, finished = {}, "tags.stage = 'finetune' AND attributes.status = 'FINISHED'"
    for found in connect().search_experiments(filter_string="name != 'Default'", order_by=["last_update_time DESC"]):
        scored = "tags.test_set LIKE '%' AND attributes.status = 'FINISHED'"
        latest = connect().search_runs([found.experiment_id], scored, max_results=1, order_by=["end_time DESC"])
        view = {
            "workflowType": "machine_learning",
            "searchFilter": finished + "".join(f" AND tags.test_set = '{run.data.tags['test_set']}'" for run in latest),
            "orderByKey": "metrics.`miou/val`",
            "orderByAsc": "false",
            "compareRunsMode": "CHART",
        }
        links[found.name] = f"{server}/#/experiments/{found.experiment_id}/runs?{urlencode(view)}"
    return links


def serve(port: int) -> None:
    is_remote = tracking_uri().startswith("http")
    failure = None if upload_all() else why_unreachable()
    try:
        links = {} if failure else comparison_links(public_uri() if is_remote else f"http://127.0.0.1:{port}")
    except Exception as error:  # every store and transport has its own exceptions
        failure = public_cause(error)
    if failure:
        raise ThriftsegError(f"MLflow at {public_uri()} can't be read ({failure}); see MLFLOW_TRACKING_URI")
    for name, link in links.items():
        say(f"Compare the arms of {name}:\n  {link}")
    if is_remote:
        return
    # Without its job runner and spare workers it starts in half the time and a sixth of the memory.
    environment = os.environ | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PYTHONWARNINGS": "ignore",
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(),
    }
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--uvicorn-opts=--log-level=warning"]
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)
