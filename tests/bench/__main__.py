import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from tests.bench.harness import Bench, hardware

NAMES = [
    "cov",
    "pagerank",
    "color",
    "sort",
    "text",
    "budget",
    "startup",
    "reporting",
    "floors",
    "kernels",
]
NAMES += ["faults", "network", "scaling", "projection", "tls"]
NAMES += [f"graph-{name}" for name in ("huge", "small", "grid", "updates", "files", "mining")]
NAMES += [f"sort-{name}" for name in ("events", "cold", "parquet", "table", "huge", "kinds")]
NAMES += [f"cov-{name}" for name in ("zstd", "kernel", "accuracy", "wide", "tall", "cold", "numpy")]
NAMES += ["cov-parquet", "cov-sharded", "cov-spearman"]
NAMES += ["cov-sparse", "cov-int8"]
NAMES += ["pca", "transform", "solve"]


def main():
    parser = argparse.ArgumentParser("python -m tests.bench")
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--quick", action="store_true", help="a small input, to try the benchmark")
    parser.add_argument("--folder", help="where the data goes (default: the temporary folder)")
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the cases' labels")
    arguments = parser.parse_args()
    print(f"hardware: {hardware(arguments.device)}", flush=True)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(arguments.device, arguments.quick, Path(folder), arguments.only)
        import_module(f"tests.bench.{arguments.name.replace('-', '_')}").run(bench)


if __name__ == "__main__":
    main()
