// The kernels of centralities. _kernels.py says what each computes, and _state.py gives the layout.

#include "../../engine/groups.cuh"
#include "../../rows/rows.cuh"

constexpr unsigned UNSEEN = ALL;

// A warp takes each visit.
#define VISITS                                                                                     \
    Index size, const Index *frontier, Index level, const Index *starts, const unsigned *entries,  \
        Index first, Index last, Index vertices, unsigned *levels, double *paths, Index *visits,   \
        Bits *count, double *scores, double *squares

extern "C" __global__ void advance(VISITS) {
    if (thread_number() / 32 >= size) return;
    const Index visit = frontier[thread_number() / 32], vertex = visit % vertices;
    if (vertex < first || vertex >= last) return;
    const Row row(starts, entries, first, vertex);
    for (Index entry = threadIdx.x % 32; entry < row.length; entry += 32) {
        const Index other = visit - vertex + row.neighbour(entry);
        const unsigned found = levels[other];
        if (found <= level) continue;
        if (found == UNSEEN && atomicExch(levels + other, level + 1) == UNSEEN)
            visits[atomicAdd(count, 1)] = other;
        atomicAdd(paths + other, paths[visit]);
    }
}

extern "C" __global__ void retreat(VISITS) {
    if (thread_number() / 32 >= size) return;
    const Index visit = frontier[thread_number() / 32], vertex = visit % vertices;
    if (vertex < first || vertex >= last) return;
    const Row row(starts, entries, first, vertex);
    double shares = 0;
    for (Index entry = threadIdx.x % 32; entry < row.length; entry += 32) {
        const Index other = visit - vertex + row.neighbour(entry);
        if (levels[other] == level + 1) shares += paths[other];
    }
    shares = Team(32).sum(shares);
    if (threadIdx.x % 32) return;
    const double dependency = shares * paths[visit];
    paths[visit] = (1 + dependency) / paths[visit];
    atomicAdd(scores + vertex, dependency);
    atomicAdd(squares + vertex, dependency * dependency);
}

extern "C" __global__ void multiply_back(PARTITION, const double* values, double* sums) {
    UNBUNDLE
    for_each_edge(EDGES, [&](unsigned source, unsigned target, Index edge) {
        atomicAdd(sums + source, weight_of(packed, nbytes, edge) * values[target]);
    });
}
