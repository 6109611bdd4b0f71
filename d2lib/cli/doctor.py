"""`d2lib doctor`."""

import typer

app = typer.Typer()


@app.command()
def doctor() -> None:
    """Report versions, CPU, threads, GPUs and the data folder, and run a short self-test."""
    from d2lib.diagnosis import findings

    for name, finding in findings():
        print(f"{name:<22}{finding}", flush=True)
