"""MLflow's pages on loopback, and links into them."""

import os
import sys
from urllib.parse import urlencode

from thriftseg.console import say
from thriftseg.tracking.courier import deliver_all
from thriftseg.tracking.store import public_uri, tracking_uri


def comparison_links(server: str) -> dict[str, str]:
    """For each experiment, latest first, the charts of its finished fine-tunings, best first."""
    from thriftseg.tracking.delivery import connect

    view = urlencode(
        {
            "workflowType": "machine_learning",
            "searchFilter": "tags.stage = 'finetune' AND attributes.status = 'FINISHED'",
            "orderByKey": "metrics.`miou/val`",
            "orderByAsc": "false",
            "compareRunsMode": "CHART",
        }
    )
    experiments = connect().search_experiments(filter_string="name != 'Default'", order_by=["last_update_time DESC"])
    return {found.name: f"{server}/#/experiments/{found.experiment_id}/runs?{view}" for found in experiments}


def serve(port: int) -> None:
    deliver_all()
    is_remote = tracking_uri().startswith("http")
    for name, link in comparison_links(public_uri() if is_remote else f"http://127.0.0.1:{port}").items():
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
