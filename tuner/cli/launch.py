import click
@click.group()
def launch() -> None:
    """Run on a cluster."""
