"""Looking into the MLflow store."""

from thriftseg.tracking.mlflow_writer import connect


def finished_runs() -> list[str]:
    experiments = [experiment.experiment_id for experiment in connect().search_experiments()]
    return [run.info.run_name for run in connect().search_runs(experiments, "attributes.status = 'FINISHED'")]
