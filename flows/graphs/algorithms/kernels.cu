// The algorithms' own kernels. _kernels.py says what each computes.

#include "../engine/groups.cuh"

#ifndef REAL
#define REAL float
#endif

typedef unsigned long long Bits;

// PageRank. A thread keeps to one column, and takes every `rows`-th vertex.

extern "C" __global__ void update_ranks(REAL* ranks, const REAL* degrees, Index vertices,
                                        Index width, Index rows, double scale, double base,
                                        REAL* shares, double* totals) {
    const Index column = thread_number() % width, first = thread_number() / width;
    double change = 0, dangling = 0;
    for (Index vertex = first; first < rows && vertex < vertices; vertex += rows) {
        const Index place = vertex * width + column;
        const double rank = base + scale * ranks[place], degree = degrees[vertex];
        const double parts = degree ? degree : 1;
        const REAL share = REAL(rank / parts);
        change += fabs(double(share) - double(shares[place])) * parts;
        if (!degree) dangling += rank;
        ranks[place] = REAL(rank);
        shares[place] = share;
    }
    for (int reach = 16; reach && width == 1; reach /= 2) {
        change += __shfl_down_sync(ALL, change, reach);
        dangling += __shfl_down_sync(ALL, dangling, reach);
    }
    if (width > 1 || threadIdx.x % 32 == 0) {
        atomicAdd(totals + column, change);
        atomicAdd(totals + width + column, dangling);
    }
}

// Components. A parent that is read late is still an ancestor, and only a root's is swapped.

__device__ unsigned root_of(unsigned* parents, unsigned vertex) {
    unsigned parent = parents[vertex], above;
    while ((above = parents[parent]) != parent) {
        parents[vertex] = above;
        vertex = parent;
        parent = above;
    }
    return parent;
}

__device__ void unite(unsigned* parents, unsigned one, unsigned other) {
    one = root_of(parents, one);
    other = root_of(parents, other);
    while (one != other) {
        const unsigned high = max(one, other), low = min(one, other);
        const unsigned found = atomicCAS(parents + high, high, low);
        if (found == high) break;
        one = root_of(parents, found);
        other = low;
    }
}

extern "C" __global__ void plant(Index count, unsigned* parents) {
    if (thread_number() < count) parents[thread_number()] = thread_number();
}

extern "C" __global__ void unite_edges(PARTITION, unsigned* parents) {
    UNBUNDLE
    for_each_edge(EDGES, [&](unsigned source, unsigned target, Index) {
        if (parents[source] != parents[target]) unite(parents, source, target);
    });
}

extern "C" __global__ void unite_pairs(Index count, unsigned* parents, Index first,
                                       const unsigned* others) {
    if (thread_number() < count) unite(parents, first + thread_number(), others[thread_number()]);
}

extern "C" __global__ void measure_trees(Index count, unsigned* parents, Bits* sizes, Bits* totals) {
    const bool inside = thread_number() < count;
    const unsigned root = inside ? root_of(parents, thread_number()) : ALL;
    const unsigned same = __match_any_sync(ALL, root);
    const unsigned roots = __ballot_sync(ALL, inside && root == thread_number());
    if (threadIdx.x % 32 == 0 && roots) atomicAdd(totals, __popc(roots));
    if (inside && threadIdx.x % 32 == __ffs(same) - 1) {
        const Bits size = atomicAdd(sizes + root, __popc(same)) + __popc(same);
        if (size > totals[1]) atomicMax(totals + 1, size);
    }
}

extern "C" __global__ void label_roots(Index count, unsigned* parents, const unsigned* numbers,
                                       const Index* ids, Index* labels) {
    if (thread_number() >= count) return;
    const Index id = ids[thread_number()];
    Index* label = labels + root_of(parents, numbers[thread_number()]);
    if (id < *label) atomicMin(label, id);
}

extern "C" __global__ void label_members(Index count, unsigned* parents, Index* labels) {
    if (thread_number() < count) labels[thread_number()] = labels[root_of(parents, thread_number())];
}

// HyperLogLog counters.

constexpr int TOP_RANK = 36, TALLY_BITS = 48;

__device__ Bits worth(unsigned rank) { return Bits(1) << (rank ? TOP_RANK - rank : TALLY_BITS); }

extern "C" __global__ void count_self(Index rows, unsigned char* registers, Index width,
                                      Index first_vertex, Index first_register, Index count,
                                      Bits seed) {
    const Index row = thread_number();
    const Bits hashed = mix_bits(mix_bits(seed) + first_vertex + row);
    const Index place = Index(hashed >> TALLY_BITS) % count - first_register;
    if (row < rows && 0 <= place && place < width)
        registers[row * width + place] = __ffsll(hashed | Bits(1) << (TOP_RANK - 1));
}

extern "C" __global__ void absorb(Index count, const unsigned* gathered, unsigned* registers,
                                  Index words, Bits* tallies, unsigned* changed) {
    const Index place = thread_number();
    if (place >= count) return;
    const unsigned own = registers[place], raised = __vmaxu4(own, gathered[place]);
    if (raised == own) return;
    Bits more = 0;
    for (int bit = 0; bit < 32; bit += 8) more += worth(raised >> bit & 255) - worth(own >> bit & 255);
    atomicAdd(tallies + place / words, more);
    registers[place] = raised;
    *changed = 1;
}
