// The update's kernels. _kernels.py says what each computes.

#include "../engine/groups.cuh"

typedef unsigned long long Key, Count;
constexpr Key NO_EDGE = ~0ull;

template <class T> __device__ Index lower_bound(const T* values, Index start, Index stop, T wanted) {
    while (start < stop) {
        const Index middle = (start + stop) / 2;
        if (values[middle] < wanted) start = middle + 1;
        else stop = middle;
    }
    return start;
}

extern "C" __global__ void look_up(Index count, const Index* ids, const unsigned* numbers, Index size,
                                   const Index* wanted, unsigned* out) {
    const Index i = thread_number();
    if (i >= count || out[i] != ALL) return;
    const Index place = lower_bound(ids, 0, size, wanted[i]);
    if (place < size && ids[place] == wanted[i]) out[i] = numbers[place];
}

extern "C" __global__ void mirror(Index count, const Key* keys, Key* out, Index loops) {
    if (thread_number() >= count) return;
    const Key key = keys[thread_number()], turned = key << 32 | key >> 32;
    out[thread_number()] = loops || turned != key ? turned : NO_EDGE;
}

extern "C" __global__ void mark_keys(Index count, const Key* keys, Index size, const Key* others,
                                     Index value, unsigned char* found) {
    if (thread_number() >= count) return;
    const Key other = others[thread_number()];
    const Index place = lower_bound(keys, 0, size, other);
    if (place < size && keys[place] == other) found[place] = value;
}

extern "C" __global__ void sift(Index count, Key* keys, const unsigned char* found, Index value,
                                Count* counts) {
    const Index i = thread_number();
    if (i >= count) return;
    if (found[i] != value) keys[i] = NO_EDGE;
    if (keys[i] == NO_EDGE) return;
    atomicAdd(counts, 1);
    if (keys[i] >> 32 == unsigned(keys[i])) atomicAdd(counts + 1, 1);
}

// A lane's edges ascend, so after one search it gallops on from its last place.
extern "C" __global__ void find_edges(PARTITION, const Key* keys, Index size, unsigned char* found,
                                      Index low, Index high, Index* positions, Index room,
                                      Count* counts, Index first) {
    Index at = -1;
    for_each_edge(EDGES, [&](unsigned source, unsigned target, Index edge) {
        const Key key = Key(target) << 32 | source;
        Index stop = at < 0 ? size : at;
        for (Index stride = 1; stop < size && keys[stop] < key; stride *= 2)
            at = stop + 1, stop += stride;
        at = lower_bound(keys, max(at, Index(0)), min(stop, size), key);
        if (at == size || keys[at] != key) return;
        found[at] = 1;
        if (first + edge < low || first + edge >= high) return;
        const Count place = atomicAdd(counts, 1);
        if (place < room) positions[place] = first + edge;
        if (source == target) atomicAdd(counts + 1, 1);
    });
}
