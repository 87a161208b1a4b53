// The engine's kernels. _kernels.py says what each computes.

#include "groups.cuh"

#ifndef VALUE
#define VALUE float
#endif
#ifndef COMBINE2  // places in the lists of _workload.py
#define COMBINE2 0
#define COMBINE_ALL 0
#endif

#ifndef CACHED_BYTES  // of the values, that the L2 cache can keep
#define CACHED_BYTES (16 << 20)
#endif

typedef VALUE Value;
template <int BYTES> struct Unsigned { typedef unsigned Type; };
template <> struct Unsigned<8> { typedef unsigned long long Type; };
union Word {
    Value value;
    Unsigned<sizeof(Value)>::Type bits;
};

template <class Weight> __device__ Value combine2(Weight weight, Value value) {
    switch (COMBINE2) {
        case 1: return Value(weight) * value;
        case 2: return Value(weight) + value;
        case 3: return min(Value(weight), value);
        case 4: return max(Value(weight), value);
        case 5: return weight ? value : Value(0);
        default: return value;
    }
}

__device__ Value combine(Value one, Value other) {
    switch (COMBINE_ALL) {
        case 1: return one * other;
        case 2: return min(one, other);
        case 3: return max(one, other);
        case 4: return Value(Index(one) | Index(other));
        case 5: return Value(Index(one) & Index(other));
        case 6: return Value(__vmaxu4(unsigned(one), unsigned(other)));
        default: return one + other;
    }
}

// What `combine` makes of no edges.
__device__ Value identity() {
    const Value most = Value(0.5) ? Value(__int_as_float(0x7f800000)) : Value(~0ull >> 1);
    switch (COMBINE_ALL) {
        case 1: return 1;
        case 2: return most;
        case 3: return Value(0) - most - 1;
        case 5: return Value(0) - 1;
        default: return 0;
    }
}

template <class T> __device__ void add(T* total, T value) { atomicAdd(total, value); }
template <> __device__ void add(Index* total, Index value) {
    atomicAdd(reinterpret_cast<unsigned long long*>(total), (unsigned long long)value);
}

__device__ void combine_into(Value* total, Value value) {
    if (COMBINE_ALL == 0) return add(total, value);
    Word seen{*total}, wanted;
    while (wanted.value = combine(seen.value, value), wanted.bits != seen.bits) {
        const auto found = atomicCAS(&reinterpret_cast<Word*>(total)->bits, seen.bits, wanted.bits);
        if (found == seen.bits) break;
        seen.bits = found;
    }
}

// The busiest vertices come first. The others' values are seldom read twice, and must not push
// theirs out of the cache.
__device__ Value value_of(const Value* values, unsigned source) {
    return source < CACHED_BYTES / sizeof(Value) ? __ldg(values + source) : __ldcs(values + source);
}

#define VECTORS \
    const Value *__restrict__ values, Index first_source, Value *sums, Index first_target, Index width

// A segmented scan combines each step's values by row, and each row's last lane adds them in.
// Work is divided by edges, so hubs and empty rows need no special case.
extern "C" __global__ void __launch_bounds__(THREADS) multiply(PARTITION, VECTORS) {
    UNBUNDLE
    const Index first_edge = thread_number() / 32 * GROUP;
    if (first_edge >= edges) return;
    Group group(EDGES, first_edge / GROUP);
    const int lane = group.lane;
    sums -= first_target;

    // All the gathers are issued before any is needed, so that their latencies overlap.
    Value gathered[STEPS];
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        const unsigned source = group.next_source(step) - unsigned(first_source);
        const int edge = 32 * step + lane;
        gathered[step] = identity();
        if (edge < group.size && !(group.removed >> step & 1))
            gathered[step] = combine2(weight_of(packed, nbytes, first_edge + edge), value_of(values, source));
    }

    // Most edges of a skewed graph are in rows that fill whole groups, and these need no scan.
    if (group.size == GROUP && !__any_sync(ALL, group.all_starts >> (lane % STEPS == 0))) {
        Value sum = gathered[0];
#pragma unroll
        for (int step = 1; step < STEPS; step++) sum = combine(sum, gathered[step]);
        for (int reach = 16; reach; reach /= 2) sum = combine(sum, __shfl_down_sync(ALL, sum, reach));
        const unsigned row = group.next_row(0);
        if (lane == 0) combine_into(sums + __ldcs(group.targets + row), sum);
        return;
    }

    Value carried = 0;  // what the row that is open has gathered in earlier steps
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        const unsigned starts = group.starts(step), row = group.next_row(step);
        const unsigned next = step + 1 < STEPS ? group.starts(step + 1) : 1;
        const int first = max(0, 31 - __clz(starts & group.through())), edge = 32 * step + lane;
        Value sum = gathered[step];
