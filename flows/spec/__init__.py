"""How a flow is declared: `@flow`, its `FlowSpec`, and the kinds of option.

`outcore --help` uses this folder, so importing it imports nothing but the standard library.
"""

from ._catalog import commands
from ._kinds import (
    Cells,
    Choice,
    ChoiceOrNumber,
    Data,
    FloatType,
    Function,
    Name,
    NameOrFile,
    Names,
    Number,
    Option,
    Switch,
    Switches,
    Whole,
    choice,
    whole_number,
)
from ._options import WHERE, GraphOptions, Options, PathLike, VertexOptions
from ._spec import COMMON, OF_EDGES, Call, FlowSpec, flow, spec_of

__all__ = [
    "COMMON",
    "OF_EDGES",
    "WHERE",
    "Call",
    "Cells",
    "Choice",
    "ChoiceOrNumber",
    "Data",
    "FloatType",
    "FlowSpec",
    "Function",
    "GraphOptions",
    "Name",
    "NameOrFile",
    "Names",
    "Number",
    "Option",
    "Options",
    "PathLike",
    "Switch",
    "Switches",
    "VertexOptions",
    "Whole",
    "choice",
    "commands",
    "flow",
    "spec_of",
    "whole_number",
]
