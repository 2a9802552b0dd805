import typer


def sync() -> None:
    """Send MLflow the runs that it has missed."""
    from thriftseg.tracking.uploader import upload_all

    raise typer.Exit(0 if upload_all() else 1)
