"""A saved model, and an input's variables in the model's order."""

from ....chunked import InputError, Matrix, Table
from ....chunked.arrays import Source
from ....chunked.errors import listing
from ....chunked.formats import Stream
from ....chunked.stores import item_type, matrix_grids
from ...core import Context, Input
from ...io import column_names
from ..covariance import Samples, rearranged, require_markers, samples_of


def open_model(model: Input, flow: str) -> Matrix:
    """The store of a result of this flow."""
    found = model.data
    if not isinstance(found, Matrix) or found.facts.get("flow") != flow:
        raise InputError(f"--model {model.name} is not a result of {flow} that was saved as .zarr.")
    if found.facts.get("method") == "spearman" or found.facts.get("ranks"):
        raise InputError(f"--model {model.name} was made from ranks, which new rows do not have.")
    return found


def matching_samples(
    context: Context, input: Input, by_rows: bool, model: Matrix, model_name: str
) -> Source:
    """The input's observations of the model's variables: by name if both have names."""
    require_markers(input, model.facts, f"--model {model_name}")
    wanted = [str(name) for name in model.names or ()]
    own = [] if by_rows else column_names(input.data)
    picked = wanted and own != wanted and set(wanted) <= set(own)
    columns = wanted if picked else None
    if not wanted and not by_rows:
        columns = _embedding_column(input)
    samples = samples_of(context, input, by_rows, columns)
    if samples.source.dtype.kind == "c":
        raise InputError(f"{input.name} is complex, and --model {model_name} is for real numbers.")
    if not samples.source.shape[0]:
        raise InputError(f"{input.name} has no rows.")
    _check_grids(input, samples, model, model_name)
    if not wanted and set(map(str, samples.names or ())) == set(numbers := _numbers(model)):
        wanted = numbers
    if wanted and samples.names:
        places = {str(name): place for place, name in enumerate(samples.names)}
        if absent := [name for name in wanted if name not in places]:
            raise InputError(
                f"{input.name} lacks the variables {listing(absent)} of --model {model_name}."
            )
        return rearranged(samples.source, [places[name] for name in wanted])
    if (count := samples.source.shape[1]) != model.shape[-1]:
        raise InputError(
            f"{input.name} has {count:,} variables, and --model {model_name} {model.shape[-1]:,}."
        )
    if wanted or samples.names:
        unnamed = input.name if wanted else f"--model {model_name}"
        context.notice(f"{unnamed} has no names for its variables, so they are matched in order.")
    return samples.source


def _numbers(model: Matrix) -> list[str]:
    """What unnamed variables are called, as in a frame that was made from an array."""
    return [str(place) for place in range(model.shape[-1])]


def _embedding_column(input: Input) -> list[str] | None:
    """A table's only column of lists. Its items have no names, unlike an `id` beside them."""
    if not isinstance(input.data, Table | Stream):
        return None
    lists = [field.name for field in input.data.schema if item_type(field.type)]
    return lists if len(lists) == 1 else None


def _check_grids(input: Input, samples: Samples, model: Matrix, model_name: str) -> None:
    """A field's variables have no names, but they have places."""
    own, theirs = samples.grid, matrix_grids(model)[1]
    if not own or not theirs or (samples.names and model.names):
        return
    if own.differs_from(theirs):
        raise InputError(
            f"{input.name} is on another grid than --model {model_name}. Give its dimensions the "
            "same order and the same coordinates."
        )
