"""`gaugewise contacts`: predict, train and evaluate."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gaugewise.cli.batch import executor_for, worker_options
from gaugewise.cli.options import Given, check_image, seed_option
from gaugewise.core.contacts import METHODS
from gaugewise.core.errors import InputError
from gaugewise.core.files import atomic_path, check_output, write_csv

if TYPE_CHECKING:
    from gaugewise.contacts.families import Family

_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_COUNT = click.IntRange(min=1)
_POSITIVE = click.FloatRange(min=0, min_open=True)
_SHALLOW = 100

_method = click.option(
    "--method", type=click.Choice(METHODS), default=METHODS[0], help="How couplings are fitted."
)
_parameters = click.option(
    "--parameters", type=_INPUT, help="A file from `contacts train`, in place of the one shipped."
)


@click.group(context_settings={"show_default": True})
def contacts() -> None:
    """Predict residue contacts from a multiple sequence alignment."""


@contacts.command()
@click.argument("path", metavar="ALIGNMENT", type=_INPUT)
@click.option("--out", type=_OUTPUT, required=True, help="CSV of i, j, probability, apc and more.")
@click.option("--structure", type=_INPUT, help="A PDB or mmCIF file to compare with.")
@click.option("--chain", help="The structure's chain. By default, the one most like the query.")
@click.option("--distances", is_flag=True, help="Add the posterior distance and its 95% interval.")
@click.option("--plot", type=_OUTPUT, help="Also draw the contact map, as PNG, PDF or SVG.")
@click.option("--rr", type=_OUTPUT, help="Also write CASP's RR format.")
@click.option("--min-separation", type=_COUNT, default=1, help="List pairs with j - i from this.")
@click.option("--first-position", type=int, default=1, help="The query's first residue number.")
@click.option("--alphabet", type=click.Choice(["protein", "rna"]), help="By default, detected.")
@_method
@_parameters
@seed_option
def predict(path: Path, out: Path, **options: Any) -> None:
    """Give each pair of the query's residues a probability of contact.

    ALIGNMENT is aligned FASTA, A3M, A2M, Stockholm or one sequence a line, gzipped or not. Its
    first sequence is the query.
    """
    plot, rr = options["plot"], options["rr"]
    outputs = [each for each in (out, plot, rr) if each]
    if len({each.resolve() for each in outputs}) < len(outputs):
        raise InputError("--out, --plot and --rr must name different files.")
    for output in outputs:
        check_output(output, path, *filter(None, (options["structure"], options["parameters"])))
    check_image(plot)

    from gaugewise import contacts as api
    from gaugewise.analytic.contacts.metrics import top_precision

    alignment = api.read_alignment(path, options["alphabet"], options["first_position"])
    if not alignment.is_protein and (rr or options["distances"]):
        raise InputError("--rr and --distances need a protein alignment, and this one is RNA.")
    structure = None
    if options["structure"]:
        structure = api.read_structure(options["structure"], alignment, options["chain"])
    prediction = api.predict(alignment, options["parameters"], options["method"], options["seed"])
    table = prediction.table(structure, options["distances"], options["min_separation"])
    write_csv(table.round(7), out)
    if rr:
        prediction.write_rr(rr, path.name.partition(".")[0])
    if plot:
        with atomic_path(plot) as scratch:
            api.plot_contacts(prediction, structure).savefig(scratch, dpi=150)

    click.echo(f"{alignment.description}. Wrote {len(table):,} pairs to {out}.")
    if not alignment.is_protein:
        click.echo("Read as RNA: `probability` is empty, so rank pairs by `apc`.", err=True)
    elif alignment.effective_depth < _SHALLOW:
        click.echo("The alignment is shallow: the probabilities lean on the prior.", err=True)
    elif (clipped := prediction.evidence.clipped.mean()) > 0.05:
        click.echo(f"The repair of q' clipped {clipped:.0%} of a pair's mass on average.", err=True)
    if structure is not None:
        near, far = (
            top_precision(alignment, prediction.probability, structure.distances, separation)
            for separation in (6, 24)
        )
        click.echo(
            f"Chain {structure.chain} matches {structure.n_matched} residues at "
            f"{structure.identity:.0%} identity. Top-L precision: {near:.3f} at separation 6 or "
            f"more, {far:.3f} at 24 or more."
        )


@contacts.command()
@click.argument("folder", type=_FOLDER)
@click.option("--out", type=_OUTPUT, required=True, help="The parameters, as gzipped JSON.")
@click.option("--split", default="train", help="Use the rows of index.csv with this split.")
@click.option("--components", type=click.IntRange(min=2), help="Gaussians in the mixture [3].")
@click.option("--pairs-per-class", type=_COUNT, help="Most pairs for the mixture [10000].")
@click.option("--non-contact-distance", type=click.FloatRange(min=8), help="In angstroms [8].")
@click.option("--min-diversity", type=float, help="Least sqrt(sequences) / length [0.3].")
@click.option("--precision-sd", type=_POSITIVE, help="Scale of the penalty on precisions [100].")
@click.option("--stages", type=click.IntRange(min=0), help="Stacked stages [3].")
@click.option("--trees", type=_COUNT, help="Trees in each learner [250].")
@click.option("--folds", type=click.IntRange(min=2), help="Folds for cross-fitting [4].")
@_method
@seed_option
@worker_options
def train(folder: Path, out: Path, split: str, placing: Given, **settings: Any) -> None:
    """Learn parameters from families of known structure.

    FOLDER holds index.csv (id, and optionally split and group), and for each id an alignment and
    a structure, such as ID.a3m and ID.pdb.
    """
    import pandas as pd

    from gaugewise import contacts as api

    given = {name: value for name, value in settings.items() if value is not None}
    families = _families(folder, split, out)
    with executor_for(placing) as executor:
        parameters = api.train(families, api.Settings(**given), executor)
    parameters.save(out)
    figures = pd.DataFrame(parameters.training["cross_validated_precision"]).T
    click.echo(f"Cross-validated precision:\n{figures.round(3).to_string()}\nWrote {out}.")


@contacts.command()
@click.argument("folder", type=_FOLDER)
@click.option("--out", type=_OUTPUT, help="Also write each family's precisions as CSV.")
@click.option("--split", default="test", help="Use the rows of index.csv with this split.")
@_method
@_parameters
@worker_options
def evaluate(
    folder: Path, out: Path | None, split: str, method: str, parameters: Path | None, placing: Given
) -> None:
    """Measure precision and calibration on a FOLDER of families, laid out as for training."""
    from gaugewise import contacts as api

    families = _families(folder, split, out, parameters)
    used = api.Parameters.load(parameters) if parameters else api.shipped_parameters()
    if seen := {family.name for family in families} & set(used.training["families"]):
        click.echo(f"{len(seen)} of these families were trained on, which flatters them.", err=True)
    with executor_for(placing) as executor:
        evaluation = api.evaluate(families, used, method, executor)
    if out:
        write_csv(evaluation.precision, out)
    click.echo(evaluation.summary.round(3).to_string(na_rep=""))


def _families(folder: Path, split: str, out: Path | None, *inputs: Path | None) -> list[Family]:
    """The families of one split, once `out` is known to replace no family's file."""
    from gaugewise.contacts.families import family_files, read_families

    if out:
        check_output(out, *family_files(folder), *filter(None, inputs))
    return read_families(folder.absolute(), split)  # Workers may start elsewhere.
