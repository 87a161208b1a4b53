// Decoding packed edges, a warp to a group of 512. docs/formats.md gives the layout.

typedef long long Index;

constexpr int THREADS = 256, GROUP = 512, STEPS = GROUP / 32;
constexpr unsigned ALL = 0xffffffffu;

// A partition's weights, where WEIGHT names their type, follow its `nbytes` of packed edges. Unless
// `mask` is 0, it is the offset of a bit for each edge, which is set if the edge has been removed.
#define PARTITION const unsigned *packed, Index edges, Index rows, Index nbytes, Index mask
#define EDGES packed, edges, rows, mask

// With no `nbytes`, `packed` is a table of those five, and each row of the grid takes one partition.
#define UNBUNDLE                                                                    \
    if (!nbytes) {                                                                  \
        const Index* own = reinterpret_cast<const Index*>(packed) + 5 * blockIdx.y; \
        packed = reinterpret_cast<const unsigned*>(own[0]);                         \
        edges = own[1], rows = own[2], nbytes = own[3], mask = own[4];              \
    }

__device__ inline Index thread_number() { return Index(blockIdx.x) * THREADS + threadIdx.x; }

// SplitMix64's output function.
__device__ inline unsigned long long mix_bits(unsigned long long bits) {
    bits = (bits + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

__device__ inline auto weight_of(const unsigned* packed, Index nbytes, Index edge) {
#ifdef WEIGHT
    return reinterpret_cast<const WEIGHT*>(packed + nbytes / 4)[edge];
#else
    return 1;
#endif
}

// A step is 32 edges, one for each lane. The whole warp must make every call. Edges are read once
// in a pass, so they leave the cache first, and the vertices' values stay.
struct Group {
    const unsigned *targets, *gaps;
    unsigned lengths, all_starts, byte, rows_before, last_source = 0;
    unsigned removed = 0;  // a bit for each step, for this lane's edge
    int lane, size;

    __device__ Group(const unsigned* packed, Index edges, Index rows, Index mask, Index group) {
        const Index groups = (edges + GROUP - 1) / GROUP;
        const unsigned* planes = packed + 2 * groups + 3 * STEPS * group;
        targets = packed + (2 + 3 * STEPS) * groups;
        gaps = targets + rows;
        lane = threadIdx.x & 31;
        size = min(Index(GROUP), edges - group * GROUP);
        lengths = __ldcs(planes + lane);
        all_starts = __ldcs(planes + 2 * STEPS + lane % STEPS);
        byte = packed[2 * group];
        rows_before = packed[2 * group + 1];
        if (!mask) return;
        const unsigned word = packed[mask / 4 + STEPS * group + lane % STEPS];
        for (unsigned steps = __ballot_sync(ALL, word) >> STEPS; steps; steps &= steps - 1) {
            const int step = __ffs(steps) - 1;
            removed |= (__shfl_sync(ALL, word, step) >> lane & 1) << step;
        }
    }

    __device__ unsigned through() const { return ALL >> (31 - lane); }

    // The lanes whose edges start a row.
    __device__ unsigned starts(int step) const { return __shfl_sync(ALL, all_starts, step); }

    // Pass over the first steps. Sources are right again from the next row's start.
    __device__ void skip(int steps) {
        unsigned bytes = lane % STEPS < steps ? __popc(lengths) << lane / STEPS : 0;
        for (int reach = 16; reach; reach /= 2) bytes += __shfl_xor_sync(ALL, bytes, reach);
        byte += 32 * steps + bytes;
    }

    // For each step in turn. Population counts find each edge's bytes, and a scan undoes the gaps.
    __device__ unsigned next_source(int step) {
        const unsigned low = __shfl_sync(ALL, lengths, step);
        const unsigned high = __shfl_sync(ALL, lengths, STEPS + step);
        const unsigned started = starts(step) & through(), before = through() >> 1;

        const unsigned at = byte + lane + __popc(low & before) + 2 * __popc(high & before);
        const unsigned extra = (low >> lane & 1) + 2 * (high >> lane & 1);
        const unsigned first = __ldcs(gaps + at / 4), second = __ldcs(gaps + at / 4 + 1);
        const unsigned gap = __funnelshift_r(first, second, 8 * (at % 4)) & ALL >> (24 - 8 * extra);
        byte += 32 + __popc(low) + 2 * __popc(high);

        unsigned total = gap;
#pragma unroll
        for (int reach = 1; reach < 32; reach *= 2) {
            const unsigned other = __shfl_up_sync(ALL, total, reach);
            if (lane >= reach) total += other;
        }
        const unsigned earlier = __shfl_sync(ALL, total - gap, max(0, 31 - __clz(started)));
        const unsigned source = started ? total - earlier : total + last_source;
        last_source = __shfl_sync(ALL, source, 31);
        return source;
    }

    // For each step in turn: the place in `targets` of this lane's edge.
    __device__ unsigned next_row(int step) {
        const unsigned here = starts(step), row = rows_before + __popc(here & through()) - 1;
        rows_before += __popc(here);
        return row;
    }
};

// `work(source, target, the edge's place in the partition, whether it has been removed)` for each
// edge of this warp's group.
template <class Work>
__device__ void for_each_stored(const unsigned* packed, Index edges, Index rows, Index mask, Work work) {
    const Index first = thread_number() / 32 * GROUP;
    if (first >= edges) return;
    Group group(EDGES, first / GROUP);
    for (int step = 0; 32 * step < group.size; step++) {
        const unsigned source = group.next_source(step), row = group.next_row(step);
        const int edge = 32 * step + group.lane;
        if (edge < group.size) work(source, group.targets[row], first + edge, group.removed >> step & 1);
    }
}

// The same for the edges that remain, without the last argument.
template <class Work>
__device__ void for_each_edge(const unsigned* packed, Index edges, Index rows, Index mask, Work work) {
    for_each_stored(EDGES, [&](unsigned source, unsigned target, Index edge, bool removed) {
        if (!removed) work(source, target, edge);
    });
}

// `cursors[index]++`. The lanes that have one index make one atomic between them.
__device__ inline unsigned claim(unsigned* cursors, unsigned index) {
    const unsigned peers = __match_any_sync(__activemask(), index);
    const unsigned before = peers & (1u << threadIdx.x % 32) - 1;
    const unsigned first = before ? 0 : atomicAdd(cursors + index, __popc(peers));
    return __shfl_sync(peers, first, __ffs(peers) - 1) + __popc(before);
}
