"""Every GPU of one machine, kept for several flows: python one_machine.py EDGES"""

import sys

from outcore import clusters, flows

with clusters.connect():  # a LocalCUDACluster; with no GPU, one worker on the CPU
    graph = flows.import_graph(sys.argv[1], "graph.zarr", overwrite=True)
    print(flows.pagerank(graph).top(10))
    print(flows.components(graph).facts["components"])  # the partitions are still on the cards
