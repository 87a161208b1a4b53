// Peeling (Batagelj and Zaversnik, 2003), a step to a launch. The state stays on the card, so the
// host can queue many steps without waiting for any.

#include "../../engine/groups.cuh"

enum { FIND_LEVEL, LIST_LEVEL, PEEL, DONE };

// All zeros to begin with. The vertices from `head` up to `stop` of the order are peeled next.
struct Peeling {
    unsigned phase, level, head, stop, listed, inverted_least, finished_blocks;
};

// Consecutive rows. The table of these runs from the last rows to the first.
struct Stretch {
    Index first;
    const unsigned* entries;
};

// The last block to finish a step chooses the next.
__device__ void advance(volatile Peeling* state) {
    if (state->phase == FIND_LEVEL) {
        state->phase = state->inverted_least ? LIST_LEVEL : DONE;
        state->level = ~state->inverted_least;
        state->inverted_least = 0;
    } else {
        state->head = state->stop;
        state->stop = state->listed;
        state->phase = state->head < state->stop ? PEEL : FIND_LEVEL;
    }
    state->finished_blocks = 0;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    peel(const Index* __restrict__ starts, const Stretch* __restrict__ stretches, Index vertices,
         unsigned* degrees, unsigned* order, Peeling* state) {
    const unsigned phase = state->phase, level = state->level;
    const Index threads = Index(gridDim.x) * THREADS;
    if (phase == DONE) return;

    if (phase == FIND_LEVEL) {
        unsigned inverted = 0;
#pragma unroll 8
        for (Index vertex = thread_number(); vertex < vertices; vertex += threads)
            if (degrees[vertex] > level) inverted = max(inverted, ~degrees[vertex]);
        for (int reach = 16; reach; reach /= 2) inverted = max(inverted, __shfl_xor_sync(ALL, inverted, reach));
        if (threadIdx.x % 32 == 0 && inverted > __ldcg(&state->inverted_least))
            atomicMax(&state->inverted_least, inverted);
    } else if (phase == LIST_LEVEL) {
#pragma unroll 8
        for (Index vertex = thread_number(); vertex < vertices; vertex += threads)
            if (degrees[vertex] == level) order[atomicAdd(&state->listed, 1)] = vertex;
    } else {
        // With fewer rows than warps, each is shared by several.
        const Index head = state->head, count = state->stop - head, warps = threads / 32;
        const Index parts = max(warps / count, Index(1));
        for (Index task = thread_number() / 32; task < count * parts; task += warps) {
            const Index vertex = order[head + task / parts];
            const Stretch* own = stretches;
            while (own->first > vertex) own++;
            const unsigned* row = own->entries + (starts[vertex] - starts[own->first]);
            const Index length = starts[vertex + 1] - starts[vertex];
            for (Index entry = task % parts * 32 + threadIdx.x % 32; entry < length; entry += 32 * parts) {
                const unsigned other = row[entry];
                if (__ldcg(degrees + other) <= level) continue;
                const unsigned before = atomicSub(degrees + other, 1);
                if (before == level + 1) order[atomicAdd(&state->listed, 1)] = other;
                if (before <= level) atomicAdd(degrees + other, 1);  // another warp was quicker
            }
        }
    }

    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0 && atomicAdd(&state->finished_blocks, 1) == gridDim.x - 1) advance(state);
}
