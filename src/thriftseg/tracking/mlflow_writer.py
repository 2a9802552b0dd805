"""Turns a log's events into calls to MLflow. Repeating a call after a kill changes nothing."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType

from thriftseg.formats.records import Record
from thriftseg.runtime.files import replacing, text_hash
from thriftseg.tracking.event_log import EVENTS_FILE, read_events
from thriftseg.tracking.relocation import follow_moved_artifacts
from thriftseg.tracking.store import artifact_root, setup_lock, tracking_uri

MAX_KEY_LENGTH = 200


class Receipt(Record):
    store: str
    run_id: str = ""
    offset: int = 0
    status: str = ""


def metric_key(name: str) -> str:
    """`prefix/any text` as a key that MLflow accepts. Different texts stay different."""
    prefix, slash, text = name.partition("/")
    plain = re.sub(r"[^A-Za-z0-9_\- ]", "_", text)[:MAX_KEY_LENGTH]
    return name if plain == text else f"{prefix}{slash}{plain}-{text_hash(text)[:6]}"


def connect() -> MlflowClient:
    return _client(tracking_uri())


@cache
def _client(uri: str) -> MlflowClient:
    with setup_lock():
        follow_moved_artifacts()
        return MlflowClient(uri, registry_uri=uri)


class MlflowWriter:
    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / "receipt.json"
        blank = Receipt(store=text_hash(tracking_uri()))
        kept = Receipt.read(self._file) if self._file.exists() else blank
        is_complete = kept.status == "FINISHED" and kept.offset == (folder / EVENTS_FILE).stat().st_size
        self._receipt = kept if kept.store == blank.store or is_complete else blank

    @property
    def status(self) -> str:
        return self._receipt.status

    def send_new_events(self) -> None:
        events, offset = read_events(self._folder, self._receipt.offset)
        points: list[Metric] = []
        for event in events:
            if event["kind"] == "metrics":
                points += [Metric(metric_key(k), v, event["time"], event["step"]) for k, v in event["values"].items()]
            elif "file" not in event or (self._folder / event["file"]).exists():  # else an earlier store has it
                self._log(points)
                points = []
                getattr(self, f"_on_{event['kind']}")(event)
        self._log(points)
        if events:
            self._note(offset=offset)

    def end(self, status: str, time: int | None = None) -> None:
        connect().set_terminated(self._receipt.run_id, status, time)
        self._note(status=status)

    def _note(self, **changes: object) -> None:
        self._receipt = self._receipt.model_copy(update=changes)
        with replacing(self._file) as file:
            file.write(self._receipt.model_dump_json().encode())

    def _log(self, points: list[Metric]) -> None:
        if points:
            connect().log_batch(self._receipt.run_id, metrics=points)

    def _find(self, experiment: str, tag: str, value: str) -> Any:
        order = ["attributes.start_time DESC"]
        found = connect().search_runs([experiment], f"tags.{tag} = '{value}'", max_results=1, order_by=order)
        return found[0] if found else None

    def _on_start(self, event: dict[str, Any]) -> None:
        client, experiment = connect(), _experiment_id(event["experiment"])
        run = self._find(experiment, "event_log", event["identity"]) or client.create_run(
            experiment, event["time"], {"event_log": event["identity"]}, event["name"]
        )
        client.update_run(run.info.run_id, status="RUNNING")
        new = [Param(name, value) for name, value in event["params"].items() if name not in run.data.params]
        client.log_batch(run.info.run_id, params=new)
        self._note(run_id=run.info.run_id, status="RUNNING")

    def _on_tags(self, event: dict[str, Any]) -> None:
        connect().log_batch(self._receipt.run_id, tags=[RunTag(*tag) for tag in event["values"].items()])

    def _on_artifact(self, event: dict[str, Any]) -> None:
        connect().log_artifact(self._receipt.run_id, str(self._folder / event["file"]))

    def _on_parent(self, event: dict[str, Any]) -> None:
        experiment = connect().get_run(self._receipt.run_id).info.experiment_id
        if parent := self._find(experiment, "fingerprint", event["fingerprint"]):
            link = f"Starts from [{parent.info.run_name}](#/experiments/{experiment}/runs/{parent.info.run_id})."
            self._on_tags({"values": {"pretraining_run": parent.info.run_id, "mlflow.note.content": link}})

    def _on_amendment(self, event: dict[str, Any]) -> None:
        experiment = connect().get_run(self._receipt.run_id).info.experiment_id
        if run := self._find(experiment, "fingerprint", event["fingerprint"]):
            values = {metric_key(name): value for name, value in event["values"].items()}
            new = [Metric(k, v, event["time"], 0) for k, v in values.items() if run.data.metrics.get(k) != v]
            connect().log_batch(run.info.run_id, new, tags=[RunTag(*tag) for tag in event["tags"].items()])
            connect().log_artifacts(run.info.run_id, str(self._folder / event["file"]))

    def _on_model(self, event: dict[str, Any]) -> None:
        from thriftseg.tracking.registry import register_model

        register_model(connect(), self._receipt.run_id, self._folder / event["file"], event["name"])

    def _on_end(self, event: dict[str, Any]) -> None:
        self.end(event["status"], event["time"])


def _experiment_id(name: str) -> str:
    client = connect()
    with setup_lock():
        for experiment in client.search_experiments(ViewType.ALL):
            if experiment.name == name:
                if experiment.lifecycle_stage == "deleted":
                    client.restore_experiment(experiment.experiment_id)
                return str(experiment.experiment_id)
        # The kind makes the UI open its view of training runs rather than of GenAI traces.
        return str(
            client.create_experiment(name, artifact_root(), {"mlflow.experimentKind": "custom_model_development"})
        )
