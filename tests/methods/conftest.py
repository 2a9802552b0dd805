import pytest

from thriftseg.pipeline.in_process import own_root, run_study
from thriftseg.pipeline.smoke import tiny_params
from thriftseg.settings.parsing import assigned, overlay
from thriftseg.studies.params import settings_from


def tiny(study, *assignments):
    return settings_from(overlay(tiny_params(study), assigned(list(assignments))))


@pytest.fixture(scope="module")
def plan_of(request, tmp_path_factory):
    """Prepares the module's STUDY up to its first training, and gives any stage's plan under other settings."""
    study, last_stage, *base = request.module.STUDY
    with own_root(tmp_path_factory.mktemp("study")):
        run_study(tiny(study, *base), until=last_stage)
        yield lambda stage, *assignments: tiny(study, *base, *assignments).stages()[stage]
