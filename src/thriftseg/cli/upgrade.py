def upgrade() -> None:
    """Bring the study in this folder up to this version. Its settings, splits and results are kept."""
    from thriftseg.project.upgrade import upgrade_study

    upgrade_study()
