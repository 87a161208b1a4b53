"""Which array of a group the user means, and how it is read."""

from ...errors import InputError, listing
from ...stores import Matrix, Table
from .._options import TextOptions
from . import genotypes
from ._anndata import is_anndata, layer_member, open_anndata, open_sparse, sparse_format
from ._fields import open_field
from ._nodes import Node

_CELLS_BY_ROW = "X", "layers/", "raw/X", "obsm/", "obsp/"  # of AnnData's members


def open_node(node: Node, options: TextOptions) -> Matrix | Table:
    _check_exists(node)
    described = node.describe()
    if is_anndata(node, described):
        return _open_cells(node, layer_member(node, options.layer), options)
    if described.shape is None and not sparse_format(described):
        node = node / (options.layer or _only_array(node, options))
        _check_exists(node)
        described = node.describe()
    elif options.layer is not None:
        raise InputError(f"--layer: {node} is one array, and has no layers.")

    root = Node(node.root, "", node.hdf5)
    if node.name.startswith(_CELLS_BY_ROW) and is_anndata(root, root.describe()):
        return _open_cells(root, node.name, options)
    if sparse_format(described):
        _refuse_observations(node, options)
        return Matrix(open_sparse(node, described))
    if described.shape is None:
        raise _not_one_array(node)
    return open_field(node, described, options.observations)


def _open_cells(root: Node, member: str, options: TextOptions) -> Matrix:
    _refuse_observations(root, options)
    return open_anndata(root, member)


def _refuse_observations(node: Node, options: TextOptions) -> None:
    if options.observations is not None:
        raise InputError(
            f"--observations: the rows of {node} are its observations. To turn it, pass "
            "--variables rows."
        )


def _check_exists(node: Node) -> None:
    if node.name and not node.exists():
        _check_exists(node.parent)
        is_group = node.parent.describe().shape is None
        inside = listing(node.parent.members() if is_group else []) or "nothing"
        raise InputError(f"{node.parent} has no {node.last_name!r}. It holds {inside}.")


def _only_array(group: Node, options: TextOptions) -> str:
    """The one array that could be meant: coordinates and their bounds do not count."""
    if (group / genotypes.CALLS).exists():
        return genotypes.CALLS
    members = group.described_members()
    helpers = {
        name
        for each in members.values()
        for key in ("bounds", "climatology", "coordinates")
        for name in each.text(key).split()
    }
    # What is a group, or has no dimensions' names, may hold or be the data as well.
    candidates = [
        name
        for name, each in members.items()
        if name not in helpers and each.shape != () and "CLASS" not in each.attributes
        if not (each.dimensions and len(each.dimensions) == 1)
    ]
    if len(candidates) != 1 or not (group.hdf5 or options.observations):
        raise _not_one_array(group)
    return candidates[0]


def _not_one_array(group: Node) -> InputError:
    kind = "an HDF5" if group.hdf5 else "a Zarr"
    return InputError(
        f"{group} is {kind} group that holds {listing(group.members()) or 'nothing'}. Name one "
        f"array inside it, as {group.last_name}/NAME or with --layer."
    )
