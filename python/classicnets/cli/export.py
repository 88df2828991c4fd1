"""`classicnets export`."""

import click

from classicnets.cli import options, reports


@click.command(short_help="Write a model as an ONNX file.")
@click.argument("model", type=options.MODEL)
@click.option(
    "--output",
    "-o",
    required=True,
    type=click.Path(dir_okay=False),
    metavar="FILE",
    help="The .onnx file to write.",
)
@click.option(
    "--dtype",
    type=click.Choice(["float32", "float64"]),
    help="The type of the input X. The default is that of the training data.",
)
def export(model: str, output: str, dtype: str | None) -> None:
    """Write MODEL, with its scaling, as an ONNX graph. Its columns must be numeric.

    \b
    Examples:
      classicnets export model.safetensors -o model.onnx
      classicnets export model.safetensors --dtype float32 -o model.onnx
    """
    options.refuse_overwriting(output, [model])
    if not output.lower().endswith(".onnx"):
        raise click.UsageError(f"{output}: the output's name must end in .onnx.")
    options.import_scikit_learn()

    from classicnets import load, to_onnx
    from classicnets.jobs.model import TableModel
    from classicnets.tables import names, writing

    loaded = load(model)
    exported = to_onnx(loaded, dtype)
    with writing.output(output) as file:
        file.write(exported.SerializeToString())

    from onnx.helper import tensor_dtype_to_np_dtype

    element = tensor_dtype_to_np_dtype(exported.graph.input[0].type.tensor_type.elem_type)
    columns = TableModel.around(loaded).feature_names_in_
    reports.show(
        [
            f"Input: X, {element}, with the columns {names.listed(columns)}",
            f"Outputs: {', '.join(result.name for result in exported.graph.output)}",
            f"Saved {output}.",
        ]
    )