#pragma unroll
        for (int reach = 1; reach < 32; reach *= 2) {
            const Value other = __shfl_up_sync(ALL, sum, reach);
            if (lane - reach >= first) sum = combine(sum, other);
        }
        if (step && !(starts & group.through())) sum = combine(sum, carried);
        const bool ends_row = (starts >> 1 | next << 31) >> lane & 1;
        if (edge < group.size && (ends_row || edge + 1 == group.size))
            combine_into(sums + __ldcs(group.targets + row), sum);
        carried = __shfl_sync(ALL, sum, 31);
    }
}

// For rows of values. The warp decodes its group, and then splits into teams that each take a
// stretch of the edges, with a lane for each column.
extern "C" __global__ void __launch_bounds__(THREADS) multiply_rows(PARTITION, VECTORS) {
    UNBUNDLE
    __shared__ unsigned all_sources[THREADS / 32][GROUP], all_targets[THREADS / 32][GROUP];
    unsigned *sources = all_sources[threadIdx.x / 32], *targets = all_targets[threadIdx.x / 32];
    for_each_stored(EDGES, [&](unsigned source, unsigned target, Index edge, bool removed) {
        sources[edge % GROUP] = removed ? ALL : source - first_source;
        targets[edge % GROUP] = target - first_target;
    });
    __syncwarp();

    const Index first_edge = thread_number() / 32 * GROUP;
    const int lane = threadIdx.x & 31, team = 1 << (32 - __clz(int(min(width, Index(32))) - 1));
    const int start = lane / team * team * STEPS;
    const int stop = min(Index(start + team * STEPS), edges - first_edge);
    for (Index column = lane % team; column < width && start < stop; column += team) {
        const auto term = [&](int edge) {
            if (sources[edge] == ALL) return identity();
            const Value value = values[sources[edge] * width + column];
            return combine2(weight_of(packed, nbytes, first_edge + edge), value);
        };
        Value sum = term(start);
#pragma unroll 4
        for (int edge = start + 1; edge < stop; edge++) {
            const Value value = term(edge);
            const bool starts_row = targets[edge] != targets[edge - 1];
            if (starts_row) combine_into(sums + targets[edge - 1] * width + column, sum);
            sum = starts_row ? value : combine(sum, value);
        }
        combine_into(sums + targets[stop - 1] * width + column, sum);
    }
}

extern "C" __global__ void count_rows(PARTITION, Index loops, unsigned* lengths) {
    UNBUNDLE
    for_each_edge(EDGES, [&](unsigned source, unsigned target, Index) {
        if (loops || source != target) claim(lengths, target);
    });
}

extern "C" __global__ void list_ends(PARTITION, const unsigned* names, unsigned* ends) {
    for_each_stored(EDGES, [&](unsigned source, unsigned target, Index edge, bool removed) {
        ends[edge] = removed ? ALL : names[source], ends[edges + edge] = names[target];
    });
}

extern "C" __global__ void gather(const Value* values, Index width, Index column,
                                  const unsigned* numbers, Index count, Value* out) {
    const Index i = thread_number();
    if (i < count) out[i] = values[numbers[i] * width + column];
}

extern "C" __global__ void scatter(const void* values, Index doubles, const unsigned* numbers,
                                   Index count, Value* out, Index width, Index column) {
    const Index i = thread_number();
    if (i >= count || numbers[i] == ALL) return;
    out[numbers[i] * width + column] =
        doubles ? static_cast<const double*>(values)[i] : static_cast<const float*>(values)[i];
}

struct Masked { Index first, end, mask; };

extern "C" __global__ void mask_edges(Index count, const Index* positions, const Masked* table,
                                      Index rows, unsigned* memory) {
    if (thread_number() >= count) return;
    const Index position = positions[thread_number()];
    for (; rows > 1; rows -= rows / 2)
        if (table[rows / 2].first <= position) table += rows / 2;
    if (position < table->first || position >= table->end) return;
    const Index edge = position - table->first;
    atomicOr(memory + table->mask / 4 + edge / 32, 1u << edge % 32);
}
