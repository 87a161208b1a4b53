// Graph kernels. _cpu.py says what each computes, and docs/formats.md gives the packed layout.

#ifndef REAL
#define REAL float
#endif

typedef long long Index;

constexpr int THREADS = 256, GROUP = 512, STEPS = GROUP / 32;
constexpr unsigned ALL = 0xffffffffu;

// One warp takes a group, 32 edges at a step. Population counts find each edge's bytes, one scan
// undoes the gaps, a second sums the gathered values by row, and each row's last lane adds the sum.
// Work is divided by edges, so hubs and empty rows need no special case.
extern "C" __global__ void __launch_bounds__(THREADS)
multiply(const unsigned* __restrict__ packed, Index edges, Index rows,
         const REAL* __restrict__ values, REAL* __restrict__ sums) {
    const Index groups = (edges + GROUP - 1) / GROUP;
    const Index group = (Index(blockIdx.x) * THREADS + threadIdx.x) / 32;
    if (group >= groups) return;
    const unsigned* planes = packed + 2 * groups + 3 * STEPS * group;
    const unsigned* targets = packed + (2 + 3 * STEPS) * groups;
    const unsigned* gaps = targets + rows;

    const int lane = threadIdx.x & 31, size = min(Index(GROUP), edges - group * GROUP);
    const unsigned before = (1u << lane) - 1, through = before | 1u << lane;
    const unsigned lengths = planes[lane], all_starts = planes[2 * STEPS + lane % STEPS];
    unsigned byte = packed[2 * group], last_source = 0;

    // All the gathers are issued before any is needed, so that their latencies overlap.
    REAL gathered[STEPS];
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        const unsigned low = __shfl_sync(ALL, lengths, step);
        const unsigned high = __shfl_sync(ALL, lengths, STEPS + step);
        const unsigned starts = __shfl_sync(ALL, all_starts, step) & through;

        const unsigned at = byte + lane + __popc(low & before) + 2 * __popc(high & before);
        const unsigned extra = (low >> lane & 1) + 2 * (high >> lane & 1);
        const unsigned gap =
            __funnelshift_r(gaps[at / 4], gaps[at / 4 + 1], 8 * (at % 4)) & ALL >> (24 - 8 * extra);
        byte += 32 + __popc(low) + 2 * __popc(high);

        unsigned total = gap;
#pragma unroll
        for (int reach = 1; reach < 32; reach *= 2) {
            const unsigned other = __shfl_up_sync(ALL, total, reach);
            if (lane >= reach) total += other;
        }
        const unsigned earlier = __shfl_sync(ALL, total - gap, max(0, 31 - __clz(starts)));
        const unsigned source = starts ? total - earlier : total + last_source;
        last_source = __shfl_sync(ALL, source, 31);
        gathered[step] = 32 * step + lane < size ? values[source] : REAL(0);
    }

    unsigned rows_before = packed[2 * group + 1];
    REAL carried = 0;  // what the row that is open has gathered in earlier steps
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        const unsigned starts = __shfl_sync(ALL, all_starts, step);
        const unsigned next = step + 1 < STEPS ? __shfl_sync(ALL, all_starts, step + 1) : 1;
        const int first = max(0, 31 - __clz(starts & through));
        REAL sum = gathered[step];
#pragma unroll
        for (int reach = 1; reach < 32; reach *= 2) {
            const REAL other = __shfl_up_sync(ALL, sum, reach);
            if (lane - reach >= first) sum += other;
        }
        if (!(starts & through)) sum += carried;
        if ((starts >> 1 | next << 31) >> lane & 1)
            atomicAdd(sums + targets[rows_before + __popc(starts & through) - 1], sum);
        carried = __shfl_sync(ALL, sum, 31);
        rows_before += __popc(starts);
    }
}

__device__ void add_over_warp(double value, double* total) {
    for (int reach = 16; reach; reach /= 2) value += __shfl_down_sync(ALL, value, reach);
    if ((threadIdx.x & 31) == 0) atomicAdd(total, value);
}

extern "C" __global__ void update_ranks(REAL* sums, const REAL* degrees, Index vertices,
                                        double damping, double base, REAL* shares, double* totals) {
    double change = 0, dangling = 0;
    for (Index vertex = Index(blockIdx.x) * THREADS + threadIdx.x; vertex < vertices;
         vertex += gridDim.x * THREADS) {
        const double rank = base + damping * sums[vertex], degree = degrees[vertex];
        const REAL share = REAL(rank / max(degree, 1.0));
        change += fabs(double(share) - double(shares[vertex])) * max(degree, 1.0);
        if (degree == 0) dangling += rank;
        shares[vertex] = share;
        sums[vertex] = 0;
    }
    add_over_warp(change, totals);
    add_over_warp(dangling, totals + 1);
}

extern "C" __global__ void gather_ranks(const REAL* shares, const REAL* degrees,
                                        const unsigned* numbers, Index count, REAL* out) {
    const Index i = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (i < count) out[i] = shares[numbers[i]] * max(degrees[numbers[i]], REAL(1));
}
