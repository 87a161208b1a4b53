// The kernels of strong components and subgraphs. _kernels.py says what each computes.

#include "../../engine/groups.cuh"

typedef unsigned long long Bits;

// A bit that is lost in a race is set again by the next pass, which the change calls for.
extern "C" __global__ void spread(PARTITION, unsigned char* marks, unsigned* changed) {
    UNBUNDLE
    bool any_changed = false;
    for_each_edge(EDGES, [&](unsigned source, unsigned target, Index) {
        const unsigned behind = marks[source], ahead = marks[target];
        if (behind & ~ahead & 1) marks[target] = ahead | 1, any_changed = true;
        if (ahead & ~behind & 2) marks[source] = behind | 2, any_changed = true;
    });
    if (any_changed) *changed = 1;
}

extern "C" __global__ void widen(PARTITION, unsigned char* marks, unsigned* changed) {
    UNBUNDLE
    bool any_changed = false;
    for_each_edge(EDGES, [&](unsigned source, unsigned target, Index) {
        const unsigned behind = marks[source];
        if (behind + marks[target] == 1) marks[behind ? target : source] = 2, any_changed = true;
    });
    if (any_changed) *changed = 1;
}

__device__ void raise_to(Bits* pick, unsigned high, unsigned low) {
    const Bits offer = Bits(high) << 32 | low;
    if (*pick < offer) atomicMax(pick, offer);
}

extern "C" __global__ void pick_edges(PARTITION, const unsigned char* marks, const unsigned* groups,
                                      const unsigned* depths, Bits* inward, Bits* outward) {
    UNBUNDLE
    for_each_edge(EDGES, [&](unsigned from, unsigned to, Index) {
        if (marks[to] == 3 || marks[from] != marks[to]) return;
        const unsigned source = groups[from], target = groups[to];
        if (source == target || depths[source] < depths[target]) return;
        raise_to(inward + target, depths[source] + 1, source);
        raise_to(outward + source, ~depths[target], target);
    });
}
