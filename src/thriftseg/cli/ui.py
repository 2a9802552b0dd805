def ui(port: int = 5000) -> None:
    """Serve the study's runs in MLflow, to this machine only."""
    from thriftseg.tracking.ui import serve

    serve(port)
