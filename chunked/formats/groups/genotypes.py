"""VCF Zarr's calls as dosages: how many of each call's alleles are not the reference."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Source, Transposed, View, as_2d, pooled, with_markers
from ...errors import InputError

CALLS = "call_genotype"  # variants x samples x ploidy
DIMENSIONS: tuple[str, ...] = "variants", "samples", "ploidy"
LABELS = {"variants": "variant_id", "samples": "sample_id"}
COORDINATES = "variant_contig", "variant_position", *LABELS.values()
_MISSING, _PADDING = -1, -2


def observation_axis(name: object, wanted: str | None) -> int:
    """The dimension that `--observations` names. Either may be meant, so there is no default."""
    if wanted not in DIMENSIONS[:2]:
        raise InputError(
            f"{name} is variants by samples. Pass --observations samples to compare variants, as "
            "for linkage or PCA, or --observations variants to compare samples."
        )
    return DIMENSIONS.index(wanted)


def dosages(calls: Source, ploidy: int, axis: int) -> Source:
    """With the rows along `axis`, from `calls` whose last two dimensions are flattened."""
    source = with_markers(_Dosages(calls, ploidy), [_MISSING])
    return Transposed(source) if axis else source


@dataclass(frozen=True)
class _Dosages(View):
    """A call is missing if any of its alleles is, or if it has none."""

    ploidy: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0], self.source.shape[1] // self.ploidy

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("int8")

    @property
    def grain(self) -> tuple[int, int]:
        return self.source.grain[0], max(1, self.source.grain[1] // self.ploidy)

    def overhead(self, nbytes: int) -> int:
        stored = nbytes * self.ploidy * self.source.dtype.itemsize
        return stored + 4 * nbytes + self.source.overhead(stored)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        out = as_2d(out)
        calls = pooled((len(out), out.shape[1] * self.ploidy), self.source.dtype)
        self.source.read(calls, row, column * self.ploidy)
        counts, missing = np.zeros(out.shape, "int8"), calls[:, :: self.ploidy] == _PADDING
        for allele in range(self.ploidy):
            alleles = np.ascontiguousarray(calls[:, allele :: self.ploidy])
            counts += alleles > 0
            missing |= alleles == _MISSING
            if alleles.dtype.kind == "f":  # xarray has masked them
                missing |= np.isnan(alleles)
        counts[missing] = _MISSING
        out[...] = counts
