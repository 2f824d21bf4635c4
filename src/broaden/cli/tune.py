import click


@click.command()
def command() -> None:
    """Find the most diversity within a budget of accuracy."""
