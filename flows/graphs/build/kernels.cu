// Import's kernels. _kernels.py says what each computes, and docs/formats.md gives the packed layout.

#include "../engine/groups.cuh"

typedef unsigned long long Key, Count;

// One lane's edge, and the three words of bit planes that its step makes.
struct Encoded {
    unsigned target = 0, gap = 0, length = 0, low, high, starts;

    __device__ Encoded(const Key* keys, Index edges, Index edge) {
        bool starts_row = false;
        if (edge < edges) {
            const Key key = keys[edge], before = keys[max(edge - 1, Index(0))];
            target = key >> 32;
            starts_row = edge == 0 || target != before >> 32;
            gap = starts_row || edge % GROUP == 0 ? key : key - before;
            length = 1 + (gap > 0xff) + (gap > 0xffff) + (gap > 0xffffff);
        }
        low = __ballot_sync(ALL, length == 2 || length == 4);
        high = __ballot_sync(ALL, length > 2);
        starts = __ballot_sync(ALL, starts_row);
    }
};

// Each group's gap bytes and rows.
extern "C" __global__ void measure_groups(const Key* keys, Index edges, unsigned* headers) {
    const Index group = thread_number() / 32;
    if (group * GROUP >= edges) return;
    unsigned bytes = min(Index(GROUP), edges - group * GROUP), rows = 0;
    for (int step = 0; step < STEPS; step++) {
        const Encoded own(keys, edges, group * GROUP + 32 * step + threadIdx.x % 32);
        bytes += __popc(own.low) + 2 * __popc(own.high);
        rows += __popc(own.starts);
    }
    if (threadIdx.x % 32 < 2) headers[2 * group + threadIdx.x % 32] = threadIdx.x % 32 ? rows : bytes;
}

// One warp turns the pairs into their sums over earlier groups, with the totals after the last.
extern "C" __global__ void scan_headers(Key* headers, Index groups) {
    Key carried = 0;
    for (Index first = 0; first <= groups; first += 32) {
        const Index group = first + threadIdx.x;
        const Key own = group < groups ? headers[group] : 0;
        Key sum = own;
        for (int reach = 1; reach < 32; reach *= 2) {
            const Key other = __shfl_up_sync(ALL, sum, reach);
            if (threadIdx.x >= reach) sum += other;
        }
        if (group <= groups) headers[group] = carried + sum - own;
        carried += __shfl_sync(ALL, sum, 31);
    }
}

extern "C" __global__ void pack_groups(const Key* keys, Index edges, const unsigned* headers,
                                       Index rows, unsigned* packed) {
    const Index groups = (edges + GROUP - 1) / GROUP, group = thread_number() / 32;
    if (group >= groups) return;
    unsigned* planes = packed + 2 * groups + 3 * STEPS * group;
    unsigned* targets = packed + (2 + 3 * STEPS) * groups;
    unsigned char* gaps = reinterpret_cast<unsigned char*>(targets + rows);

    const int lane = threadIdx.x % 32;
    const unsigned before = (1u << lane) - 1;
    unsigned byte = headers[2 * group], row = headers[2 * group + 1];
    if (lane < 2) packed[2 * group + lane] = lane ? row : byte;
    for (int step = 0; step < STEPS; step++) {
        const Encoded own(keys, edges, group * GROUP + 32 * step + lane);
        if (lane < 3) planes[STEPS * lane + step] = lane == 0 ? own.low : lane == 1 ? own.high : own.starts;
        if (own.starts >> lane & 1) targets[row + __popc(own.starts & before)] = own.target;
        const unsigned at = byte + lane + __popc(own.low & before) + 2 * __popc(own.high & before);
        for (unsigned each = 0; each < own.length; each++) gaps[at + each] = own.gap >> 8 * each;
        byte += 32 + __popc(own.low) + 2 * __popc(own.high);
        row += __popc(own.starts);
    }
}

extern "C" __global__ void count_edges(PARTITION, Count* in_degrees, Count* out_degrees,
                                       double* out_weights, Count* loops) {
    UNBUNDLE
    for_each_edge(EDGES, [&](unsigned source, unsigned target, Index edge) {
        const unsigned same_row = __match_any_sync(__activemask(), target);
        if (threadIdx.x % 32 == __ffs(same_row) - 1) atomicAdd(in_degrees + target, __popc(same_row));
        atomicAdd(out_degrees + source, 1);
        if (out_weights) atomicAdd(out_weights + source, double(weight_of(packed, nbytes, edge)));
        if (source == target) atomicAdd(loops, 1);
    });
}
