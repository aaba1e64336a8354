"""The `tuner` command. Each subcommand parses, calls one function and prints. Heavy imports wait until then."""

import click

from tuner import __version__
from tuner.cli import comparing, data, inspecting, launch, models, running
from tuner.cli.exits import Tuner


@click.group(cls=Tuner, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="endo-tuner")
def main() -> None:
    """Search for the best recipe for endoscopic exposure correction, and use the model that it trains.

    Start with `tuner demo`.
    """


for command in (
    running.demo,
    data.data,
    running.sweep,
    running.resume,
    launch.launch,
    inspecting.status,
    inspecting.trials,
    inspecting.best,
    inspecting.report,
    inspecting.dashboard,
    inspecting.export,
    models.train,
    models.evaluate,
    comparing.compare,
    models.enhance,
    models.onnx,
):
    main.add_command(command)
